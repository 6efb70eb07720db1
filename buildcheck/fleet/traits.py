"""The facts that nodes must share to be alike.

Left out is what differs between equal nodes: names, paths, memory, load, roles in the cluster,
and anything that is itself a timing, such as the BLAS threads that were seen at work.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from os.path import basename

from buildcheck.causes.base import Case
from buildcheck.diagnosis.experiments import grading
from buildcheck.gate import drift
from buildcheck.model import variables
from buildcheck.model.facts import FEATURE_TITLES, Snapshot
from buildcheck.model.fleet import Difference

UNSET, SECRET, VARIABLES = "unset", "set", "the environment"
TIMED = "the BLAS thread count"
NAMES_FILES = ("LD_PRELOAD", "LD_AUDIT")


@dataclass(frozen=True)
class Traits:
    """None is unknown."""

    facts: tuple[tuple[str, str | None], ...]
    variables: tuple[tuple[str, str], ...] | None

    @property
    def known(self) -> int:
        return sum(value is not None for _, value in self.facts)


def _state(build: Snapshot) -> str | None:
    findings = grading.grade(Case(build, None), (), {})
    blockers = sorted({finding.code for finding in findings if finding.kind == "blocker"})
    return ", ".join(blockers) or (None if build.pasted else "none")


def _features(build: Snapshot) -> Iterator[tuple[str, object]]:
    for name, title in FEATURE_TITLES.items():
        yield title, None if build.state(name) == "unknown" else build.state(name)


def _versions(build: Snapshot) -> Iterator[tuple[str, object]]:
    for name, title in FEATURE_TITLES.items():
        yield f"{title} version", build.features[name].version if name in build.features else None


def _visible_gpus(build: Snapshot) -> str | None:
    if build.gpus is None or build.gpus.problem:
        return None
    visible = Counter(gpu.name for gpu in build.gpus.devices if gpu.visible is not False)
    return ", ".join(f"{count} x {name}" for name, count in sorted(visible.items())) or "none"


def _setting(name: str, value: str | None) -> str:
    if value and name in NAMES_FILES:
        return " ".join(map(basename, value.replace(":", " ").split()))
    return SECRET if value is None else value or '""'


def of(build: Snapshot) -> Traits:
    """In the order that differences are shown."""
    libraries, surroundings = dict(drift.libraries(build)), dict(drift.surroundings(build))
    del surroundings[TIMED]
    facts = [
        ("blocker", _state(build)),
        *((name, libraries.pop(name)) for name in ("The official wheel", "MXNet's version")),
        *_features(build),
        *(surroundings | {"the GPU": _visible_gpus(build)}).items(),
        *libraries.items(),
        *_versions(build),
        ("C library", build.host and build.host.libc),
    ]
    settings = tuple(
        (name, _setting(name, value))
        for name, value in sorted(build.variables.items())
        if variables.affects_speed(name)
    )
    return Traits(
        tuple(
            (name.removeprefix("The ").removeprefix("the "), None if value is None else str(value))
            for name, value in facts
        ),
        None if build.pasted else settings,
    )


def differences(ours: Traits, usual: Traits) -> tuple[Difference, ...]:
    """Only where both are known."""
    found = [
        Difference(name, value, other)
        for (name, value), (_, other) in zip(ours.facts, usual.facts, strict=True)
        if value is not None and other is not None and value != other
    ]
    if ours.variables is not None and usual.variables is not None:
        mine, theirs = dict(ours.variables), dict(usual.variables)
        found += [
            Difference(name, mine.get(name, UNSET), theirs.get(name, UNSET))
            for name in sorted({*mine, *theirs})
            if mine.get(name) != theirs.get(name)
        ]
    return tuple(found)


def unknown(ours: Traits, usual: Traits) -> tuple[str, ...]:
    """What only one of the two states."""
    pairs = zip(ours.facts, usual.facts, strict=True)
    names = [name for (name, value), (_, other) in pairs if (value is None) != (other is None)]
    return (*names, *[VARIABLES] * ((ours.variables is None) != (usual.variables is None)))


def conflict(everyone: list[Traits]) -> bool:
    """Whether any two surely differ."""
    columns = [*zip(*([value for _, value in one.facts] for one in everyone), strict=True)]
    columns.append(tuple(one.variables for one in everyone))
    return any(len(set(column) - {None}) > 1 for column in columns)
