"""The options of the command line and the Python API, their defaults, and the Request they make."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from buildcheck.errors import TargetError
from buildcheck.model.results import DEFAULT_MARGIN
from buildcheck.targets.machines.remote import Access, parse_mount
from buildcheck.targets.request import DEFAULT_TIMEOUT, GPU_TIMEOUT, Request
from buildcheck.targets.workloads import program
from buildcheck.targets.workloads.model import Model
from buildcheck.targets.workloads.script import Module, Script
from buildcheck.targets.workloads.spec import DEFAULT_SECONDS, UsersCode, Workload

WORKLOAD_OPTIONS = ("workload", "module", "command", "model")
MODEL_OPTIONS = ("shape", "train", "batch", "workers")


@dataclass(frozen=True)
class Options:
    """Named as the flags are. Each value has passed its check in `values.py`."""

    target: str | None = None
    against: str | None = None
    python: str | None = None
    against_python: str | None = None
    env: Sequence[tuple[str, str | None]] = ()  # None unsets one
    against_env: Sequence[tuple[str, str | None]] = ()
    keep_env: Sequence[str] = ()
    offline: bool = False
    timeout: float | None = None
    mxnet_version: str | None = None
    gpu_arch: str | None = None
    kernels: Sequence[str] = ()
    device: str = "cpu"
    thorough: bool = False
    no_experiments: bool = False
    margin: float = DEFAULT_MARGIN
    budget: float | None = None
    inside: str | None = None
    cpus: float | None = None
    cpuset: str | None = None
    memory: str | None = None
    shm_size: str | None = None
    gpus: str | None = None
    mount: Sequence[str] = ()
    pull: bool = False
    ssh_config: str | None = None
    workload: str | None = None
    against_workload: str | None = None
    module: str | None = None
    command: str | None = None
    against_command: str | None = None
    step: str | None = None
    workload_args: Sequence[str] = ()
    workload_seconds: float | None = None
    allow_writes: bool = False
    model: str | None = None
    shape: Sequence[tuple[str, tuple[int, ...]]] = ()
    train: bool = False
    batch: int | None = None
    workers: int | None = None

    def request(self) -> Request:
        always_kept = os.environ.get("BUILDCHECK_KEEP_ENV", "").replace(",", " ").split()
        return Request(
            target=self.target,
            against=self.against,
            python=self.python,
            against_python=self.against_python,
            env=dict(self.env),
            against_env=dict(self.against_env),
            keep_env=frozenset([*self.keep_env, *always_kept]),
            offline=self.offline,
            timeout=self.timeout or (DEFAULT_TIMEOUT if self.device == "cpu" else GPU_TIMEOUT),
            mxnet_version=self.mxnet_version,
            gpu_arch=self.gpu_arch,
            kernels=self.kernels,
            device=self.device,
            thorough=self.thorough,
            experiments=not self.no_experiments,
            margin=self.margin,
            budget=self.budget,
            inside=self.inside,
            access=self.access(),
            workload=self._workload(),
            against_workload=self._code(self.against_workload, self.against_command),
        )

    def access(self) -> Access:
        return Access(
            cpus=self.cpus,
            cpuset=self.cpuset,
            memory=self.memory,
            shm_size=self.shm_size,
            gpus=self.gpus,
            mounts=tuple(map(parse_mount, self.mount)),
            pull=self.pull,
            ssh_config=self.ssh_config and os.path.expanduser(self.ssh_config),
        )

    def _check_workload(self) -> None:
        given = [f"--{name}" for name in WORKLOAD_OPTIONS if getattr(self, name) is not None]
        if len(given) > 1:
            raise TargetError(f"{given[0]} and {given[1]} each name what to time; give only one")
        if self.allow_writes and given in ([], ["--model"]):
            raise TargetError("--allow-writes is for a script; add --workload, or leave it out")
        for name in MODEL_OPTIONS:
            if getattr(self, name) and self.model is None:
                raise TargetError(f"--{name} is for a model; add --model")
        if self.command is None and self.against_command is not None:
            raise TargetError(
                "--against-command needs --command; a script is 'python SCRIPT' there"
            )
        if self.command is None and self.step is not None:
            raise TargetError("--step is for a command's output; add --command, or leave it out")
        if self.against_workload is not None and given not in (["--workload"], ["--module"]):
            raise TargetError(
                "--against-workload needs --workload or --module; beside --command, "
                "give --against-command 'python SCRIPT'"
            )
        if self.workload_seconds and not given:
            raise TargetError(
                "--workload-seconds needs a workload; add --workload SCRIPT or --model"
            )

    def _shared(self, arguments: Sequence[str]) -> dict[str, Any]:
        seconds = self.workload_seconds or DEFAULT_SECONDS
        return {
            "arguments": tuple(arguments),
            "seconds": seconds,
            "allow_writes": self.allow_writes,
        }

    def _code(self, script: str | None, line: str | None) -> UsersCode | None:
        if script is not None:
            return Script(path=os.path.expanduser(script), **self._shared(self.workload_args))
        if line is not None:
            return program.Program(line=line, step=self.step, **self._shared(program.split(line)))
        return None

    def _workload(self) -> Workload | None:
        self._check_workload()
        if self.model is not None:
            return Model(
                name=os.path.expanduser(self.model),
                shapes=tuple(self.shape),
                train=self.train,
                batch=self.batch,
                workers=self.workers,
                seconds=self.workload_seconds or DEFAULT_SECONDS,
            )
        if self.module is not None:
            return Module(name=self.module, **self._shared(self.workload_args))
        return self._code(self.workload, self.command)
