"""The pipeline: targets, facts, timing, experiments, findings."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from buildcheck import __version__, wording
from buildcheck.causes.base import Case
from buildcheck.causes.build import gpu
from buildcheck.causes.workload.timed import TimedWorkload
from buildcheck.diagnosis import model_checks, verdict
from buildcheck.diagnosis.examination import Examined, Reference, examining
from buildcheck.diagnosis.experiments import (
    grading,
    lone_operator,
    search,
    target_faster,
    throughput,
)
from buildcheck.diagnosis.experiments.investigation import Gaps, Investigation
from buildcheck.model.kernels import WORKLOAD
from buildcheck.model.results import Diagnosis, Finding, KernelResult
from buildcheck.privacy import secrets
from buildcheck.progress import Progress, silent
from buildcheck.targets import shell
from buildcheck.targets.observe import MxnetSide
from buildcheck.targets.request import Request, timed_kernels
from buildcheck.timing.lab import Lab
from buildcheck.timing.workloads import profiling
from buildcheck.timing.workloads.operator_mix import OperatorMix

WHOLE_GAP = 0.95
ON_GPU = "`buildcheck diagnose --device gpu`"


@dataclass(frozen=True)
class _Conclusions:
    findings: Sequence[Finding]
    ruled_out: Sequence[Finding] = ()
    not_tested: Sequence[str] = ()


def inspect(request: Request, progress: Progress = silent) -> Diagnosis:
    """Facts, and differences from the reference. Nothing is timed."""
    with examining(request, progress) as examiner:
        target = examiner.target()
        reference = examiner.reference(target, timing=False)
    untimed = "`buildcheck diagnose` times it" if target.running else _why_untimed(target)
    case = Case(target.snapshot, reference.snapshot)
    if target.running and gpu.usable(case):
        untimed += f", and {ON_GPU} on the GPU"
    document = _from_facts(case, reference, untimed)
    command = shell.repeating("inspect", request)
    return secrets.scrubbed(replace(document, command=command), examiner.environs)


def diagnose(request: Request, progress: Progress = silent) -> Diagnosis:
    """Compare, measure, prove and prescribe. A saved result is given back as it is."""
    names = timed_kernels(request)
    with examining(request, progress) as examiner:
        target = examiner.target()
        if target.saved and not (request.against or request.gpu_arch or request.workload):
            return target.saved
        reference = examiner.reference(target, timing=True)
        case = Case(target.snapshot, reference.snapshot)
        if target.running:
            document = _measure(request, examiner.lab, target.running, reference, case, names)
        else:
            document = _from_facts(case, reference, _why_untimed(target))
    command = shell.repeating("diagnose", request)
    return secrets.scrubbed(replace(document, command=command), examiner.environs)


def _why_untimed(target: Examined) -> str:
    return "it does not run" if target.live else "only a live build can be timed"


def _from_facts(case: Case, reference: Reference, why_not_timed: str) -> Diagnosis:
    conclusions = _Conclusions(list(grading.grade(case, (), {})))
    return _document(case, reference, conclusions, [f"speed ({why_not_timed})"])


def _measure(
    request: Request,
    lab: Lab,
    target: MxnetSide,
    reference: Reference,
    facts: Case,
    names: Sequence[str],
) -> Diagnosis:
    on_gpu = target.launch.on_gpu
    if on_gpu and not gpu.usable(facts):
        return _from_facts(facts, reference, "this build cannot run on the GPU")
    # Before anything else runs on the GPU, and fills the driver's cache.
    first = [lab.warm_up(target, "target")] if on_gpu else []
    first += [lab.warm_up(reference.live, "reference")] if on_gpu and reference.live else []
    meter = lab.meter(target)
    sides = [target, *filter(None, [reference.live])]
    results = lab.compare(sides, names, "Timing")
    left_out, mix = _left_out(request, reference, facts, results), OperatorMix()
    if WORKLOAD in results:
        results[WORKLOAD] = _on_the_target_at_least(lab, target, results[WORKLOAD])
        mix = _profile(lab, sides, results[WORKLOAD], left_out)
    case = Case(facts.target, facts.reference, results, on_gpu, mix)
    document = explain(request, lab, target, reference, case, left_out)
    wanted = _that_ran(case) and request.experiments and not on_gpu and not request.workload
    speed = throughput.measure(lab, target, request.keep_env) if wanted else ()
    document = replace(
        document,
        workload=lab.workload_runs.describe(sides),
        operators=mix.table,
        throughput=speed,
        noise=meter.describe(),
        device=request.device,
        warm_up=tuple(filter(None, first)),
    )
    return model_checks.add(request, lab, target, reference.live, document)


def _on_the_target_at_least(lab: Lab, target: MxnetSide, timed: KernelResult) -> KernelResult:
    """A workload's own causes need no second build, so one that fails there does not stop them."""
    if timed.target_samples.failure or not timed.reference_samples.failure:
        return timed
    alone = lab.compare([target], [WORKLOAD], "Timing")[WORKLOAD]
    return replace(timed, target_samples=alone.target_samples)


