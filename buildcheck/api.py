"""The Python API: the commands of the same names, with their flags as keywords."""

import argparse
import contextlib
import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NoReturn

from msgspec.structs import asdict

from buildcheck.cli import options
from buildcheck.diagnosis import run as diagnosing
from buildcheck.errors import BuildcheckError, TargetError
from buildcheck.gate import run as gating
from buildcheck.gate.policy import READERS, resolve
from buildcheck.model.gate import Gate
from buildcheck.model.results import Diagnosis
from buildcheck.targets.request import Request

Name = str | os.PathLike[str]
Names = str | Sequence[str]
Variables = Mapping[str, str | None]  # None unsets one
Shapes = Mapping[str, Sequence[int]]

REPEATED = ("kernels", "keep_env", "mount")
SWITCHES = ("offline", "thorough", "no_experiments", "pull", "train")


class Checked(Diagnosis, frozen=True, kw_only=True):
    """A diagnosis that is sure to have a gate."""

    gate: Gate

    def __bool__(self) -> bool:
        return self.gate.passed


class _Flags(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise TargetError(f"{message}; the keyword takes what that flag takes")


def _text(keyword: str, value: object) -> str:
    text = os.fspath(value) if isinstance(value, os.PathLike) else value
    if isinstance(text, bool) or not isinstance(text, str | int | float) or "\0" in str(text):
        raise TargetError(f"{keyword} cannot take this {type(value).__name__}; give it as text")
    return str(text)


def _words(keyword: str, value: object) -> Iterator[str]:
    flag = "--" + keyword.replace("_", "-")
    if keyword in ("env", "against_env"):
        if not isinstance(value, Mapping) or any("=" in str(name) for name in value):
            raise TargetError(f'{keyword} maps names to values; write it as {{"NAME": "VALUE"}}')
        for name, setting in value.items():
            if setting is None:
                yield f"{flag.removesuffix('env')}unset-env={_text(keyword, name)}"
            else:
                yield f"{flag}={_text(keyword, name)}={_text(keyword, setting)}"
    elif keyword == "shape" and isinstance(value, Mapping):
        yield from (f"{flag}={_text(keyword, name)}={shape}" for name, shape in value.items())
    elif keyword in REPEATED and isinstance(value, list | tuple | set | frozenset):
        yield from (f"{flag}={_text(keyword, item)}" for item in value)
    elif keyword in SWITCHES:
        yield from [flag] * bool(value)
    else:
        yield f"{flag}={_text(keyword, value)}"


def _request(target: object, workload_args: object = (), **keywords: object) -> Request:
    """Through the command line's own parser, so that the two accept the same."""
    parser = _Flags()
    for add in (options.add_sides, options.add_timing, options.add_depth):
        add(parser)
    words = [
        w for name, value in keywords.items() if value is not None for w in _words(name, value)
    ]
    parsed = parser.parse_args(words)
    parsed.target = None if target is None else _text("target", target)
    if not isinstance(workload_args, list | tuple) or (workload_args and not parsed.workload):
        raise TargetError("workload_args are a workload's; give a list of words, and workload=")
    parsed.passed_on = [_text("workload_args", word) for word in workload_args]
    return options.request_from(parsed)


@contextlib.contextmanager
def _own_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise BuildcheckError(
            f"{error}; check the path, its permissions and the free space"
        ) from error


def inspect(
    target: Name | None = None,
    *,
    against: Name | None = None,
    python: Name | None = None,
    against_python: Name | None = None,
    env: Variables | None = None,
    against_env: Variables | None = None,
    offline: bool = False,
    timeout: float | None = None,
    mxnet_version: str | None = None,
    gpu_arch: str | None = None,
    inside: str | None = None,
    cpus: float | None = None,
    cpuset: str | None = None,
    memory: str | None = None,
    gpus: str | int | None = None,
    mount: Name | Sequence[Name] = (),
    pull: bool = False,
    ssh_config: Name | None = None,
) -> Diagnosis:
    """A build's facts, and how it differs from the matching wheel. Nothing is timed."""
    keywords = dict(locals())
    with _own_errors():
        return diagnosing.inspect(_request(**keywords))


def diagnose(
    target: Name | None = None,
    *,
    against: Name | None = None,
    python: Name | None = None,
    against_python: Name | None = None,
    env: Variables | None = None,
    against_env: Variables | None = None,
    offline: bool = False,
    timeout: float | None = None,
    mxnet_version: str | None = None,
    gpu_arch: str | None = None,
    inside: str | None = None,
    cpus: float | None = None,
    cpuset: str | None = None,
    memory: str | None = None,
    gpus: str | int | None = None,
    mount: Name | Sequence[Name] = (),
    pull: bool = False,
    ssh_config: Name | None = None,
    keep_env: Names = (),
    kernels: Names = (),
    device: str = "cpu",
    workload: Name | None = None,
    workload_args: Sequence[Name | float] = (),
    workload_seconds: float | None = None,
    model: Name | None = None,
    shape: Shapes | None = None,
    train: bool = False,
    batch: int | None = None,
    workers: int | None = None,
    thorough: bool = False,
    no_experiments: bool = False,
) -> Diagnosis:
    """Time a build against a reference, prove each cause, and say what to change."""
    keywords = dict(locals())
    with _own_errors():
        return diagnosing.diagnose(_request(**keywords))


def check(
    target: Name | None = None,
    *,
    against: Name | None = None,
    python: Name | None = None,
    against_python: Name | None = None,
    env: Variables | None = None,
    against_env: Variables | None = None,
    offline: bool = False,
    timeout: float | None = None,
    mxnet_version: str | None = None,
    gpu_arch: str | None = None,
    inside: str | None = None,
    cpus: float | None = None,
    cpuset: str | None = None,
    memory: str | None = None,
    gpus: str | int | None = None,
    mount: Name | Sequence[Name] = (),
    pull: bool = False,
    ssh_config: Name | None = None,
    require: Names | None = None,
    forbid: Names | None = None,
    ignore: Names | None = None,
    max_slowdown: float | None = None,
    kernels: Names | None = None,
    device: str = "cpu",
    workload: Name | None = None,
    workload_args: Sequence[Name | float] = (),
    workload_seconds: float | None = None,
    model: Name | None = None,
    shape: Shapes | None = None,
    train: bool = False,
    batch: int | None = None,
    baseline: Name | None = None,
    policy: Name | None = None,
) -> Checked:
    """Apply the gate. A build that fails it raises nothing: look at `result.gate.passed`."""
    keywords: dict[str, Any] = dict(locals())
    flags = {key: keywords.pop(key.replace("-", "_")) for key in READERS}
    with _own_errors():
        wanted = resolve(flags, keywords.pop("policy"))
        return Checked(**asdict(gating.check(_request(**keywords), wanted)))
