"""Where a build came from: an official wheel, another wheel, or a source tree."""

import csv
import glob
import re
from dataclasses import dataclass
from functools import lru_cache
from os.path import basename, dirname, join, relpath

from packaging.utils import canonicalize_name

from buildcheck.facts.build_files import BuildFile
from buildcheck.model.facts import Origin
from buildcheck.references import catalogue
from buildcheck.targets.machine import Machine, RemoteError


@dataclass(frozen=True)
class Installation:
    origin: Origin = "unknown"
    official_wheel: str | None = None
    distribution: str | None = None
    commit: str | None = None


def version_on_disk(machine: Machine, package: str) -> str | None:
    found = re.search(
        r"^__version__ = ['\"](.+?)['\"]", machine.text(f"{package}/libinfo.py"), re.M
    )
    return found[1] if found else None


def library_on_disk(machine: Machine, package: str, environ: dict[str, str]) -> str | None:
    """The library that MXNet's own search finds, for when the import gets no further."""
    folders = [*filter(None, environ.get("LD_LIBRARY_PATH", "").split(":")), package]
    folders += [f"{package}/../../lib", f"{package}/../../build"]
    candidates = [environ.get("MXNET_LIBRARY_PATH", ""), *(f"{f}/libmxnet.so" for f in folders)]
    return next(filter(None, map(machine.real_file, candidates)), None)


@lru_cache(maxsize=32)
def _official(machine: Machine, library: str) -> str | None:
    size = machine.size(library)
    candidates = [wheel for wheel in catalogue.references() if wheel.library_size == size]
    try:
        digest = machine.call("sha256", path=library) if candidates else None
    except RemoteError:
        return None
    return next((w.requirement for w in candidates if w.library_sha256 == digest), None)


def _distribution(machine: Machine, package: str, library: str) -> str | None:
    """The installed wheel whose RECORD lists this library, at the size that it has now."""
    site = dirname(package)
    listed = (relpath(library, site), str(machine.size(library)))
    for record in machine.glob(join(glob.escape(site), "*mxnet*.dist-info", "RECORD")):
        lines = (line for line in machine.text(record).splitlines() if "libmxnet" in line)
        if any((row[0], row[-1]) == listed for row in csv.reader(lines)):
            name, _, version = basename(dirname(record)).removesuffix(".dist-info").rpartition("-")
            return f"{canonicalize_name(name)}=={version}"
    return None


def describe(machine: Machine, package: str, library: str, build: BuildFile) -> Installation:
    official = _official(machine, library)
    distribution = _distribution(machine, package, library)
    in_tree = basename(dirname(package)) == "python" and library.startswith(
        dirname(dirname(package)) + "/"
    )
    origin: Origin = "unknown"
    if build.path or in_tree:
        origin = "source"
    elif official or distribution:
        origin = "wheel"
    commit = re.match(r"[0-9a-f]{40}", machine.text(join(dirname(library), "COMMIT_HASH")))
    return Installation(origin, official, distribution, commit[0] if commit else None)
