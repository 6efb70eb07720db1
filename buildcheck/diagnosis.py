"""The pipeline: targets, facts, timing, experiments, findings."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from buildcheck import __version__, verdict, wording
from buildcheck.causes.base import Case
from buildcheck.errors import TargetError
from buildcheck.facts.collect import Side
from buildcheck.lab import Lab
from buildcheck.model.facts import Snapshot
from buildcheck.model.results import Diagnosis, Finding, KernelResult, Match
from buildcheck.progress import Progress, silent
from buildcheck.proof import grading, inquiry, leads, throughput
from buildcheck.proof.scene import Scene
from buildcheck.references import catalogue
from buildcheck.references.cache import Cache, default_root
from buildcheck.references.store import NotCached, Store
from buildcheck.request import Request, Sides, chosen_kernels, parse_sides
from buildcheck.targets import spec
from buildcheck.targets.machine import Machine
from buildcheck.targets.resolve import Resolver

WHOLE_GAP = 0.95


@dataclass(frozen=True)
class _Reference:
    """What the target is compared with. Only a live one can be timed."""

    snapshot: Snapshot | None = None
    live: Side | None = None
    match: Match | None = None
    why_not_timed: str | None = None


@dataclass(frozen=True)
class _Conclusions:
    findings: Sequence[Finding]
    ruled_out: Sequence[Finding] = ()
    not_tested: Sequence[str] = ()


def inspect(request: Request, progress: Progress = silent) -> Diagnosis:
    """Facts, and differences from the reference. Nothing is timed."""
    sides = parse_sides(request)
    with Machine.local(request.timeout) as machine:
        lab = Lab(Store(Cache(default_root()), request.offline, progress), progress)
        target, reference = _examine(request, sides, machine, lab, timing=False)
    case = Case(target.snapshot, reference.snapshot)
    conclusions = _Conclusions(list(grading.grade(case, (), {})))
    return _document(case, reference, conclusions, ["speed (`buildcheck diagnose` times it)"])


def diagnose(request: Request, progress: Progress = silent) -> Diagnosis:
    """Compare, measure, prove and prescribe."""
    sides, names = parse_sides(request), chosen_kernels(request)
    with Machine.local(request.timeout) as machine:
        lab = Lab(Store(Cache(default_root()), request.offline, progress), progress)
        target, reference = _examine(request, sides, machine, lab, timing=True)
        meter = lab.meter(target)
        results: Mapping[str, KernelResult] = {}
        if not target.snapshot.failure:
            results = lab.compare([target, *filter(None, [reference.live])], names, "Timing")
        case = Case(target.snapshot, reference.snapshot, results)
        runs = [name for name, result in results.items() if result.target_samples.seconds]
        conclusions = _conclude(request, lab, target, reference.live, case, runs)
        speed = (
            throughput.measure(lab, target, request.keep_env)
            if runs and request.experiments
            else ()
        )
        noise = meter.describe() if results else None
    untimed = [f"anything against {reference.why_not_timed}"] if reference.why_not_timed else []
    untimed += ["the kernels that --kernels leaves out"] * bool(request.kernels)
    document = _document(case, reference, conclusions, [*untimed, "GPUs", "the network"])
    return replace(document, throughput=speed, noise=noise)


def _examine(
    request: Request, sides: Sides, machine: Machine, lab: Lab, timing: bool
) -> tuple[Side, _Reference]:
    resolver = Resolver(machine, lab.store)
    launch = resolver.launch(sides.target, sides.python, request.env)
    lab.progress("Examining the target")
    target = lab.observe(launch)

    against, match = sides.against, None
    if against is None:
        match = catalogue.match(target.snapshot)
        if match.wheel is None:
            return target, _Reference(match=match, why_not_timed="an official wheel: none matches")
        against = spec.parse_requirement(match.wheel)
    stored = catalogue.find(str(against)) if isinstance(against, spec.PipWheel) else None
    if stored and not timing and request.against_env:
        raise TargetError(
            "inspect reads the wheel's stored configuration, which --against-env cannot change; "
            "use diagnose, or leave the option out"
        )
    if stored and (target.snapshot.failure or not timing):
        return target, _Reference(stored.build, None, match, "the wheel: the target does not run")
    try:
        launch = resolver.launch(against, sides.against_python, request.against_env)
    except NotCached:
        if stored is None:
            raise
        why = "the wheel: --offline was given, and the cache lacks it or what it needs"
        return target, _Reference(stored.build, None, match, why)
    lab.progress("Examining the reference")
    other = lab.observe(launch)
    if other.snapshot.failure:
        return target, _Reference(other.snapshot, None, match, "the reference: it does not start")
    return target, _Reference(other.snapshot, other, match)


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
    case: Case, reference: _Reference, conclusions: _Conclusions, not_measured: Sequence[str]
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
