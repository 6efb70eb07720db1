"""Identifies the user's processor and package manager, and names packages for that system."""

import re
import shlex
from collections.abc import Iterable

from msgspec import Struct

from buildcheck import tables
from buildcheck.facts import catalogue
from buildcheck.model.facts import Snapshot
from buildcheck.model.remedies import InstallPackages, Remedy, doing


class _Manager(Struct, frozen=True, forbid_unknown_fields=True):
    distributions: str  # a pattern for the names of those that use it
    finder: str  # the command that finds the package of a library
    prefix: str = ""  # what that command needs before the library's name


class _Headers(Struct, frozen=True, forbid_unknown_fields=True):
    """The packages that compiling against one library needs."""

    title: str
    apt: str
    rpm: str
    brew: str


class Release(Struct, frozen=True, forbid_unknown_fields=True):
    """A release of Debian or Ubuntu. It has only some versions of a library, mostly one."""

    versions: tuple[str, ...]  # of the packages that come in several
    renamed: dict[str, str] = {}  # from the names of Debian 12

    def name_of(self, package: str) -> str:
        opencv = re.fullmatch(r"(libopencv-[a-z]+)(.+)", package)
        if opencv and f"libopencv{opencv[2]}" in self.renamed:
            return opencv[1] + self.renamed[f"libopencv{opencv[2]}"]
        return self.renamed.get(package, package)

    def has(self, package: str) -> bool:
        return re.sub(r"^libopencv-[a-z]+", "libopencv", package) in self.versions


class _Table(Struct, frozen=True, forbid_unknown_fields=True):
    managers: dict[str, _Manager]
    headers: dict[str, _Headers]
    ubuntu: dict[str, str]
    releases: dict[str, Release]


_TABLE = tables.beside(__file__, _Table)
RELEASES = _TABLE.releases


def is_x86(build: Snapshot) -> bool:
    """Tell whether the processor is x86. An unknown one most likely is."""
    return build.architecture in (None, "x86_64", "i386")


def can_use_mkldnn(build: Snapshot) -> bool:
    """Tell whether MKLDNN can generate code here: for x86-64, and from MXNet 1.9 for 64-bit ARM."""
    if build.architecture == "aarch64":
        return (catalogue.release(build.version) or (0,)) >= (1, 9)
    return build.architecture in (None, "x86_64")


def distribution(build: Snapshot) -> str:
    place = build.pasted or build.host
    return (place and place.distribution) or ""


def manager(build: Snapshot) -> str | None:
    if system := catalogue.other_system(build):
        return "brew" if system == "macOS" else None
    for name, row in _TABLE.managers.items():
        if re.search(row.distributions, distribution(build), re.I):
            return name
    return None


def release_title(build: Snapshot) -> str | None:
    """Give the key in RELEASES of the build's distribution, if it has one."""
    found = re.match(r"(Debian|Ubuntu)\D{1,20}(\d\d\.04|\d+)", distribution(build))
    return title if found and (title := f"{found[1]} {found[2]}") in RELEASES else None


def apt_name(build: Snapshot, package: str) -> str:
    title = release_title(build)
    if title is None and distribution(build).startswith("Ubuntu"):
        return _TABLE.ubuntu.get(package, package)
    return RELEASES[title].name_of(package) if title else package


def install(program: str, packages: Iterable[str]) -> Remedy:
    names = tuple(dict.fromkeys(packages))
    command = f"{program} install {shlex.join(names)}"
    if program == "apt-get":  # a container has no package lists until they are updated
        command = f"apt-get update && {command}"
    return doing(InstallPackages(command, names))


def finder(program: str, library: str) -> str:
    """Give the command that finds the package which holds a library."""
    row = _TABLE.managers[program]
    return f"{row.finder} {shlex.quote(row.prefix + library)}"


def headers(build: Snapshot, library: str) -> str:
    """Say how to install what compiling against a library needs."""
    needed, program = _TABLE.headers[library], manager(build)
    if program == "apt-get":
        names = " ".join(apt_name(build, name) for name in needed.apt.split())
        return f"install {needed.title} (`apt-get install {names}`)"
    if program == "brew":
        return f"install {needed.title} (`brew install {needed.brew}`)"
    if program in ("dnf", "yum"):
        extra = ", maybe from EPEL" if program == "yum" and library != "s3" else ""
        return f"install {needed.title} (`{program} install {needed.rpm}`{extra})"
    if program or catalogue.other_system(build):
        return f"install {needed.title}, with the headers"
    return f"install {needed.title} (Debian: {needed.apt})"
