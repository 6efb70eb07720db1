"""--max-slowdown: time the target against its reference until the limit is settled."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from buildcheck import __version__, wording
from buildcheck.causes.base import Case
from buildcheck.causes.build import gpu
from buildcheck.diagnosis import model_checks, verdict
from buildcheck.diagnosis.examination import Reference, examining
from buildcheck.diagnosis.experiments import grading
from buildcheck.gate.points import Point
from buildcheck.model import kernels
from buildcheck.model.results import Diagnosis, KernelResult
from buildcheck.privacy import secrets
from buildcheck.progress import Progress
from buildcheck.targets.request import Request, timed_kernels
from buildcheck.timing.bench import paired
from buildcheck.timing.bench.statistics import MAX_PAIRS_FOR_LIMIT


def measure(request: Request, limit: float, progress: Progress) -> Diagnosis:
    """With no timings, the first entry of `not_measured` says why."""
    names: Sequence[str] = timed_kernels(request)
    names = names if request.kernels else kernels.deciding(names)
    on_gpu = request.device != "cpu"
    with examining(request, progress) as examiner:
        target, lab = examiner.target(), examiner.lab
        reference = examiner.reference(target, timing=True)
        facts = Case(target.snapshot, reference.snapshot, on_gpu=on_gpu)
        if not target.running:
            why = "it does not run" if target.live else "only a live build can be timed"
            document = _document(request, facts, reference, f"speed ({why})")
        elif on_gpu and not gpu.usable(facts):
            untimed = "speed (this build cannot run on the GPU)"
            document = _document(request, facts, reference, untimed)
        elif not reference.live:
            untimed = f"speed against {reference.why_not_timed}"
            document = _document(request, facts, reference, untimed)
        else:
            meter, sides = lab.meter(target.running), [target.running, reference.live]
            if on_gpu:  # the first use may compile every kernel, which fills the driver's cache
                lab.warm_up(target.running, "target")
                lab.warm_up(reference.live, "reference")
            results = lab.compare(
                sides, names, "Timing", limit=limit, max_pairs=MAX_PAIRS_FOR_LIMIT
            )
            case = Case(facts.target, facts.reference, results, on_gpu)
            document = replace(
                _document(request, case, reference, "the other kernels"),
                noise=meter.describe(),
                workload=lab.workload_runs.describe(sides),
            )
            document = model_checks.add(request, lab, target.running, reference.live, document)
    return secrets.scrubbed(document, examiner.environs)


def _document(request: Request, case: Case, reference: Reference, untimed: str) -> Diagnosis:
    gaps = grading.gaps_of(case.results, "slower")
    findings = grading.rank(list(grading.grade(case, (), gaps, searched=False)))
    return Diagnosis(
        format_version=1,
        buildcheck_version=__version__,
        verdict=verdict.decide(case.results, findings),
        target=case.target,
        reference=case.reference,
        match=reference.match,
        kernels=tuple(case.results.values()),
        findings=findings,
        not_measured=(untimed, "operators on the CPU" if case.on_gpu else "GPUs", "the network"),
        device=request.device,
    )


def _takes(timed: KernelResult) -> str:
    span = f"{timed.low:.2f}-{timed.high:.2f}"
    return f"{kernels.title(timed.name)} takes {timed.ratio:.2f}x as long ({span})"


def _untimed(result: Diagnosis, timed: KernelResult, named: bool) -> Point:
    reason = (timed.reason or "").partition("\n")[0]
    text = f"{kernels.title(timed.name)} was not timed ({reason})"
    if timed.target_samples.failure:
        return Point("fail", text)
    builds = filter(None, [result.target, result.reference])
    needs_opencv = timed.family == "image" and any(b.state("opencv") == "off" for b in builds)
    # A build without OpenCV has no input pipeline of its own to be slow.
    if needs_opencv and timed.status == "skipped" and not named:
        return Point("note", text)
    if timed.name == kernels.WORKLOAD:
        return Point("undecided", text, fix=("name a reference that runs it, with --against",))
    return Point("undecided", text, fix=("choose kernels that both sides run, with --kernels",))


def judge(result: Diagnosis, limit: float, named: bool, diagnose: str) -> Iterator[Point]:
    """`named` kernels all count. `diagnose` is the command that would find a slowdown's cause."""
    if not result.kernels:
        yield Point("undecided", f"Not measured: {result.not_measured[0]}")
        return
    results = {timed.name: timed for timed in result.kernels}
    judged = [results[name] for name in (results if named else kernels.deciding(results))]
    standings = paired.standings(result.kernels, limit, MAX_PAIRS_FOR_LIMIT)
    yield from (_untimed(result, timed, named) for timed in judged if not timed.ratio)
    worst_first = sorted((t for t in judged if t.ratio), key=lambda timed: -(timed.ratio or 0))
    above = [timed for timed in worst_first if standings[timed.name] == "above"]
    unsettled = [timed for timed in worst_first if standings[timed.name] == "open"]
    if above:
        fix = (f"find the cause: {diagnose}",)
        yield from (Point("fail", f"{_takes(t)}, over {limit:g}x", fix=fix) for t in above)
    elif unsettled:
        if result.noise:
            yield Point("note", f"Meanwhile {result.noise}")
        fix = ("run it again on an idle machine; a ratio close to the limit may never settle",)
        for timed in unsettled:
            yield Point("undecided", f"{_takes(timed)}: not told apart from {limit:g}x", fix=fix)
    elif [timed.name for timed in worst_first] == [kernels.WORKLOAD]:
        yield Point("pass", f"Within {limit:g}x: {_takes(worst_first[0])}")
    elif worst_first:
        count = wording.count(len(worst_first), "kernel")
        yield Point("pass", f"Within {limit:g}x on {count}; at worst {_takes(worst_first[0])}")
    elif kernels.WORKLOAD not in results:
        yield Point("undecided", "No kernel was timed on both sides")
