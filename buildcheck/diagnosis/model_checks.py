"""What a model adds to a diagnosis: its outputs on both builds, and its speed when served."""

from collections.abc import Iterator, Sequence
from dataclasses import replace as changed

from msgspec.structs import replace

from buildcheck import wording
from buildcheck.causes.settings.threads import FAMILY as THREADS
from buildcheck.diagnosis import outputs, serving
from buildcheck.diagnosis.experiments.grading import rank
from buildcheck.errors import TargetError
from buildcheck.model.kernels import WORKLOAD
from buildcheck.model.results import Diagnosis, Finding, KernelResult
from buildcheck.targets import shell
from buildcheck.targets.launch import WorkerFailed
from buildcheck.targets.observe import MxnetSide
from buildcheck.targets.request import Request
from buildcheck.targets.workloads.model import Model
from buildcheck.timing.lab import Lab
from buildcheck.timing.workloads import pool
from buildcheck.timing.workloads.process import Refused

THREAD_CODES = (*(each.code for each in THREADS.explanations), "blas-threads")
THREAD_COUNTS = {"OMP_NUM_THREADS", *serving.BLAS_THREADS}
MEMORY_TO_USE = 0.8


def _timed(document: Diagnosis) -> KernelResult | None:
    return next((result for result in document.kernels if result.name == WORKLOAD), None)


def _refuse_bad_model(lab: Lab, sides: Sequence[MxnetSide]) -> None:
    """A model that no side takes is bad input. One that only the reference takes is a finding."""
    failures = [lab.workload_runs.known_failure(side) for side in sides]
    reasons = [failed.reason for failed in failures if isinstance(failed, Refused)]
    if len(reasons) == len(sides):
        raise TargetError(reasons[0])


def _with_outputs(
    model: Model, target: MxnetSide, reference: MxnetSide | None, it: Diagnosis
) -> Diagnosis:
    found = outputs.compare(model, target, reference)
    if found.status != "differ":
        return replace(it, outputs=found)
    findings = (outputs.finding(found), *it.findings)
    return replace(it, outputs=found, findings=findings, verdict="broken")


def for_workers(findings: Sequence[Finding], threads: int) -> Iterator[Finding]:
    """Thread advice that was found with one process does not hold for several."""
    for finding in findings:
        if finding.code not in THREAD_CODES and not THREAD_COUNTS & set(finding.settings):
            yield finding
        elif finding.share:  # it still explains the gap that was timed
            advice = f"this holds for one process; run each worker with OMP_NUM_THREADS={threads}"
            others = {k: v for k, v in finding.settings.items() if k not in THREAD_COUNTS}
            yield replace(finding, fix=(advice,), settings=others)


def _lack_of_memory(model: Model, target: MxnetSide, workers: int) -> str | None:
    host = target.machine.host
    room = min(filter(None, [host.memory_available_bytes, host.memory_limit_bytes]), default=None)
    one = pool.serve(model, target.launch, 1, 0).memory_bytes
    if room and one and one * workers > MEMORY_TO_USE * room:
        return f"each takes up to {one >> 20} MiB, and {room >> 20} MiB are free"
    return None


def _with_serving(
    request: Request, lab: Lab, target: MxnetSide, reference: MxnetSide | None, document: Diagnosis
) -> Diagnosis:
    model = request.workload
    assert isinstance(model, Model) and model.workers
    workers = model.workers

    def serve(setting: serving.Setting) -> pool.Run:
        threads = wording.count(setting.threads or 1, "thread")
        lab.progress(f"Serving: {wording.count(workers, 'worker')} with {threads} each")
        return pool.serve(
            model, setting.side.changed(setting.changes).launch, workers, model.seconds
        )

    again = shell.repeating("diagnose", changed(request, experiments=False))
    sweep = serving.Sweep(
        target, reference, workers, model.batch_size, request.keep_env, again, serve
    )
    try:
        if not (obstacle := _lack_of_memory(model, target, workers)):
            served, finding = serving.measure(sweep)
            findings = [
                *for_workers(document.findings, served.threads or 1),
                *filter(None, [finding]),
            ]
            ruled_out = tuple(f for f in document.ruled_out if f.code not in THREAD_CODES)
            ranked = rank(findings, _timed(document))
            return replace(document, serving=served, findings=ranked, ruled_out=ruled_out)
    except WorkerFailed as failed:
        obstacle = failed.failure.message
    return replace(
        document,
        findings=tuple(for_workers(document.findings, sweep.share)),
        not_measured=(*document.not_measured, f"{wording.count(workers, 'worker')} ({obstacle})"),
    )


def add(
    request: Request, lab: Lab, target: MxnetSide, reference: MxnetSide | None, document: Diagnosis
) -> Diagnosis:
    model = request.workload
    timed = _timed(document)
    if not isinstance(model, Model) or not timed:
        return document
    if not timed.target_samples.seconds:
        _refuse_bad_model(lab, [target, reference] if reference else [target])
        return document
    lab.progress("Comparing the model's outputs")
    document = _with_outputs(model, target, reference, document)
    if not model.workers:
        return document
    reference = reference if timed.reference_samples.seconds else None
    return _with_serving(request, lab, target, reference, document)
