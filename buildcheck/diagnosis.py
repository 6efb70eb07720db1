"""The pipeline: targets, facts, timing, experiments, findings."""

from collections.abc import Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from buildcheck import __version__, shell, verdict, wording
from buildcheck.causes import gpu
from buildcheck.causes.base import Case
from buildcheck.examination import Reference, examining
from buildcheck.facts.collect import Side
from buildcheck.lab import Lab
from buildcheck.model.results import Diagnosis, Finding
from buildcheck.privacy import secrets
from buildcheck.progress import Progress, silent
from buildcheck.proof import grading, inquiry, leads, throughput
from buildcheck.proof.scene import Scene
from buildcheck.request import Request, chosen_kernels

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
    untimed = "`buildcheck diagnose` times it" if target.live else "only a live build can be timed"
    case = Case(target.snapshot, reference.snapshot)
    if target.running and gpu.usable(case):
        untimed += f", and {ON_GPU} on the GPU"
    document = _from_facts(case, reference, untimed)
    command = shell.repeating("inspect", request)
    return secrets.scrubbed(replace(document, command=command), examiner.environs)


def diagnose(request: Request, progress: Progress = silent) -> Diagnosis:
    """Compare, measure, prove and prescribe. A saved result is given back as it is."""
    names = chosen_kernels(request)
    with examining(request, progress) as examiner:
        target = examiner.target()
        if target.saved and request.against is None and request.gpu_arch is None:
            return target.saved
        reference = examiner.reference(target, timing=True)
        case = Case(target.snapshot, reference.snapshot)
        if target.running:
            document = _measure(request, examiner.lab, target.running, reference, case, names)
        else:
            why = "it does not run" if target.live else "only a live build can be timed"
            document = _from_facts(case, reference, why)
    command = shell.repeating("diagnose", request)
    return secrets.scrubbed(replace(document, command=command), examiner.environs)


def _from_facts(case: Case, reference: Reference, why_not_timed: str) -> Diagnosis:
    conclusions = _Conclusions(list(grading.grade(case, (), {})))
    return _document(case, reference, conclusions, [f"speed ({why_not_timed})"])


def _measure(
    request: Request,
    lab: Lab,
    target: Side,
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
    results = lab.compare([target, *filter(None, [reference.live])], names, "Timing")
    case = Case(facts.target, facts.reference, results, on_gpu)
    runs = [name for name, result in results.items() if result.target_samples.seconds]
    conclusions = _conclude(request, lab, target, reference.live, case, runs)
    wanted = runs and request.experiments and not on_gpu
    speed = throughput.measure(lab, target, request.keep_env) if wanted else ()
    document = _document(case, reference, conclusions, _left_out(request, reference, facts))
    return replace(
        document,
        throughput=speed,
        noise=meter.describe(),
        device=request.device,
        warm_up=tuple(filter(None, first)),
    )


def _left_out(request: Request, reference: Reference, facts: Case) -> list[str]:
    untimed = [f"anything against {reference.why_not_timed}"] if reference.why_not_timed else []
    untimed += ["the kernels that --kernels leaves out"] * bool(request.kernels)
    if request.device != "cpu":
        return [*untimed, "operators on the CPU", "the network"]
    return [
        *untimed,
        f"the GPU ({ON_GPU} times it)" if gpu.usable(facts) else "GPUs",
        "the network",
    ]


def _conclude(
    request: Request, lab: Lab, target: Side, reference: Side | None, case: Case, runs: list[str]
) -> _Conclusions:
    behind, ahead = grading.gaps_of(case.results, "slower"), grading.gaps_of(case.results, "faster")
    if not request.experiments or not runs:
        findings = [
            *grading.grade(case, (), behind, searched=False),
            *leads.findings(case, (), ahead),
        ]
        return _Conclusions(findings, not_tested=["experiments (--no-experiments)"] * bool(runs))

    scene = Scene(lab, target, reference, runs, request.keep_env, behind)
    tested = inquiry.explain_gap(scene)
    left = scene.certain_gaps()
    tested += inquiry.seek_gains(scene)
    findings = list(grading.grade(case, tested, left))
    if reference and ahead:
        mirror = Scene(lab, reference, target, runs, request.keep_env, ahead)
        reasons = inquiry.explain_gap(mirror)
        findings += leads.findings(case, reasons, mirror.gaps, mirror.unsure)
    not_tested = [*scene.not_tested, *grading.unsettled(tested)]
    if scene.unsure & set(scene.gaps):
        noisy = wording.kernel_listing(sorted(scene.unsure & set(scene.gaps)), 3)
        not_tested.append(f"whether a gap remains on {noisy} (inconclusive)")
    elif 0 < (explained := sum(finding.share or 0 for finding in findings)) < WHOLE_GAP:
        not_tested.append(
            f"the other {1 - explained:.0%} of the gap (too small to tell from noise)"
        )
    return _Conclusions(findings, [*grading.ruled_out(tested), *scene.acquitted], not_tested)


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
        findings=grading.rank(conclusions.findings),
        ruled_out=tuple(conclusions.ruled_out),
        not_measured=(*not_measured, *conclusions.not_tested),
    )
