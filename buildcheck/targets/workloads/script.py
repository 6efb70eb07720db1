"""A Python script or module of the user's, and how it gets to the machine that runs it."""

import os
import re
import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from buildcheck import files
from buildcheck.errors import TargetError
from buildcheck.targets.workloads.spec import UsersCode

if TYPE_CHECKING:
    from buildcheck.targets.launch import Launch

# Not `ast`, since the script may be Python 2.
IMPORT = re.compile(r"^\s*(?:from\s+(\w+)[\w.]*\s+import\b|import\s+([^#;\n]+))", re.MULTILINE)


def _imported_names(path: Path) -> set[str]:
    sources = path.rglob("*.py") if path.is_dir() else [path]
    found = (IMPORT.findall(files.decode(source.read_bytes())) for source in sources)
    lists = (origin or names for statements in found for origin, names in statements)
    return {re.split(r"\W", name.strip())[0] for names in lists for name in names.split(",")}


def imported_neighbours(script: Path) -> list[Path]:
    """The modules and packages beside a script that it imports, directly or not."""
    found, unread = {script}, [script]
    while unread:
        for name in _imported_names(unread.pop()) - {"", "mxnet"}:
            for path in (script.parent / f"{name}.py", script.parent / name):
                importable = path.is_file() if path.suffix else any(path.glob("*.py"))
                if importable and path not in found:
                    found.add(path)
                    unread.append(path)
    return sorted(found - {script})


def _passed_on(arguments: tuple[str, ...]) -> list[str]:
    return ["--", *map(shlex.quote, arguments)] if arguments else []


@dataclass(frozen=True, kw_only=True)
class Module(UsersCode):
    """It must be importable where it runs: nothing is copied to another machine."""

    name: str

    @property
    def title(self) -> str:
        return self.name

    def own_words(self) -> list[str]:
        return ["--module", shlex.quote(self.name), *_passed_on(self.arguments)]

    def entry(self, launch: "Launch") -> dict[str, Any]:
        return {"module": self.name, "arguments": self.arguments, "cwd": os.getcwd()}


@dataclass(frozen=True, kw_only=True)
class Script(UsersCode):
    path: str

    @property
    def title(self) -> str:
        return os.path.basename(self.path)

    def own_words(self) -> list[str]:
        return ["--workload", shlex.quote(self.path), *_passed_on(self.arguments)]

    def against_words(self) -> list[str]:
        return ["--against-workload", shlex.quote(self.path)]

    def check_here(self) -> None:
        path = Path(self.path)
        if not path.is_file():
            problem = "is not a file" if path.exists() else "does not exist"
            raise TargetError(
                f"the workload {self.path} {problem}; name a Python script, "
                "and put its arguments after --"
            )
        with path.open("rb") as stream:
            start = stream.read(1024)
        if path.suffix == ".ipynb":
            raise TargetError(f"{self.path} is a notebook; export it as a Python script")
        if b"\0" in start or re.match(rb"#!.*\b(ba|da|z|k)?sh\b", start):
            raise TargetError(f"{self.path} is not Python source; time it with --command")

    def entry(self, launch: "Launch") -> dict[str, Any]:
        machine = launch.machine
        entry = {"script": self.path, "arguments": self.arguments, "folders": []}
        local = Path(os.path.abspath(self.path))
        if machine.place and local.is_file() and machine.call("stat", path=str(local)):
            return entry | {"script": str(local), "cwd": os.getcwd()}  # mounted, or shared
        if machine.place and machine.call("stat", path=self.path):
            return entry
        self.check_here()
        if machine.place is None:
            return entry
        local = local.resolve()
        folders = [machine.stage(path).rpartition("/")[0] for path in imported_neighbours(local)]
        return entry | {"script": machine.stage(local), "folders": folders}
