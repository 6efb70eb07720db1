"""What the user asked for, and the two sides that it names."""

import difflib
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field

from buildcheck.errors import TargetError
from buildcheck.model import kernels
from buildcheck.targets import spec
from buildcheck.targets.launch import Changes

DEFAULT_TIMEOUT = 120.0


@dataclass(frozen=True)
class Request:
    target: str | None = None
    against: str | None = None
    python: str | None = None
    against_python: str | None = None
    env: Changes = field(default_factory=dict)
    against_env: Changes = field(default_factory=dict)
    keep_env: frozenset[str] = frozenset()
    kernels: Sequence[str] = ()  # kernels or families; empty is the usual set
    thorough: bool = False
    experiments: bool = True
    offline: bool = False
    timeout: float = DEFAULT_TIMEOUT


@dataclass(frozen=True)
class Sides:
    target: spec.Spec
    python: str
    against: spec.Spec | None
    against_python: str


def parse_sides(request: Request) -> Sides:
    """Check every name before anything is downloaded or started."""
    python = spec.find_python(request.python) if request.python else None
    target = (
        spec.Interpreter(python)
        if python and request.target is None
        else spec.parse(request.target)
    )
    against = spec.parse(request.against) if request.against is not None else None
    theirs = spec.find_python(request.against_python) if request.against_python else None
    if isinstance(against, spec.Interpreter):
        if theirs:
            raise TargetError("--against is an interpreter already; leave --against-python out")
    if isinstance(target, spec.Interpreter):
        if python and python != target.python:
            if theirs or against is None or isinstance(against, spec.Interpreter):
                raise TargetError("the TARGET is an interpreter already; leave --python out")
            theirs = python  # only the other side can use it
        python = target.python
    elif python is None:
        python = spec.default_python() if isinstance(target, spec.Build) else sys.executable
    return Sides(target, python, against, theirs or python)


def chosen_kernels(request: Request) -> tuple[str, ...]:
    known = [*kernels.KERNELS, *kernels.FAMILIES]
    for name in request.kernels:
        if name not in known:
            close = difflib.get_close_matches(name, known, n=1)
            hint = f"did you mean {close[0]}?" if close else "see `buildcheck diagnose --help`"
            raise TargetError(f"there is no kernel or family named {name!r}; {hint}")
    chosen = kernels.named(*request.kernels) if request.kernels else kernels.EVERYTHING
    return tuple(
        name
        for name in kernels.EVERYTHING
        if (
            request.thorough or name in request.kernels
            if kernels.KERNELS[name].thorough
            else name in chosen
        )
    )
