"""--max-slowdown: time the target against its reference until the limit is settled."""

import dataclasses
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from buildcheck import wording
from buildcheck.diagnosis import run
from buildcheck.diagnosis.conclusions import without_experiments
from buildcheck.diagnosis.examination import case_of, examining
from buildcheck.errors import TargetError
from buildcheck.gate.points import Point
from buildcheck.model import kernels
from buildcheck.model.facts import Snapshot
from buildcheck.model.results import Diagnosis, KernelResult
from buildcheck.privacy import secrets
from buildcheck.progress import Progress
from buildcheck.targets.request import Request, timed_kernels
from buildcheck.timing.bench import paired
from buildcheck.timing.bench.statistics import MAX_PAIRS_FOR_LIMIT


def require_mxnet(build: Snapshot) -> None:
    if build.framework != "mxnet":
        raise TargetError(f"check judges an MXNet build, and this is {build.title}; use diagnose")


def measure(request: Request, limit: float, progress: Progress) -> tuple[Diagnosis, str | None]:
    """The result; and if nothing could be timed, what was not and why."""
    names: Sequence[str] = timed_kernels(request)
    names = names if request.kernels else kernels.deciding(names)
    with examining(request, progress) as examiner:
        target = examiner.target()
        require_mxnet(target.snapshot)
        reference = examiner.reference(target, timing=True)
        facts = dataclasses.replace(case_of(target, reference), on_gpu=request.device != "cpu")
        untimed = None
        if why := run.obstacle(request, target, facts):
            untimed = f"speed ({why})"
        elif not reference.live:
            untimed = f"speed against {reference.why_not_timed}"
        if untimed:
            document = without_experiments(facts, reference, [untimed])
        else:
            document = run.measure(request, examiner.lab, target, reference, names, limit)
    other_device = "operators on the CPU" if facts.on_gpu else "GPUs"
    left_out = (untimed or "the other kernels", other_device, "the network")
    result = replace(document, not_measured=left_out, device=request.device)
    if untimed:  # it may quote an error of the machine, whose variables only the examiner knows
        [untimed] = secrets.scrubbed(document, examiner.environs).not_measured
    return secrets.scrubbed(result, examiner.environs), untimed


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


def judge(
    result: Diagnosis, limit: float, named: bool, diagnose: str, untimed: str | None
) -> Iterator[Point]:
    """`named` kernels all count. `diagnose` is the command that would find a slowdown's cause."""
    if not result.kernels:
        yield Point("undecided", f"Not measured: {untimed or 'speed'}")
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
