"""Any command of the user's, and how it is led to a library and given a change of variables."""

import os
import re
import shlex
import shutil
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import dropwhile
from typing import TYPE_CHECKING, Any

from buildcheck.errors import TargetError
from buildcheck.model.variables import CLUSTER_PREFIXES, with_changes
from buildcheck.targets.processes import Holder
from buildcheck.targets.workloads.spec import UsersCode, Workload

if TYPE_CHECKING:
    from buildcheck.targets.launch import Launch

ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)=(.*)", re.DOTALL)
OF_A_SHELL = frozenset("| || & && ; < > >> 2> 2>&1 &>".split())


def split(line: str) -> tuple[str, ...]:
    """As a shell would."""
    try:
        words = shlex.split(line)
        bare = shlex.split(line, posix=False)
    except ValueError as error:
        raise TargetError(f"the command cannot be split ({error}); check its quotes") from None
    if all(map(ASSIGNMENT.match, words)):
        raise TargetError("the command is empty; give a program and its arguments, in quotes")
    if special := next((word for word in bare if word in OF_A_SHELL), None):
        raise TargetError(
            f"the command has {special}, but no shell runs it; write it as sh -c '...'"
        )
    return tuple(os.path.expanduser(w) if w in bare and w.startswith("~") else w for w in words)


@dataclass(frozen=True)
class Steering:
    """What makes a command load one libmxnet: a C, JVM or Python program each looks elsewhere."""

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
    """`arguments` are the whole of `line`. The last three fields come from a trial run."""

    line: str
    step: str | None = None
    steering: Steering | None = None
    holder: Holder | None = field(default=None, compare=False)
    launcher_sets: frozenset[str] = frozenset()  # variables, whatever the command is given
    directly: bool = False  # the holder is started by itself, without what launches it

    @property
    def argv(self) -> tuple[str, ...]:
        return tuple(dropwhile(ASSIGNMENT.match, self.arguments))

    @property
    def assignments(self) -> dict[str, str]:
        """The NAME=VALUE words before the program."""
        leading = self.arguments[: -len(self.argv)]
        return {name: value for name, _, value in (word.partition("=") for word in leading)}

    def given(self, launch: "Launch") -> dict[str, str]:
        """The variables that it starts with, but for the steering."""
        return with_changes(launch.inherited, {**self.assignments, **launch.changes})

    @property
    def title(self) -> str:
        """Up to its first option, as in `python train.py`."""
        words = [word for word in self.argv if word != "env" and "=" not in word]
        named = words[:1] if not words[1:] or words[1].startswith("-") else words[:2]
        return " ".join(map(os.path.basename, named)) or "the command"

    def own_words(self) -> list[str]:
        step = [f"--step={shlex.quote(self.step)}"] if self.step else []
        return [*step, "--command", shlex.quote(self.line)]

    def against_words(self) -> list[str]:
        return ["--against-command", shlex.quote(self.line)]

    def does_the_work_of(self, other: Workload) -> bool:
        """Two launchers may start one program."""
        if not isinstance(other, Program):
            return False
        if self.holder and other.holder:
            ours, theirs = self.holder, other.holder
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
        return self.holder is not None and self.argv != self.holder.arguments

    def skips_launcher(self, launch: "Launch") -> bool:
        """Only so can a variable that the launcher sets be changed."""
        return self.directly or not self.launcher_sets.isdisjoint(launch.changes)

    def entry(self, launch: "Launch") -> dict[str, Any]:
        arguments, cwd, given = self.argv, os.getcwd(), self.given(launch)
        if self.holder and self.skips_launcher(launch):
            arguments, cwd = self.holder.arguments, self.holder.cwd
            given = with_changes(self.holder.at_start, launch.changes)
        environ = {k: v for k, v in given.items() if not k.startswith(CLUSTER_PREFIXES)}
        if self.steering:
            environ = self.steering.applied(environ)
        return {"arguments": arguments, "cwd": cwd, "environ": environ, "step": self.step}
