"""The answer for someone who runs the very wheel that is the reference."""

from msgspec.structs import replace

from buildcheck import wording
from buildcheck.model import kernels
from buildcheck.model.facts import Snapshot
from buildcheck.model.operators import OperatorTable
from buildcheck.model.results import Diagnosis
from buildcheck.render import ratios, workload

LARGEST_PARTS = 2


def _set_up(build: Snapshot) -> object:
    host = build.host and (build.host.name, build.host.cpu_model, build.host.usable_cpus)
    return build.official_wheel, build.python, build.variables, build.changed_variables, host


def is_compared_with_itself(diagnosis: Diagnosis) -> bool:
    """The same wheel, run in the same way, so that "on a par" or "inconclusive" tells nothing."""
    target, reference = diagnosis.target, diagnosis.reference
    if diagnosis.verdict not in ("on-par", "inconclusive") or not reference:
        return False
    if diagnosis.not_alike or (diagnosis.workload and diagnosis.workload.against_title):
        return False
    if not target.official_wheel or not any(result.ratio for result in diagnosis.kernels):
        return False
    return _set_up(target) == _set_up(reference)


def own_time(table: OperatorTable) -> OperatorTable:
    """The target's side alone, with shares of its time."""
    rows = [
        replace(row, reference=None, share=row.target.seconds / (table.target_seconds or 1))
        for row in sorted(table.rows, key=lambda row: -row.target.seconds)
    ]
    return replace(table, reference_seconds=None, rows=tuple(rows))


def _where_the_time_goes(diagnosis: Diagnosis) -> str:
    if pace := workload.pace(diagnosis):
        rows = own_time(diagnosis.operators).rows[:LARGEST_PARTS] if diagnosis.operators else ()
        parts = [
            f"{row.share:.0%} {'' if row.kind == 'outside' else 'in '}{wording.operator(row)}"
            for row in rows
        ]
        return f"{pace}: {wording.listing(parts)}" if parts else pace
    timed = ratios.deciding([result for result in diagnosis.kernels if result.ratio])
    return wording.listing(
        f"{kernels.title(result.name)} takes {ratios.median_ms(result.target_samples)} ms"
        for result in timed[:LARGEST_PARTS]
    )


def headline_parts(diagnosis: Diagnosis) -> tuple[str, str]:
    time = _where_the_time_goes(diagnosis)
    gains = [f.gain for f in diagnosis.findings if f.gain and f.kind in ("slowdown", "tuning")]
    if not gains:
        return "Your time", f"{time}. No change was shown to make it faster."
    best = "One change" if len(gains) == 1 else f"The best of {len(gains)} changes"
    return "Can be faster", f"{time}. {best} gains {wording.times(max(gains))}."
