"""The captured official wheels, and which of them a build should be compared with."""

from functools import cache
from importlib import resources
from typing import Literal

import msgspec
from packaging.version import InvalidVersion, Version

from buildcheck.model.facts import Snapshot
from buildcheck.model.results import Match


class Reference(msgspec.Struct, frozen=True, kw_only=True):
    """One file of `reference_configs/`."""

    format_version: Literal[1]
    name: str
    version: str
    filename: str
    size: int
    sha256: str
    library_size: int
    library_sha256: str
    build: Snapshot

    @property
    def requirement(self) -> str:
        return f"{self.name}=={self.version}"


@cache
def references() -> tuple[Reference, ...]:
    found = [
        msgspec.json.decode(entry.read_bytes(), type=Reference)
        for entry in resources.files("buildcheck.reference_configs").iterdir()
        if entry.name.endswith(".json")
    ]
    return tuple(sorted(found, key=lambda wheel: (Version(wheel.version), wheel.name)))


def find(requirement: str) -> Reference | None:
    return next((wheel for wheel in references() if wheel.requirement == requirement), None)


def release(version: str | None) -> tuple[int, int, int] | None:
    try:
        parsed = Version(version or "")
    except InvalidVersion:
        return None
    return parsed.major, parsed.minor, parsed.micro


def _release_of(wheel: Reference) -> tuple[int, int, int]:
    found = release(wheel.version)
    assert found
    return found


def binding_for(version: str) -> Reference | None:
    same = [w for w in references() if w.name == "mxnet" and _release_of(w) == release(version)]
    return same[-1] if same else None


def _no_match(build: Snapshot) -> str | None:
    if build.architecture not in (None, "x86_64"):
        return f"the stored wheels are for x86-64, and this build is for {build.architecture}"
    if build.state("cuda") == "on":
        return "this is a CUDA build, and only CPU wheels are stored"
    if release(build.version) is None:
        return "this build's version is unknown"
    return None


def match(build: Snapshot) -> Match:
    if reason := _no_match(build):
        return Match(None, False, reason)
    wanted = release(build.version)
    assert wanted

    def distance(wheel: Reference) -> tuple[int, int, int]:
        major, minor, micro = _release_of(wheel)
        # Off the wanted series, the end of a series that lies towards it is the nearest.
        toward = -1 if (major, minor, micro) < wanted else 1
        if major != wanted[0]:
            return abs(major - wanted[0]), toward * minor, toward * micro
        if minor != wanted[1]:
            return 0, abs(minor - wanted[1]), toward * micro
        return 0, 0, abs(micro - wanted[2])

    nearest = _release_of(min(references(), key=distance))
    flavours = [wheel for wheel in references() if _release_of(wheel) == nearest]
    chosen = max(
        flavours,
        key=lambda wheel: (
            wheel.build.state("mkldnn") == "on",
            wheel.requirement == build.official_wheel,
            wheel.name == "mxnet",
            Version(wheel.version),
        ),
    )
    if chosen.requirement == build.official_wheel:
        return Match(chosen.requirement, True, "this build is that very wheel's library")
    flavour = ", in the flavour with MKLDNN" if chosen.build.state("mkldnn") == "on" else ""
    if nearest != wanted:
        reason = f"only the nearest: no wheel of {build.version} is stored"
        return Match(chosen.requirement, False, reason)
    if Version(chosen.version).is_prerelease and Version(chosen.version) != Version(
        build.version or ""
    ):
        reason = f"only the nearest: {build.version} has no wheel but pre-releases"
        return Match(chosen.requirement, False, reason)
    return Match(chosen.requirement, True, f"the same release for Linux x86-64{flavour}")
