"""A Python script of the user's, and how it gets to the machine that runs it."""

import os
import re
import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from buildcheck import files
from buildcheck.errors import TargetError
from buildcheck.probes.core.scrubbing import SECRET_NAME
from buildcheck.targets.workloads.spec import Workload

if TYPE_CHECKING:
    from buildcheck.targets.machines.machine import Machine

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


@dataclass(frozen=True, kw_only=True)
class Script(Workload):
    path: str
    arguments: tuple[str, ...] = ()
    allow_writes: bool = False

    @property
    def protected(self) -> bool:
        return not self.allow_writes

    @property
    def title(self) -> str:
        return os.path.basename(self.path)

    def naming_words(self) -> list[str]:
        passed_on = ["--", *map(shlex.quote, self.arguments)] if self.arguments else []
        writes = ["--allow-writes"] if self.allow_writes else []
        return [*writes, "--workload", shlex.quote(self.path), *passed_on]

    def named_values(self) -> dict[str, str]:
        options = (re.fullmatch(r"-*([A-Za-z][\w.-]*)(?:=(.*))?", word) for word in self.arguments)
        return {
            re.sub(r"\W", "_", option[1]).upper(): option[2] or following
            for option, following in zip(options, (*self.arguments[1:], ""), strict=False)
            if option and SECRET_NAME.search(option[1].replace(".", "_"))
            if option[2] or (option[0].startswith("-") and not following.startswith("--"))
        }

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
            raise TargetError(f"{self.path} is not Python source; name the script that it starts")

    def entry(self, machine: "Machine") -> dict[str, Any]:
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
