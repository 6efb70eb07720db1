"""Advises on a library that macOS's loader refuses. Only pasted text can come from macOS."""

import re
from posixpath import basename

from buildcheck.causes import fixes
from buildcheck.causes.base import Suspect
from buildcheck.model.facts import Snapshot
from buildcheck.model.linking import ForeignLibrary, MissingLibrary
from buildcheck.model.remedies import Fix, InstallPackages, Remedy, doing, instead

VARIABLES = ("DYLD_LIBRARY_PATH", "DYLD_INSERT_LIBRARIES")
FOR_INTEL = "mxnet==1.9.1"
FORMULAS = {
    r"libomp\.": "libomp",
    r"libopenblas": "openblas",
    r"libopencv_": "opencv",
    r"lib(gomp|gfortran|quadmath|gcc_s|stdc\+\+)\.": "gcc",
}
# Homebrew's folder names the formula.
_HOMEBREW = re.compile(r"/(?:usr/local|opt/homebrew)/(?:opt|Cellar)/(\w[\w@.+-]*)/")
_VERSIONED = re.compile(r"\d\.dylib$")


def _formula(path: str) -> str | None:
    if found := _HOMEBREW.match(path):
        return found[1]
    return next((name for stem, name in FORMULAS.items() if re.match(stem, basename(path))), None)


def _remedies(target: Snapshot, library: MissingLibrary) -> list[Remedy | str]:
    path, name = library.name, basename(library.name)
    elsewhere = f"if `mdfind -name {name}` finds it, add that folder to DYLD_LIBRARY_PATH"
    if name.startswith("libmxnet"):
        link = instead("give the program its full path, with install_name_tool -change")
        return [elsewhere, link] if library.needed_by or not path.startswith("/") else [elsewhere]
    if name.startswith(("libmkldnn", "libdnnl", "libmklml", "libiomp5")):
        return [elsewhere, "it comes with MXNet, so otherwise install or build MXNet again"]
    if name.startswith(("libcu", "libnv")) and not name.startswith("libcurl"):
        return [elsewhere, "otherwise use a CPU build: CUDA for macOS ended with 10.2"]
    formula = _formula(path)
    if not formula and target.origin != "source" and path.startswith("/Users/"):
        return [elsewhere, "otherwise install another release: that file is on its builder's Mac"]
    if not formula:
        return [elsewhere, "otherwise install it, or build MXNet on this Mac"]
    command = f"brew {'upgrade' if library.versions else 'install'} {formula}"
    ways: list[Remedy | str] = [doing(InstallPackages(command, (formula,)))]
    if _VERSIONED.search(name) and not library.versions:
        ways.append(
            "only this very version will do: if Homebrew's is another, build MXNet against that one"
        )
    if not _HOMEBREW.match(path):
        ways.append(elsewhere)
    if path.startswith("/usr/local/") and target.architecture != "x86_64":
        ways.append("on Apple silicon, that takes the Intel Homebrew in /usr/local")
    return ways


def missing(target: Snapshot, library: MissingLibrary) -> Suspect:
    name, asker = basename(library.name), basename(library.needed_by or "")
    needed = f"{library.name}, {library.versions[0]}" if library.versions else library.name
    return Suspect(
        code="library-missing",
        summary=f"{name} is {'too old' if library.versions else 'missing'}",
        subjects=(name,),
        details=(f"{asker} asks for {needed}" if asker else needed,),
        fix=tuple(_remedies(target, library)),
        untimed="blocker",
    )


def foreign(target: Snapshot, library: ForeignLibrary) -> Fix:
    """Say how to replace a libmxnet that was built for another system or processor."""
    if library.wanted == "x86_64":
        return ("build MXNet for x86_64, or run it from an arm64 program",)
    if target.pasted and target.pasted.program:
        return ("build MXNet on this Mac", "or, for an Intel library, use an Intel program")
    # The only wheel that pip finds for Apple silicon is 1.6.0, which is Linux's.
    return (
        fixes.install_wheel(target, FOR_INTEL).around(
            "with an Intel Python, which Rosetta runs on Apple silicon too: "
        ),
        instead("build MXNet on this Mac; no official wheel is for Apple silicon"),
    )
