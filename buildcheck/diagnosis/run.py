"""Runs a diagnosis from start to end: targets, facts, timing, experiments, findings."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence

from msgspec.structs import replace

from buildcheck import wording
from buildcheck.causes.base import Case
from buildcheck.causes.build import gpu
from buildcheck.diagnosis import conclusions, model_checks
from buildcheck.diagnosis.conclusions import Conclusions, from_facts
from buildcheck.diagnosis.examination import Examined, Reference, case_of, examining
from buildcheck.diagnosis.experiments import grading, throughput
from buildcheck.model import kernels
from buildcheck.model.facts import Host
from buildcheck.model.kernels import WORKLOAD
from buildcheck.model.process import HoldingProcess
from buildcheck.model.results import Diagnosis, KernelResult, ThroughputRow, WarmUp
from buildcheck.progress import Progress, silent
from buildcheck.targets import shell
from buildcheck.targets.observe import Side
from buildcheck.targets.request import NOT_BESIDE_A_SERVER, Request, timed_kernels
from buildcheck.timing.bench.statistics import MAX_PAIRS, MAX_PAIRS_FOR_BUDGET, MAX_PAIRS_FOR_LIMIT
from buildcheck.timing.lab import Lab
from buildcheck.timing.workloads import profiling
from buildcheck.timing.workloads.operator_mix import OperatorMix

ON_GPU = "`buildcheck diagnose --device gpu`"


def inspect(request: Request, progress: Progress = silent) -> Diagnosis:
    """Collect the facts, and the differences from the reference. Nothing is timed."""
    with examining(request, progress) as examiner:
        target = examiner.target()
        reference = examiner.reference(target, timing=False)
    untimed = "`buildcheck diagnose` times it" if target.running else _why_not_running(target)
    case = case_of(target, reference)
    if target.running and gpu.usable(case):
        untimed += f", and {ON_GPU} on the GPU"
    document = from_facts(case, reference, untimed)
    return replace(document, command=shell.repeating("inspect", request))


def diagnose(request: Request, progress: Progress = silent) -> Diagnosis:
    """Compare the builds, time them, prove causes and give fixes. Return a saved result as is."""
    names = timed_kernels(request)
    with examining(request, progress) as examiner:
        target = examiner.target()
        if target.saved and not (request.against or request.gpu_arch or request.workload):
            return target.saved
        reference = examiner.reference(target, timing=True)
        facts = case_of(target, reference)
        if why := obstacle(request, target, facts):
            document = from_facts(facts, reference, why)
        else:
            document = measure(request, examiner.lab, target, reference, names)
    return replace(document, command=shell.repeating("diagnose", request))


def _why_not_running(target: Examined) -> str:
    return "it does not run" if target.live else "only a live build can be timed"


def obstacle(request: Request, target: Examined, facts: Case) -> str | None:
    """Say why the target cannot be timed, if it cannot."""
    if not target.running:
        return _why_not_running(target)
    return gpu.obstacle(facts) if request.device != "cpu" else None


def measure(
    request: Request,
    lab: Lab,
    examined: Examined,
    reference: Reference,
    names: Sequence[str],
    limit: float | None = None,
) -> Diagnosis:
    """Time a target that has no `obstacle`, and explain the times.

    With a `limit`, time until each kernel is known to be above or below that ratio, and run no
    experiment. The caller then says what was not measured.
    """
    target = examined.running
    assert target
    facts = dataclasses.replace(case_of(examined, reference), on_gpu=target.launch.on_gpu)
    sides = [target, reference.live] if reference.live else [target]
    warm_up = _warm_up(lab, target, reference.live) if facts.on_gpu else ()
    meter = lab.meter(target)
    max_pairs = MAX_PAIRS_FOR_BUDGET if lab.budget.seconds else MAX_PAIRS
    if limit:
        max_pairs = MAX_PAIRS_FOR_LIMIT
    results = lab.compare(sides, names, "Timing", limit=limit, max_pairs=max_pairs)
    messages = lab.workload_runs.warnings_of(target)
    case = dataclasses.replace(facts, results=results, messages=messages, margin=lab.margin)
    speed: tuple[ThroughputRow, ...] = ()
    if limit:
        learned = Conclusions(grading.conclude(case))
    else:
        left_out = _left_out(request, reference, facts, results, target.machine.host)
        case = _with_profile(lab, sides, case, left_out)
        learned = conclusions.explain(request, lab, target, reference.live, case, left_out)
        wanted = request.experiments and not request.workload and not case.on_gpu
        if wanted and conclusions.kernels_that_ran(case) and not lab.spent:
            speed = throughput.measure(lab, target, request.keep_env)
    # Serving a model is outside the budget, and its runs are not those that were timed.
    workload, noise, spent = lab.workload_runs.describe(sides), meter.describe(), lab.spent
    learned = model_checks.add(request, lab, target, reference.live, case, learned)
    return replace(
        conclusions.document(case, reference, learned),
        operators=case.mix.table,
        throughput=speed,
        warm_up=() if limit else warm_up,
        workload=workload,
        noise=noise,
        device=request.device,
        budget=lab.budget.seconds,
        budget_spent=spent,
        failed_runs=tuple(dict.fromkeys(lab.workload_runs.failures)),
    )


def _warm_up(lab: Lab, target: Side, reference: Side | None) -> tuple[WarmUp, ...]:
    """Time each side's first use of the GPU, which may compile every kernel into a cache."""
    first = [lab.warm_up(target, "target")]
    if reference:
        first.append(lab.warm_up(reference, "reference"))
    return tuple(filter(None, first))


