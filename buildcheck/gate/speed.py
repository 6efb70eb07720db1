"""--max-slowdown: time the target against its reference until the limit is settled."""

from collections.abc import Iterator, Sequence

from buildcheck import __version__, verdict, wording
from buildcheck.bench import paired
from buildcheck.bench.statistics import MAX_PAIRS_FOR_LIMIT
from buildcheck.causes import gpu
from buildcheck.causes.base import Case
from buildcheck.examination import examining
from buildcheck.gate.points import Point
from buildcheck.model import kernels
from buildcheck.model.results import Diagnosis, KernelResult
from buildcheck.privacy import secrets
from buildcheck.progress import Progress
from buildcheck.proof import grading
from buildcheck.request import Request, chosen_kernels


def measure(request: Request, limit: float, progress: Progress) -> Diagnosis:
    """With no timings, the first entry of `not_measured` says why."""
    names: Sequence[str] = chosen_kernels(request)
    names = names if request.kernels else kernels.deciding(names)
    results, noise, on_gpu = {}, None, request.device != "cpu"
    with examining(request, progress) as examiner:
        target = examiner.target()
        reference = examiner.reference(target, timing=True)
        if not target.running:
            why = "it does not run" if target.live else "only a live build can be timed"
            untimed = f"speed ({why})"
        elif on_gpu and not gpu.usable(Case(target.snapshot, reference.snapshot)):
            untimed = "speed (this build cannot run on the GPU)"
        elif not reference.live:
            untimed = f"speed against {reference.why_not_timed}"
        else:
            meter, sides = examiner.lab.meter(target.running), [target.running, reference.live]
            if on_gpu:  # the first use may compile every kernel, which fills the driver's cache
                examiner.lab.warm_up(target.running, "target")
                examiner.lab.warm_up(reference.live, "reference")
            results = examiner.lab.compare(
                sides, names, "Timing", limit=limit, max_pairs=MAX_PAIRS_FOR_LIMIT
            )
            untimed, noise = "the other kernels", meter.describe()
    case = Case(target.snapshot, reference.snapshot, results, on_gpu)
    gaps = grading.gaps_of(results, "slower")
    findings = grading.rank(list(grading.grade(case, (), gaps, searched=False)))
    document = Diagnosis(
        format_version=1,
        buildcheck_version=__version__,
        verdict=verdict.decide(results, findings),
        target=case.target,
        reference=case.reference,
        match=reference.match,
        kernels=tuple(results.values()),
        findings=findings,
        noise=noise,
        not_measured=(untimed, "operators on the CPU" if on_gpu else "GPUs", "the network"),
        device=request.device,
    )
    return secrets.scrubbed(document, examiner.environs)


def _takes(timed: KernelResult) -> str:
    span = f"{timed.low:.2f}-{timed.high:.2f}"
    return f"{kernels.title(timed.name)} takes {timed.ratio:.2f}x as long ({span})"


def _untimed(result: Diagnosis, timed: KernelResult, named: bool) -> Point:
    text = f"{kernels.title(timed.name)} was not timed ({timed.reason})"
    if timed.target_samples.failure:
        return Point("fail", text)
    builds = filter(None, [result.target, result.reference])
    needs_opencv = timed.family == "image" and any(b.state("opencv") == "off" for b in builds)
    # A build without OpenCV has no input pipeline of its own to be slow.
    if needs_opencv and timed.status == "skipped" and not named:
        return Point("note", text)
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
    elif worst_first:
        count = wording.count(len(worst_first), "kernel")
        yield Point("pass", f"Within {limit:g}x on {count}; at worst {_takes(worst_first[0])}")
    else:
        yield Point("undecided", "No kernel was timed on both sides")
