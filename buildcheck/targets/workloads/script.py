"""Describes a user's Python script or module, and copies a script to the machine that runs it."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from buildcheck import files
from buildcheck.errors import TargetError
from buildcheck.targets.workloads.spec import RunContext, UsersCode

# Not `ast`, since the script may be Python 2.
IMPORT = re.compile(r"^\s*(?:from\s+(\w+)[\w.]*\s+import\b|import\s+([^#;\n]+))", re.MULTILINE)


def _imported_names(path: Path) -> set[str]:
    sources = path.rglob("*.py") if path.is_dir() else [path]
    found = (IMPORT.findall(files.decode(source.read_bytes())) for source in sources)
    lists = (origin or names for statements in found for origin, names in statements)
    return {re.split(r"\W", name.strip())[0] for names in lists for name in names.split(",")}


def imported_neighbours(script: Path) -> list[Path]:
    """List the modules and packages beside a script that it imports, directly or not."""
    found, unread = {script}, [script]
    while unread:
        for name in _imported_names(unread.pop()) - {"", "mxnet"}:
            for path in (script.parent / f"{name}.py", script.parent / name):
                importable = path.is_file() if path.suffix else any(path.glob("*.py"))
                if importable and path not in found:
                    found.add(path)
                    unread.append(path)
    return sorted(found - {script})


@dataclass(frozen=True, kw_only=True)
class Module(UsersCode):
    """Runs as by `python -m`. It must be importable where it runs, since nothing is copied."""

    name: str

    @property
    def title(self) -> str:
        return self.name

    def as_options(self) -> dict[str, Any]:
        return super().as_options() | {"module": self.name, "workload_args": self.arguments}

    def entry(self, context: RunContext) -> dict[str, Any]:
        return {"module": self.name, "arguments": self.arguments, "cwd": os.getcwd()}


@dataclass(frozen=True, kw_only=True)
class Script(UsersCode):
    path: str

    @property
    def title(self) -> str:
        return os.path.basename(self.path)

    def as_options(self) -> dict[str, Any]:
        return super().as_options() | {"workload": self.path, "workload_args": self.arguments}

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

    def entry(self, context: RunContext) -> dict[str, Any]:
        machine = context.machine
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
