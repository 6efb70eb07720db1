"""Compares two saved profiles for equal work."""

from collections.abc import Iterator

from buildcheck import wording
from buildcheck.model.operators import OperatorTable
from buildcheck.model.profile_diff import ProfileDiff
from buildcheck.profiles import matching, work
from buildcheck.profiles.dumps import Saved
from buildcheck.version import __version__

EQUAL = 1.02
MOSTLY_APART = 0.5
STATE_IT = "--batches SLOW,FAST states how much each holds"


def _may_count_twice(saved: Saved) -> bool:
    """Tell whether calls may be counted twice. MXNet 1.5 does so, in dumps like later ones."""
    totals = saved.profile.operators.values()
    return saved.form != "trace" and all(total.calls % 2 == 0 for total in totals)


def _on_work(slow: Saved, fast: Saved, found: work.Work | None) -> Iterator[str]:
    if found is None:
        yield f"No operator's calls show whether the two hold the same work; {STATE_IT}."
        return
    larger, factor = (slow, found.ratio) if found.ratio > 1 else (fast, 1 / found.ratio)
    if factor > EQUAL:
        twice = ""
        if factor == 2 and _may_count_twice(larger):
            twice = ", or is from MXNet 1.5, which counts each call twice"
        yield (
            f"The amounts of work differ: {larger.name} holds {wording.times(factor)} the work"
            f"{twice}. The times of {fast.name} are scaled to match."
        )
    if found.uneven:
        yield (
            f"The two may not be the same workload: {wording.listing(found.uneven, 3)} "
            "ran in another proportion than the rest."
        )


def mostly_apart(table: OperatorTable) -> bool:
    """Tell whether most of one side's operator time is in operators that the other never ran."""
    pairs = [(r.target, r.reference) for r in table.rows if r.reference and r.kind != "outside"]
    return any(
        sum(own.seconds for own, other in side if not other.calls)
        > MOSTLY_APART * sum(own.seconds for own, _ in side)
        for side in (pairs, [pair[::-1] for pair in pairs])
    )


def compare(slow: Saved, fast: Saved, batches: tuple[int, int] | None = None) -> ProfileDiff:
    notes = [f"{side.name} {remark}." for side in (slow, fast) for remark in side.remarks]
    found = work.compare(slow.profile, fast.profile)
    if batches:
        amount: float | None = batches[0] / batches[1]
        table = matching.table(slow.profile.per(batches[0]), fast.profile.per(batches[1]), "batch")
        if found and not 1 / work.ALIKE < found.ratio * batches[1] / batches[0] < work.ALIKE:
            notes.append(
                f"Going by the calls, {slow.name} holds {found.ratio:.3g} times the work of "
                f"{fast.name}, which is not what --batches says."
            )
    else:
        amount = found.ratio if found else None
        table = matching.table(slow.profile, fast.profile.per(1 / (amount or 1)), "profile")
        notes += _on_work(slow, fast, found)
    if mostly_apart(table):
        notes.append("The two may not be the same workload: most of the operators differ.")
    if slow.form != "trace" or fast.form != "trace":
        notes.append("Time outside operators shows only when both sides are traces.")
    theirs = table.reference_seconds
    return ProfileDiff(
        format_version=1,
        buildcheck_version=__version__,
        slow=slow.summary(),
        fast=fast.summary(),
        ratio=table.target_seconds / theirs if amount and theirs and table.target_seconds else None,
        work=amount,
        operators=table,
        notes=tuple(notes),
    )