def _with_profile(lab: Lab, sides: Sequence[Side], case: Case, left_out: list[str]) -> Case:
    """Add a workload's operator table to the case, or to `left_out` why there is none."""
    if WORKLOAD not in case.results:
        return case
    timed = _on_the_target_at_least(lab, sides[0], case.results[WORKLOAD])
    mix = _profile(lab, sides, timed, left_out)
    return dataclasses.replace(case, results={**case.results, WORKLOAD: timed}, mix=mix)


def _on_the_target_at_least(lab: Lab, target: Side, timed: KernelResult) -> KernelResult:
    """Time the target alone if the reference fails, since a workload's own causes need no other."""
    if timed.target_samples.failure or not timed.reference_samples.failure:
        return timed
    alone = lab.compare([target], [WORKLOAD], "Timing")[WORKLOAD]
    return replace(timed, target_samples=alone.target_samples)


def _profile(
    lab: Lab, sides: Sequence[Side], timed: KernelResult, left_out: list[str]
) -> OperatorMix:
    if timed.target_samples.failure or not timed.target_samples.seconds:
        return OperatorMix()
    if (schedule := lab.workload_runs.schedule) and not schedule.whole:
        left_out.append("whatever the workload does after its first seconds")
    pace = profiling.typical_seconds(timed)
    paces = [pace, pace / timed.ratio] if timed.ratio and not sides[-1].launch.other else [pace]
    table = profiling.operators(lab.workload_runs, sides[: len(paces)], paces)
    if isinstance(table, str):
        left_out.append(f"the time of each operator ({table})")
        return OperatorMix()
    return OperatorMix(table, any(seen.may_decode_images for seen in lab.workload_runs.first_runs))


def _of_the_replica(process: HoldingProcess, host: Host) -> Iterator[str]:
    if process.pid and process.cpu_quota != host.cpu_quota:
        yield "what its CPU quota costs (the replica ran with this shell's)"
    if process.other_workers:
        pids = wording.listing(map(str, process.other_workers), 3)
        yield f"process {pids} (another library or other variables; name it with pid:)"
    if process.variables_at_start:
        yield "variables that the process set after it started (the system does not show them)"


def _left_out(
    request: Request,
    reference: Reference,
    facts: Case,
    results: Mapping[str, KernelResult],
    host: Host,
) -> list[str]:
    untimed = [f"anything against {reference.why_not_timed}"] if reference.why_not_timed else []
    if request.kernels:
        untimed.append("the kernels that --kernels leaves out")
    if process := facts.target.process:
        untimed += _of_the_replica(process, host)
    if request.workload:
        return untimed
    if process and not request.kernels and NOT_BESIDE_A_SERVER not in results:
        untimed.append(f"the {kernels.title(NOT_BESIDE_A_SERVER)} (--thorough times it)")
    network = "the network"
    if "kvstore" in results and results["kvstore"].target_samples.seconds:
        network += " (the kvstore's 2 servers and 2 workers all ran on one machine)"
    if request.device != "cpu":
        return [*untimed, "operators on the CPU", network]
    return [*untimed, f"the GPU ({ON_GPU} times it)" if gpu.usable(facts) else "GPUs", network]
