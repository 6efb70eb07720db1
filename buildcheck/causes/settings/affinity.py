"""Finds a server's or a command's process that may use fewer CPUs than the shell may."""

from collections.abc import Iterator

from buildcheck import wording
from buildcheck.causes.base import Case, Change, Family, Suspect
from buildcheck.model import kernels
from buildcheck.model.variables import CPUS
from buildcheck.targets.observe import Side


def detect(case: Case) -> Iterator[Suspect]:
    target, reference = case.target, case.reference
    if not target.host or CPUS not in target.variables:
        return
    ours = target.host.allowed_cpus
    differs = bool(reference and reference.host and reference.host.allowed_cpus > ours)

    def confirm(side: Side) -> str | None:
        now = side.snapshot.host.allowed_cpus if side.snapshot.host else 0
        return f"the process could then use {now} CPUs" if now > ours else None

    wanted = reference.variables.get(CPUS) if reference and differs else None
    yield Suspect(
        code="cpus-restricted",
        summary=f"Confined to {wording.count(ours, 'CPU')} of {target.host.logical_cpus}",
        subjects=("affinity",),
        details=("That is right if the other CPUs are for other processes.",),
        predicts=kernels.EVERYTHING,
        change=Change("target", "allowing more CPUs", {CPUS: wanted}, confirm),
        fix=("widen the taskset, numactl, CPUAffinity= or cpuset that it is started with",),
        differs=differs,
        alone="tuning",
        untimed="note",
    )


FAMILY = Family(detect=detect, cpu_only=True)
