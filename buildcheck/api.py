"""The Python API: the commands of the same names, with their flags as keywords."""

import contextlib
import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from msgspec.structs import asdict

from buildcheck.diagnosis import run as diagnosing
from buildcheck.errors import BuildcheckError, TargetError
from buildcheck.gate import run as gating
from buildcheck.gate.policy import READERS, resolve
from buildcheck.model.gate import Gate
from buildcheck.model.results import Diagnosis
from buildcheck.targets import values
from buildcheck.targets.options import Options
from buildcheck.targets.request import Request

Name = str | os.PathLike[str]
Names = str | Sequence[str]
Variables = Mapping[str, str | None]  # None unsets one
Shapes = Mapping[str, Sequence[int]]

SWITCHES = ("offline", "thorough", "no_experiments", "pull", "train", "allow_writes")


class Checked(Diagnosis, frozen=True, kw_only=True):
    """A diagnosis that is sure to have a gate."""

    gate: Gate

    def __bool__(self) -> bool:
        return self.gate.passed


def _text(keyword: str, value: object) -> str:
    text = os.fspath(value) if isinstance(value, os.PathLike) else value
    if isinstance(text, bool) or not isinstance(text, str | int | float) or "\0" in str(text):
        raise TargetError(f"{keyword} cannot take this {type(value).__name__}; give it as text")
    return str(text)


def _checked(keyword: str, text: str, check: values.Check | None = None) -> Any:
    """By the check of the flag of that name, so that the two accept the same."""
    check = check or values.CHECKS.get(keyword, str)
    try:
        return check(text)
    except ValueError as error:
        flag = "--" + keyword.replace("_", "-")
        raise TargetError(
            f"argument {flag}: {error}; the keyword takes what that flag takes"
        ) from None


def _variables(keyword: str, given: object) -> Iterator[tuple[str, str | None]]:
    if not isinstance(given, Mapping) or any("=" in str(name) for name in given):
        raise TargetError(f'{keyword} maps names to values; write it as {{"NAME": "VALUE"}}')
    for name, value in given.items():
        if value is None:
            unsetting = keyword.replace("env", "unset_env")
            yield _checked(unsetting, _text(keyword, name), values.unset_variable)
        else:
            setting = f"{_text(keyword, name)}={_text(keyword, value)}"
            yield _checked(keyword, setting, values.set_variable)


def _each(keyword: str, given: object) -> list[Any]:
    """For a flag that may be repeated."""
    items = given if isinstance(given, list | tuple | set | frozenset) else [given]
    return [_checked(keyword, _text(keyword, item)) for item in items]


def _option(keyword: str, given: object) -> Any:
    if keyword in SWITCHES:
        return bool(given)
    if keyword in ("env", "against_env"):
        return list(_variables(keyword, given))
    if keyword in ("kernels", "keep_env"):
        return [name for names in _each(keyword, given) for name in names]
    if keyword == "mount":
        return _each(keyword, given)
    if keyword == "shape" and isinstance(given, Mapping):
        return _each(keyword, [f"{_text(keyword, name)}={shape}" for name, shape in given.items()])
    if keyword == "shape":
        return _each(keyword, [given])
    return _checked(keyword, _text(keyword, given))


def _request(workload_args: object = (), **keywords: object) -> Request:
    given = {name: _option(name, value) for name, value in keywords.items() if value is not None}
    takes_them = given.get("workload") or given.get("module")
    if not isinstance(workload_args, list | tuple) or (workload_args and not takes_them):
        raise TargetError("workload_args are a workload's; give a list of words, and workload=")
    words = [_text("workload_args", word) for word in workload_args]
    return Options(**given, workload_args=words).request()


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
    shm_size: str | None = None,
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
    shm_size: str | None = None,
    gpus: str | int | None = None,
    mount: Name | Sequence[Name] = (),
    pull: bool = False,
    ssh_config: Name | None = None,
    keep_env: Names = (),
    kernels: Names = (),
    device: str = "cpu",
    workload: Name | None = None,
    against_workload: Name | None = None,
    module: str | None = None,
    command: str | None = None,
    against_command: str | None = None,
    step: str | None = None,
    workload_args: Sequence[Name | float] = (),
    workload_seconds: float | None = None,
    allow_writes: bool = False,
    model: Name | None = None,
    shape: Shapes | None = None,
    train: bool = False,
    batch: int | None = None,
    workers: int | None = None,
    thorough: bool = False,
    no_experiments: bool = False,
    margin: float | None = None,
    budget: float | None = None,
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
    shm_size: str | None = None,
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
    against_workload: Name | None = None,
    module: str | None = None,
    command: str | None = None,
    against_command: str | None = None,
    step: str | None = None,
    workload_args: Sequence[Name | float] = (),
    workload_seconds: float | None = None,
    allow_writes: bool = False,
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
