"""Commands for the user to copy. Values outside the allow-list appear only as "$NAME"."""

import re
import shlex
from collections.abc import Iterable, Mapping

from buildcheck.model.variables import ALLOW_LIST
from buildcheck.targets.launch import Launch


def assignment(name: str, value: str) -> str:
    if name in ALLOW_LIST:
        return f"{name}={shlex.quote(value)}"
    return f'{name}="${name}"' if re.fullmatch(r"[A-Za-z_]\w*", name) else shlex.quote(f"{name}=")


def applying(changes: Mapping[str, str | None]) -> tuple[str, ...]:
    def line(name: str, value: str | None) -> str:
        if value is None:
            return f"unset {shlex.quote(name)}"
        if name in ALLOW_LIST:
            return f"export {assignment(name, value)}"
        return f"give {name} the value that it has on the other side"

    return tuple(line(name, value) for name, value in changes.items())


def _variable_options(launch: Launch, prefix: str) -> list[str]:
    return [
        f"{prefix}unset-env {shlex.quote(name)}"
        if value is None
        else f"{prefix}env {assignment(name, value)}"
        for name, value in launch.changes.items()
        if value != launch.machine.environ.get(name)
    ]


def comparing(first: Launch, second: Launch, kernels: Iterable[str]) -> str:
    """The command that times one build under two sets of variables."""
    words = ["buildcheck diagnose", shlex.quote(first.spec), "--against", shlex.quote(second.spec)]
    if first.package_root:
        words += ["--python", shlex.quote(first.python)]
    words += _variable_options(first, "--") + _variable_options(second, "--against-")
    return " ".join([*words, "--kernels", ",".join(kernels), "--no-experiments"])
