"""From facts and timings, through the experiments, to the result with its ranked findings."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from buildcheck import __version__, wording
from buildcheck.causes.base import Case
from buildcheck.causes.workload.timed import TimedWorkload
from buildcheck.diagnosis import outside_operators, sides, verdict
from buildcheck.diagnosis.examination import Reference
from buildcheck.diagnosis.experiments import (
    account,
    grading,
    lone_operator,
    placing,
    search,
    target_faster,
)
from buildcheck.diagnosis.experiments.investigation import Gaps, Investigation
from buildcheck.diagnosis.experiments.samples import Samples, most_telling
from buildcheck.diagnosis.watching import Watch
from buildcheck.model.hotspots import Hotspot
from buildcheck.model.kernels import WORKLOAD
from buildcheck.model.results import Diagnosis, Finding
from buildcheck.model.workload import SideWork
from buildcheck.profiles import pasted
from buildcheck.profiles.places import hotspots
from buildcheck.targets.observe import MxnetSide
from buildcheck.targets.request import Request
from buildcheck.timing.lab import Lab
from buildcheck.timing.workloads import profiling

WHOLE_GAP = 0.95


@dataclass(frozen=True)
class _Conclusions:
    findings: Sequence[Finding]
    ruled_out: Sequence[Finding] = ()
    not_tested: Sequence[str] = ()
    hotspots: tuple[Hotspot, ...] = ()
    sides: tuple[SideWork, ...] = ()
    left: Collection[str] = ()  # the kernels with a gap, either way, that no experiment closed


def without_experiments(
    case: Case, reference: Reference, left_out: Sequence[str] = ()
) -> Diagnosis:
    behind = grading.gaps_of(case.results, "slower")
    findings = list(grading.grade(case, (), behind, searched=False))
    return _document(case, reference, _Conclusions(findings), left_out)


def from_facts(case: Case, reference: Reference, why_not_timed: str) -> Diagnosis:
    return without_experiments(case, reference, [f"speed ({why_not_timed})"])


def explain(
    request: Request,
    lab: Lab,
    target: MxnetSide,
    reference: Reference,
    case: Case,
    left_out: Sequence[str] = (),
) -> Diagnosis:
    """From the timings in `case`, through the experiments, to the ranked findings."""
    behind = grading.gaps_of(case.results, "slower")
    samples = Samples(lab, target, reference.live) if reference.live and behind else None
    if samples:
        samples.places({name: behind[name] for name in most_telling(behind)}, case.results)
    workload = _workload(lab, target, case)
    conclusions = _conclude(request, lab, target, reference.live, case, samples, workload)
    if samples:
        not_tested = [*conclusions.not_tested, *samples.not_sampled()]
        conclusions = replace(conclusions, not_tested=not_tested, hotspots=hotspots(samples.found))
    if workload:
        watch = Watch(lab, target, reference.live, case, workload, samples)
        if WORKLOAD in conclusions.left and not case.compares_builds:
            conclusions = replace(conclusions, findings=[*conclusions.findings, watch.gap()])
        conclusions = replace(conclusions, sides=watch.sides)
        left_out = [*left_out, *watch.not_seen()]
    return _document(case, reference, conclusions, left_out)


def kernels_that_ran(case: Case) -> list[str]:
    timed = {name: result.target_samples for name, result in case.results.items()}
    broken = WORKLOAD in timed and timed[WORKLOAD].failure
    return [name for name in timed if timed[name].seconds and not (broken and name == WORKLOAD)]


def _workload(lab: Lab, side: MxnetSide, case: Case) -> TimedWorkload | None:
    if WORKLOAD not in kernels_that_ran(case):
        return None
    pace = profiling.typical_seconds(case.results[WORKLOAD])
    return TimedWorkload(lab.workload_runs, side, pace, lab.workload_runs.own_variables)


def _investigation(
    request: Request,
    lab: Lab,
    first: MxnetSide,
    second: MxnetSide | None,
    case: Case,
    gaps: dict[str, float],
    workload: TimedWorkload | None,
    samples: Samples | None = None,
) -> Investigation:
    return Investigation(
        lab,
        first,
        second,
        kernels_that_ran(case),
        request.keep_env,
        case.mix,
        workload,
        Gaps(gaps, math.log1p(case.margin)),
        samples=samples,
        timings=dict(case.results),
    )


def _conclude(
    request: Request,
    lab: Lab,
    target: MxnetSide,
    reference: MxnetSide | None,
    case: Case,
    samples: Samples | None,
    workload: TimedWorkload | None,
) -> _Conclusions:
    runs = kernels_that_ran(case)
    behind, ahead = grading.gaps_of(case.results, "slower"), grading.gaps_of(case.results, "faster")
    if not request.experiments or not runs or lab.spent:
        findings = [
            *grading.grade(case, (), behind, searched=False),
            *target_faster.findings(case, (), ahead),
        ]
        if request.experiments:  # only the budget is spent, and a profile lies outside it
            findings = outside_operators.added(findings, case.mix.table, workload)
        why = "the budget was spent" if request.experiments else "--no-experiments"
        not_tested = [f"experiments ({why})"] if runs else []
        return _Conclusions(findings, not_tested=not_tested, left=[*behind, *ahead])

    unclosed: list[str] = []
    if case.reference is None:  # no experiment makes one framework into another
        reference, samples, unclosed, behind = None, None, [*behind, *ahead], {}
    investigation = _investigation(request, lab, target, reference, case, behind, workload, samples)
    tested = search.explain_gap(investigation)
    gaps, notes = investigation.gaps, investigation.notes
    left = gaps.certain()
    unclosed += left
    if not case.compares_builds:
        left = {}
    places = investigation.places_of(left)
    operator = None
    if WORKLOAD in left and placing.in_libraries(places) < lone_operator.MOST:
        operator = lone_operator.find(investigation, left[WORKLOAD])
    tested += search.seek_gains(investigation)
    findings = placing.divide(list(grading.grade(case, tested, left)), case, left, places, operator)
    findings = outside_operators.added(findings, case.mix.table, workload)
    if reference and ahead:
        theirs = _workload(lab, reference, case)
        swapped = _investigation(request, lab, reference, target, case, ahead, theirs)
        reasons = search.explain_gap(swapped)
        findings += target_faster.findings(case, reasons, swapped.gaps.open, swapped.gaps.unsure)
        unclosed += swapped.gaps.certain()
    not_tested = [*notes.not_tested, *grading.unsettled(tested)]
    explained = sum(finding.share or 0 for finding in findings)
    if unsure := gaps.unsure & set(gaps.open):
        noisy = wording.kernel_listing(sorted(unsure), 3)
        not_tested.append(f"whether a gap remains on {noisy} (inconclusive)")
    elif 0 < explained < WHOLE_GAP and (case.compares_builds or not unclosed):
        not_tested.append(
            f"the other {1 - explained:.0%} of the gap (too small to tell from noise)"
        )
    ruled_out = [*grading.ruled_out(tested), *notes.ruled_out]
    return _Conclusions(findings, ruled_out, not_tested, left=unclosed)


def _document(
    case: Case, reference: Reference, conclusions: _Conclusions, not_measured: Sequence[str]
) -> Diagnosis:
    return Diagnosis(
        format_version=1,
        buildcheck_version=__version__,
        verdict=verdict.decide(case.results, conclusions.findings, case.on_gpu),
        target=case.target,
        reference=reference.snapshot,
        match=reference.match,
        kernels=tuple(case.results.values()),
        findings=grading.rank(
            account.within_the_whole(conclusions.findings), case.results.get(WORKLOAD)
        ),
        ruled_out=tuple(conclusions.ruled_out),
        operators=pasted.table(case.target, case.reference),
        hotspots=conclusions.hotspots,
        margin=case.margin,
        not_measured=(*not_measured, *conclusions.not_tested),
        not_alike=sides.not_alike(case.target, reference.snapshot, conclusions.sides),
        sides=conclusions.sides,
    )
