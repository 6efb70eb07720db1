"""Chooses how a script's writes are kept off one machine's disk, and tells the user what holds."""

import contextlib
import itertools
import re
import warnings
from typing import Any

import msgspec

from buildcheck import wording
from buildcheck.errors import BuildcheckError, TargetError, UnprotectedFiles
from buildcheck.model.facts import Failure
from buildcheck.model.workload import Method
from buildcheck.targets.launch import Launch, Layer
from buildcheck.targets.machines.machine import RemoteError
from buildcheck.targets.machines.remote import Docker

# How the system, SQLite and Python word a write that a method cannot let through.
_FORBIDDEN = "Permission denied|Read-only file system|readonly database|unable to open database"
_OF_OVERLAYS = "Read-only file system|cross-device link|resource busy|too large for defined data"
_LINKED = ("rmtree on a symbolic link", "a large folder is only a link in the copy that it runs in")
REFUSALS: dict[Method, list[tuple[str, str]]] = {
    "overlay": [(_OF_OVERLAYS, "its throwaway layer cannot do that with this file or folder")],
    "landlock": [
        (f"{_FORBIDDEN}|cross-device link", "here it may write only in its own folder"),
        _LINKED,
    ],
    "container": [
        (_FORBIDDEN, "here it may write only in its own folder, not in other mounts"),
        _LINKED,
    ],
    "copy": [_LINKED],
}


class Protection:
    """The agent's side is `probes/core/protection.py`, which describes the methods."""

    def __init__(self, launch: Launch) -> None:
        workload, machine = launch.workload, launch.machine
        assert workload
        self._title, self._machine = workload.title, machine
        methods: list[Method] = ["overlay", "landlock", "copy"]
        if not workload.protected:
            methods = ["off"]
        elif isinstance(machine.place, Docker):
            methods = ["container"]
        entry = workload.entry(launch)
        self.method: Method = self._call("protect", entry=entry, methods=methods)
        if self.method == "copy":
            warnings.warn(UnprotectedFiles(self._risk()), stacklevel=1)

    def _call(self, op: str, **arguments: object) -> Any:
        try:
            return self._machine.call(op, **arguments)
        except RemoteError as error:
            raise TargetError(
                f"cannot prepare a throwaway folder for {self._title} ({error.reason}); set TMPDIR "
                "to a folder with room, or add --allow-writes"
            ) from error

    def _risk(self) -> str:
        return (
            f"Your files are not safe: {self._machine.name} allows neither user namespaces nor "
            f"Landlock. {self._title} will run dozens of times in a copy of its folder, but "
            "whatever it writes elsewhere is really written: also through a link, and in a file or "
            "folder that is too large to copy."
        )

    def new_layer(self, entry: dict[str, Any]) -> Layer:
        return msgspec.convert(self._call("new_layer", entry=entry), Layer)

    def keep(self, layer: Layer) -> bool:
        """Make it the base of all later layers. False if its run has written nothing."""
        return bool(self._call("keep_layer", layer=layer.name))

    def drop_base(self) -> None:
        self._call("drop_base")

    def refuse_if_to_blame(self, failure: Failure, log: str) -> None:
        """A script that only the protection stops is not broken, and nor is its build."""
        if failure.kind != "error":
            return
        lines = [*failure.message.splitlines(), *log.splitlines()[-3:]]
        for (pattern, why), line in itertools.product(REFUSALS.get(self.method, []), lines):
            if re.search(pattern, line):
                raise TargetError(
                    f"{self._title} failed ({line.strip()[:300]}), most likely because {why}; "
                    "have it write elsewhere, or add --allow-writes to let it change your files"
                )

    def changed_files(self) -> list[str]:
        return list(self._call("changed_files")) if self.method == "copy" else []

    def report_changes(self) -> None:
        """Also after an error or Ctrl-C, when no result will hold them."""
        if self.method != "copy":
            return
        with contextlib.suppress(BuildcheckError):
            self._machine.settle()
            changed = wording.listing(self.changed_files(), 50) or "nothing"
            text = f"Changed while {self._title} ran, by it or by another process: {changed}"
            warnings.warn(text, stacklevel=1)
