"""How to change a build option, for this version and build system."""

import shlex

from buildcheck.causes.base import Case
from buildcheck.facts import catalogue
from buildcheck.model.facts import Snapshot, State

NEWEST = (2, 0, 0)


def release(build: Snapshot) -> tuple[int, int, int]:
    return catalogue.release(build.version) or (1, 9, 1)


def python(build: Snapshot) -> str:
    return shlex.quote(build.python or "python")


def _present_wheel(build: Snapshot) -> str | None:
    return build.distribution or build.installed_as or build.official_wheel


def _pip(build: Snapshot) -> str:
    """A wheel in the cache belongs to no environment, and a paste names no interpreter."""
    return f"{python(build)} -m pip" if build.installed and build.python else "pip"


def reinstall(build: Snapshot) -> tuple[str, ...]:
    """pip picks the file for this machine. A guessed name would install a second wheel."""
    command = f"{_pip(build)} install --force-reinstall --no-deps"
    if name := _present_wheel(build):
        return (f"{command} {shlex.quote(name)}",)
    return (f"reinstall the wheel that pip lists for MXNet: {command} NAME==VERSION",)


def install_wheel(build: Snapshot, requirement: str) -> str:
    """The flavours share one folder, so the old one has to go first."""
    install, present = f"{_pip(build)} install {requirement}", _present_wheel(build)
    if present and (build.origin == "wheel" or build.installed):
        return f"{_pip(build)} uninstall -y {shlex.quote(present.partition('==')[0])} && {install}"
    if build.installed:
        return f"uninstall the MXNet that pip lists, then use the official wheel: {install}"
    return f"use the official wheel: {install}"


def rebuild(build: Snapshot, make: str, cmake: str | None) -> tuple[str, ...]:
    """`cmake` is None where this version's CMake files have no such option."""
    with_make = f"make clean, then rebuild with {make}"
    with_cmake = f"reconfigure with {cmake} and rebuild"
    if build.build_system == "make":
        return (with_make,)
    if cmake is None:
        return (f"build with Make and {make}; this version's CMake build has no such option",)
    if build.build_system == "cmake" or release(build) >= NEWEST:
        return (with_cmake,)
    return (f"build from source with {make} (Make) or {cmake} (CMake)",)


def switch_wheel(case: Case, feature: str, state: State = "on") -> tuple[str, ...]:
    """An official wheel of the same release that has the feature, if one exists."""
    build, compared = case.target, case.reference and case.reference.official_wheel
    wheels = [
        wheel
        for wheel in catalogue.alike(build)
        if catalogue.release(wheel.version) == release(build)
        and wheel.build.state(feature) == state
    ]
    if not wheels:
        return ()
    # The reference itself if it will do, so that one answer does not advise two wheels.
    best = max(
        reversed(wheels), key=lambda w: (w.requirement == compared, w.build.state("mkldnn") == "on")
    )
    return (install_wheel(build, best.requirement),)


def enable(
    case: Case, feature: str, make: str, cmake: str | None, state: State = "on"
) -> tuple[str, ...]:
    """Every way to get a feature, the one nearest to what the user has first."""
    build = case.target
    ways = switch_wheel(case, feature, state), rebuild(build, make, cmake)
    first, *others = [*ways[0], *ways[1]] if build.origin == "wheel" else [*ways[1], *ways[0]]
    return (first, *(f"or {way}" for way in others))
