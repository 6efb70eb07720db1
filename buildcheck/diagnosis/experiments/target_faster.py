"""Why the target is faster where it is: the same experiments, with the sides exchanged."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence

from msgspec.structs import replace

from buildcheck import wording
from buildcheck.causes.base import Case
from buildcheck.diagnosis.experiments.grading import proven_finding
from buildcheck.diagnosis.experiments.search import Tested
from buildcheck.model import kernels
from buildcheck.model.results import Finding


def _reason(entry: Tested, case: Case, left: Mapping[str, float], alone: bool) -> Finding:
    """A cause that was proven to slow the reference, as a note about the target."""
    suspect = entry.suspect
    found = proven_finding(entry, case)
    assert found.experiment
    details = [suspect.kernel_details[n] for n in found.kernels if n in suspect.kernel_details]
    if whole := [name for name in found.kernels if name not in left]:
        equal = "that" if alone else "these"
        details.append(
            f"With {equal} made equal, no lead remains on {wording.kernel_listing(whole)}."
        )
    return replace(
        found,
        code=suspect.code if suspect.code == "blas-threads" else "target-faster",
        kind="note",
        summary=suspect.if_faster or f"Faster, for a reason in the reference: {suspect.summary}",
        subjects=(suspect.code, *found.subjects),
        details=tuple(details),
        fix=(),
        settings={},
        experiment=replace(
            found.experiment, side="reference" if found.experiment.side == "target" else "target"
        ),
    )


def findings(
    case: Case, tested: Sequence[Tested], left: Mapping[str, float], unsure: Collection[str] = ()
) -> Iterator[Finding]:
    proven = [entry for entry in tested if entry.proven and not entry.compensates]
    yield from (_reason(entry, case, left, alone=len(proven) == 1) for entry in proven)
    certain = [name for name in left if name not in unsure]
    if certain and case.compares_builds:
        in_part = {name for entry in proven for name in proven_finding(entry, case).kernels}
        names = (
            f"{kernels.title(name)} (by a further {wording.times(math.exp(left[name]))})"
            if name in in_part
            else kernels.title(name)
            for name in certain
        )
        yield Finding(
            code="target-faster",
            kind="note",
            grade="measured",
            summary=f"Faster on {wording.listing(names, 4)}, for a reason not proven",
            kernels=tuple(certain),
        )
