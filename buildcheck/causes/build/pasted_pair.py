"""Lists the differences between two pasted builds, in the text's own terms."""

from collections.abc import Iterator

from buildcheck import wording
from buildcheck.causes.base import Case, Family, Suspect
from buildcheck.facts.build_options import FEATURE_OPTIONS, STATES
from buildcheck.facts.features import FEATURE_FLAGS
from buildcheck.model.facts import Snapshot
from buildcheck.model.remedies import running

Difference = tuple[str | None, str | None]  # as each side has it; None where it is not given
FEATURES = {**FEATURE_OPTIONS, "DEBUG": "debug", "CMAKE_BUILD_TYPE": "debug"}
COMPARE = "buildcheck diagnose SLOW --against FAST"
SYSTEMS = {"make": "Make", "cmake": "CMake"}


def _option(build: Snapshot, name: str) -> str | None:
    if name not in build.build_options:
        return None
    return f"{'-D' if build.build_system == 'cmake' else ''}{name}={build.build_options[name]}"


def _flag(build: Snapshot, name: str) -> str:
    return f"{name} {'on' if build.flags[name] else 'off'}"


def _stated(build: Snapshot, feature: str) -> str | None:
    options = (_option(build, name) for name, of in FEATURES.items() if of == feature)
    flags = (_flag(build, name) for name in build.flags if FEATURE_FLAGS.get(name) == feature)
    return next(filter(None, (*options, *flags)), None)


def _meaning(build: Snapshot, name: str) -> str | None:
    value = build.build_options.get(name)
    return value and STATES.get(value.upper(), value)


def _options(target: Snapshot, reference: Snapshot) -> Iterator[Difference]:
    """Yield the options that differ between the builds."""
    systems = target.build_system, reference.build_system
    # Make and CMake have different names and defaults, so between them only what is off counts.
    if systems[0] != systems[1] and "unknown" not in systems:
        yield SYSTEMS[systems[0]], SYSTEMS[systems[1]]
        for name in target.build_options:
            if _meaning(target, name) == "off" != _meaning(reference, name):
                if name.startswith("USE_") and reference.state(FEATURES.get(name, "")) != "off":
                    yield _option(target, name), _option(reference, name)
    elif target.build_options and reference.build_options:
        for name in target.build_options | reference.build_options:
            if _meaning(target, name) != _meaning(reference, name):
                yield _option(target, name), _option(reference, name)


def _features(target: Snapshot, reference: Snapshot) -> Iterator[Difference]:
    for feature in target.features:
        if {target.state(feature), reference.state(feature)} == {"on", "off"}:
            yield _stated(target, feature), _stated(reference, feature)
    for name, on in target.flags.items():
        if reference.flags.get(name, on) != on:
            yield _flag(target, name), _flag(reference, name)


def _variables(target: Snapshot, reference: Snapshot) -> Iterator[Difference]:
    for name, value in target.variables.items():
        if value and (other := reference.variables.get(name)) and other != value:
            yield f"{name}={value}", f"{name}={other}"


def _differences(target: Snapshot, reference: Snapshot) -> list[Difference]:
    found = [
        *_options(target, reference),
        *_features(target, reference),
        *_variables(target, reference),
    ]
    if target.distribution and reference.distribution:
        found.append((target.distribution, reference.distribution))
    vendors = target.blas.vendor, reference.blas.vendor
    if "unknown" not in vendors and not any("BLAS" in f"{a}{b}" for a, b in found):
        found.append((f"BLAS {vendors[0]}", f"BLAS {vendors[1]}"))
    # An option and its feature are one difference.
    by_name = {ours or theirs: (ours, theirs) for ours, theirs in found if ours != theirs}
    return list(by_name.values())


def _in_words(ours: str | None, theirs: str | None) -> str:
    if ours and theirs:
        return f"this build has {ours}, and the reference {theirs}"
    return f"only this build gives {ours}" if ours else f"only the reference gives {theirs}"


def detect(case: Case) -> Iterator[Suspect]:
    target, reference = case.target, case.reference
    if not (target.pasted and reference and reference.pasted):
        return
    if found := _differences(target, reference):
        named = tuple(ours or theirs or "" for ours, theirs in found)
        brief = (ours or f"no {theirs}" for ours, theirs in found)
        yield Suspect(
            code="builds-differ",
            summary=f"What sets this build apart from the reference: {wording.listing(brief, 5)}",
            subjects=named,
            details=tuple(_in_words(*pair) for pair in found),
            fix=(running(COMPARE, "to time the two on their machine: "),),
            untimed="note",
        )


FAMILY = Family(detect=detect)