def _profile(
    lab: Lab, sides: Sequence[MxnetSide], timed: KernelResult, left_out: list[str]
) -> OperatorMix:
    if timed.target_samples.failure or not timed.target_samples.seconds:
        return OperatorMix()
    if (schedule := lab.workload_runs.schedule) and not schedule.whole:
        left_out.append("whatever the workload does after its first seconds")
    pace = profiling.typical_seconds(timed)
    paces = [pace, pace / timed.ratio] if timed.ratio else [pace]
    table = profiling.operators(lab.workload_runs, sides[: len(paces)], paces)
    if isinstance(table, str):
        left_out.append(f"the time of each operator ({table})")
        return OperatorMix()
    return OperatorMix(table, any(seen.may_decode_images for seen in lab.workload_runs.first_runs))


def _left_out(
    request: Request, reference: Reference, facts: Case, results: Mapping[str, KernelResult]
) -> list[str]:
    untimed = [f"anything against {reference.why_not_timed}"] if reference.why_not_timed else []
    if request.kernels:
        untimed.append("the kernels that --kernels leaves out")
    if request.workload:
        return untimed
    network = "the network"
    if "kvstore" in results and results["kvstore"].target_samples.seconds:
        network += " (the kvstore's 2 servers and 2 workers all ran on one machine)"
    if request.device != "cpu":
        return [*untimed, "operators on the CPU", network]
    return [*untimed, f"the GPU ({ON_GPU} times it)" if gpu.usable(facts) else "GPUs", network]


def explain(
    request: Request,
    lab: Lab,
    target: MxnetSide,
    reference: Reference,
    case: Case,
    left_out: Sequence[str] = (),
) -> Diagnosis:
    """From the timings in `case`, through the experiments, to the ranked findings."""
    conclusions = _conclude(request, lab, target, reference.live, case)
    return _document(case, reference, conclusions, left_out)


def _that_ran(case: Case) -> list[str]:
    timed = {name: result.target_samples for name, result in case.results.items()}
    broken = WORKLOAD in timed and timed[WORKLOAD].failure
    return [name for name in timed if timed[name].seconds and not (broken and name == WORKLOAD)]


def _investigation(
    request: Request,
    lab: Lab,
    first: MxnetSide,
    second: MxnetSide | None,
    case: Case,
    gaps: dict[str, float],
) -> Investigation:
    names, workload = _that_ran(case), None
    if WORKLOAD in names:
        pace = profiling.typical_seconds(case.results[WORKLOAD])
        workload = TimedWorkload(lab.workload_runs, first, pace, lab.workload_runs.own_variables)
    return Investigation(
        lab, first, second, names, request.keep_env, case.mix, workload, Gaps(gaps)
    )


def _conclude(
    request: Request, lab: Lab, target: MxnetSide, reference: MxnetSide | None, case: Case
) -> _Conclusions:
    runs = _that_ran(case)
    behind, ahead = grading.gaps_of(case.results, "slower"), grading.gaps_of(case.results, "faster")
    if not request.experiments or not runs:
        findings = [
            *grading.grade(case, (), behind, searched=False),
            *target_faster.findings(case, (), ahead),
        ]
        return _Conclusions(findings, not_tested=["experiments (--no-experiments)"] if runs else [])

    investigation = _investigation(request, lab, target, reference, case, behind)
    tested = search.explain_gap(investigation)
    gaps, notes = investigation.gaps, investigation.notes
    left = gaps.certain()
    operator = lone_operator.find(investigation, left[WORKLOAD]) if WORKLOAD in left else None
    tested += search.seek_gains(investigation)
    findings = list(grading.grade(case, tested, left))
    findings = list(operator.narrowing(findings, case)) if operator else findings
    if reference and ahead:
        swapped = _investigation(request, lab, reference, target, case, ahead)
        reasons = search.explain_gap(swapped)
        findings += target_faster.findings(case, reasons, swapped.gaps.open, swapped.gaps.unsure)
    not_tested = [*notes.not_tested, *grading.unsettled(tested)]
    if unsure := gaps.unsure & set(gaps.open):
        noisy = wording.kernel_listing(sorted(unsure), 3)
        not_tested.append(f"whether a gap remains on {noisy} (inconclusive)")
    elif 0 < (explained := sum(finding.share or 0 for finding in findings)) < WHOLE_GAP:
        not_tested.append(
            f"the other {1 - explained:.0%} of the gap (too small to tell from noise)"
        )
    return _Conclusions(findings, [*grading.ruled_out(tested), *notes.ruled_out], not_tested)


def _document(
    case: Case, reference: Reference, conclusions: _Conclusions, not_measured: Sequence[str]
) -> Diagnosis:
    return Diagnosis(
        format_version=1,
        buildcheck_version=__version__,
        verdict=verdict.decide(case.results, conclusions.findings),
        target=case.target,
        reference=case.reference,
        match=reference.match,
        kernels=tuple(case.results.values()),
        findings=grading.rank(conclusions.findings, case.results.get(WORKLOAD)),
        ruled_out=tuple(conclusions.ruled_out),
        not_measured=(*not_measured, *conclusions.not_tested),
    )
