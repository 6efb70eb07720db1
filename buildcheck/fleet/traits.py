"""The facts that nodes must share to be alike.

Left out is what differs between equal nodes: names, paths, memory, load, roles in the cluster,
and anything that is itself a timing, such as the BLAS threads that were seen at work.
"""

from dataclasses import dataclass
from os.path import basename

from buildcheck.causes.base import Case
from buildcheck.diagnosis.experiments import grading
from buildcheck.model import variables
from buildcheck.model.differences import Fact, facts
from buildcheck.model.facts import FEATURE_TITLES, Snapshot
from buildcheck.model.fleet import Difference

UNSET, SECRET, VARIABLES = "unset", "set", "the environment"
# In the order that differences are shown.
KEYS = (
    "wheel", "version", *FEATURE_TITLES, "cpu", "usable_cpus", "blas_kernel", "mkldnn_isa",
    "openmp_threads", "visible_gpus", "gpu_driver", "python", "numpy", "commit", "size", "compiler",
    "blas", "blas_version", "blas_threading", "openmp_runtime", "cuda_libraries", "machine_code",
    "ptx", *(f"{name}_version" for name in FEATURE_TITLES), "libc",
)  # fmt: skip
NAMES_FILES = ("LD_PRELOAD", "LD_AUDIT")


@dataclass(frozen=True)
class Traits:
    facts: tuple[Fact, ...]
    variables: tuple[tuple[str, str], ...] | None  # None: unknown

    @property
    def known(self) -> int:
        return sum(fact.value is not None for fact in self.facts)


def _blockers(build: Snapshot) -> Fact:
    findings = grading.findings_of(Case(build, None))
    blockers = sorted({finding.code for finding in findings if finding.kind == "blocker"})
    return Fact("blocker", "blocker", ", ".join(blockers) or (None if build.pasted else "none"))


def _setting(name: str, value: str | None) -> str:
    if value and name in NAMES_FILES:
        return " ".join(map(basename, value.replace(":", " ").split()))
    return SECRET if value is None else value or '""'


def of(build: Snapshot) -> Traits:
    table = facts(build)
    settings = tuple(
        (name, _setting(name, value))
        for name, value in sorted(build.variables.items())
        if variables.affects_speed(name)
    )
    chosen = (_blockers(build), *(table[key] for key in KEYS))
    return Traits(chosen, None if build.pasted else settings)


def differences(ours: Traits, usual: Traits) -> tuple[Difference, ...]:
    """List the facts and variables that differ, among those that are known for both."""
    found = [
        Difference(fact.title, fact.value, other.value)
        for fact, other in zip(ours.facts, usual.facts, strict=True)
        if fact.value is not None and other.value is not None and fact.value != other.value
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
    """List the titles of the facts that are known for only one of the two."""
    pairs = zip(ours.facts, usual.facts, strict=True)
    titles = [fact.title for fact, other in pairs if (fact.value is None) != (other.value is None)]
    if (ours.variables is None) != (usual.variables is None):
        titles.append(VARIABLES)
    return tuple(titles)


def conflict(everyone: list[Traits]) -> bool:
    """Tell whether any two nodes differ in something that is known for both."""
    columns = [*zip(*([fact.value for fact in one.facts] for one in everyone), strict=True)]
    columns.append(tuple(one.variables for one in everyone))
    return any(len(set(column) - {None}) > 1 for column in columns)
