"""Describes any command of the user's, and gives it a chosen library or other variables."""

import os
import re
import shlex
import shutil
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import dropwhile
from typing import Any

from buildcheck.errors import TargetError
from buildcheck.model.variables import CLUSTER_PREFIXES, with_changes
from buildcheck.targets.processes import MxnetProcess
from buildcheck.targets.workloads.spec import RunContext, UsersCode, Workload

ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)=(.*)", re.DOTALL)
SHELL_OPERATORS = frozenset("| || & && ; < > >> 2> 2>&1 &>".split())


def split(line: str) -> tuple[str, ...]:
    """Split a command into words as a shell would. Refuse one that needs a shell to run."""
    try:
        words = shlex.split(line)
        bare = shlex.split(line, posix=False)
    except ValueError as error:
        raise TargetError(f"the command cannot be split ({error}); check its quotes") from None
    if all(map(ASSIGNMENT.match, words)):
        raise TargetError("the command is empty; give a program and its arguments, in quotes")
    if special := next((word for word in bare if word in SHELL_OPERATORS), None):
        raise TargetError(
            f"the command has {special}, but no shell runs it; write it as sh -c '...'"
        )
    return tuple(os.path.expanduser(w) if w in bare and w.startswith("~") else w for w in words)


@dataclass(frozen=True)
class LibraryOverride:
    """Makes a command load one libmxnet, by the search paths of C, JVM and Python programs."""

    library: str
    package_root: str | None

    def applied(self, environ: Mapping[str, str]) -> dict[str, str]:
        first = {"LD_LIBRARY_PATH": os.path.dirname(self.library), "PYTHONPATH": self.package_root}
        paths = {
            name: os.pathsep.join(filter(None, [folder, environ.get(name)]))
            for name, folder in first.items()
            if folder
        }
        return {**environ, **paths, "MXNET_LIBRARY_PATH": self.library}


@dataclass(frozen=True, kw_only=True)
class Program(UsersCode):
    """Runs `line`, whose words are `arguments`. The last three fields come from a trial run."""

    line: str
    step: str | None = None
    library_override: LibraryOverride | None = None
    mxnet_process: MxnetProcess | None = field(default=None, compare=False)
    launcher_sets: frozenset[str] = frozenset()  # variables that its launcher always sets
    directly: bool = False  # start the process that loads MXNet without its launcher

    @property
    def argv(self) -> tuple[str, ...]:
        return tuple(dropwhile(ASSIGNMENT.match, self.arguments))

    @property
    def assignments(self) -> dict[str, str]:
        """Return the variables that NAME=VALUE words set before the program."""
        leading = self.arguments[: -len(self.argv)]
        return {name: value for name, _, value in (word.partition("=") for word in leading)}

    def given(self, context: RunContext) -> dict[str, str]:
        """Return the variables that it starts with, before any library is chosen for it."""
        return with_changes(context.inherited, {**self.assignments, **context.changes})

    @property
    def title(self) -> str:
        """Name it by its words up to the first option, as in `python train.py`."""
        words = [word for word in self.argv if word != "env" and "=" not in word]
        named = words[:1] if not words[1:] or words[1].startswith("-") else words[:2]
        return " ".join(map(os.path.basename, named)) or "the command"

    def as_options(self) -> dict[str, Any]:
        return super().as_options() | {"step": self.step, "command": self.line}

    def does_the_work_of(self, other: Workload) -> bool:
        """Tell whether both run one program with the same arguments, by whatever launcher."""
        if not isinstance(other, Program):
            return False
        if self.mxnet_process and other.mxnet_process:
            ours, theirs = self.mxnet_process, other.mxnet_process
            pythons = ours.python and theirs.python and ours.arguments[1:]
            same_program = pythons or ours.process.program == theirs.process.program
            if same_program and ours.arguments[1:] == theirs.arguments[1:]:
                return True
        return self.argv == other.argv

    def check_here(self) -> None:
        name = self.argv[0]
        if shutil.which(name, path=self.assignments.get("PATH")):
            return
        if os.path.isfile(name) and "/" in name:
            raise TargetError(f"{name} may not be executed; run chmod +x on it, or put sh first")
        hint = f"write ./{name}" if os.path.isfile(name) else "give its path"
        raise TargetError(f"there is no program {name}; {hint}")

    @property
    def has_launcher(self) -> bool:
        return self.mxnet_process is not None and self.argv != self.mxnet_process.arguments

    def skips_launcher(self, context: RunContext) -> bool:
        """Tell whether to start it without its launcher, as when that would undo a change."""
        return self.directly or not self.launcher_sets.isdisjoint(context.changes)

    def entry(self, context: RunContext) -> dict[str, Any]:
        arguments, cwd, given = self.argv, os.getcwd(), self.given(context)
        if self.mxnet_process and self.skips_launcher(context):
            arguments, cwd = self.mxnet_process.arguments, self.mxnet_process.cwd
            given = with_changes(self.mxnet_process.at_start, context.changes)
        environ = {k: v for k, v in given.items() if not k.startswith(CLUSTER_PREFIXES)}
        if self.library_override:
            environ = self.library_override.applied(environ)
        return {"arguments": arguments, "cwd": cwd, "environ": environ, "step": self.step}
