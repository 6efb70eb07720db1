"""How to change a build option, for this version and build system."""

import shlex

from buildcheck.causes.base import Case
from buildcheck.model.facts import Snapshot, State
from buildcheck.references import catalogue

NEWEST = (2, 0, 0)


def release(build: Snapshot) -> tuple[int, int, int]:
    return catalogue.release(build.version) or (1, 9, 1)


def python(build: Snapshot) -> str:
    return shlex.quote(build.python or "python")


def reinstall(build: Snapshot) -> tuple[str, ...]:
    """pip picks the file for this machine."""
    name = build.distribution or build.official_wheel or "mxnet"
    return (f"{python(build)} -m pip install --force-reinstall --no-deps {shlex.quote(name)}",)


def install_wheel(build: Snapshot, requirement: str) -> str:
    install = f"pip install {requirement}"
    if build.origin == "wheel" and (installed := build.distribution or build.official_wheel):
        # The flavours share one folder, so the old one has to go first.
        return f"pip uninstall -y {shlex.quote(installed.partition('==')[0])} && {install}"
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
