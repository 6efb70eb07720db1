"""Starts one MXNet, gathers everything that it and its files tell, and makes a `Snapshot`."""

import contextlib
from dataclasses import dataclass, field
from dataclasses import replace as replace_fields
from os.path import dirname
from typing import Any

from msgspec.structs import replace

from buildcheck.facts import blas, build_files, features, installation, mkldnn_log
from buildcheck.facts.binary import NEEDLES, Binary, Marker, read_binary
from buildcheck.model import variables
from buildcheck.model.facts import FEATURE_TITLES, Failure, Feature, OpenMP, Snapshot
from buildcheck.references import catalogue
from buildcheck.targets.launch import Launch, Worker, WorkerFailed
from buildcheck.targets.machine import Machine

TALKATIVE = {**mkldnn_log.SWITCHES, "OPENBLAS_VERBOSE": "2"}
GEMM_SECONDS = 0.04


@dataclass(frozen=True)
class Side:
    """One MXNet: how to start it, and what it turned out to be."""

    launch: Launch
    snapshot: Snapshot
    environ: dict[str, str] = field(default_factory=dict)  # as its process saw it; never recorded

    @property
    def threads(self) -> int:
        return max(self.snapshot.openmp.threads or 1, self.snapshot.blas.threads or 1)


@dataclass
class _Answers:
    """What a process said before it finished or failed."""

    failure: Failure | None = None
    python_version: str | None = None
    numpy_version: str | None = None
    package_file: str | None = None
    loaded: dict[str, Any] = field(default_factory=dict)
    import_log: str = ""
    process: dict[str, Any] | None = None
    unpacked_strings: dict[str, list[str]] | None = None
    mkldnn: mkldnn_log.Log | None = None
    gemm_threads: int | None = None


def _trivial_operator(worker: Worker) -> Failure | None:
    try:
        worker.call("exercise", name="dispatch", scratch=worker.launch.machine.scratch, seconds=0)
    except WorkerFailed as failed:
        return Failure("no-operator", failed.failure.message)
    return None


def _question(launch: Launch) -> _Answers:
    answers = _Answers()
    machine = launch.machine
    with Worker(launch.changed(TALKATIVE)) as worker:
        try:
            answers.python_version = worker.call("interpreter", modules=[])["version"]
            worker.load()
            answers.import_log = worker.log
            answers.process = worker.call("process")
            binary = read_binary(machine, worker.loaded["library"])
            if binary.library and not binary.legible:
                length = binary.library.image_size
                answers.unpacked_strings = worker.call(
                    "scan_memory", length=length, needles=NEEDLES
                )
        except WorkerFailed as failed:
            answers.failure = failed.failure
        else:
            answers.failure = _trivial_operator(worker)
        if answers.failure is None:
            # A kernel that fails here fails again when it is timed, and is reported then.
            with contextlib.suppress(WorkerFailed):
                worker.call("exercise", name="conv-1x1", scratch=machine.scratch, seconds=0)
                answers.mkldnn = mkldnn_log.parse(worker.log)
                spent = worker.call(
                    "exercise", name="gemm-large", scratch=machine.scratch, seconds=GEMM_SECONDS
                )
                answers.gemm_threads = blas.working_threads(spent)
        answers.numpy_version, answers.package_file = worker.numpy_version, worker.package_file
        answers.loaded = worker.loaded
    return answers


def _holder(
    machine: Machine, mxnet: Binary, paths: list[str | None], *markers: Marker
) -> Binary | None:
    """The first of libmxnet and these libraries to hold one of the markers."""
    if any(mxnet.holds(marker) for marker in markers):
        return mxnet
    others = (read_binary(machine, path) for path in paths if path)
    return next((b for b in others if any(b.holds(marker) for marker in markers)), None)


def _openmp(process: dict[str, Any], enabled: bool) -> OpenMP:
    threads, environ = process["openmp_threads"] if enabled else 1, process["environ"]
    # Limits that omp_get_max_threads does not show. OMP_NUM_THREADS overrides MXNet's own.
    limits = ["OMP_THREAD_LIMIT"] + ["MXNET_OMP_MAX_THREADS"] * ("OMP_NUM_THREADS" not in environ)
    for limit in (environ.get(name, "").strip() for name in limits):
        if threads and limit.isdecimal() and int(limit):
            threads = min(threads, int(limit))
    return OpenMP(tuple(process["openmp_runtimes"]), threads)


def _with_build(
    seen: Snapshot, machine: Machine, answers: _Answers, package: str, library: str
) -> Snapshot:
    mxnet = read_binary(machine, library)
    if answers.unpacked_strings:
        mxnet = replace_fields(mxnet, strings=answers.unpacked_strings)
    process = answers.process
    owners = process["owners"] if process else {}
    # OpenCV may hold a private codec, which no symbol shows.
    codecs = [owners.get("imdecode"), owners.get("jpeg")]
    known = features.Evidence(
        mxnet,
        catalogue.release(seen.version),
        process["flags"] if process else {},
        opencv=_holder(machine, mxnet, [owners.get("opencv")], Marker.OPENCV),
        codec=_holder(machine, mxnet, codecs, Marker.JPEG_TURBO, Marker.JPEG_PLAIN),
        binding=process["binding"] if process else None,
    )
    build = build_files.find(machine, library)
    installed = installation.describe(machine, package, library, build)
    decided = features.decide(known)
    if answers.mkldnn and decided["mkldnn"].state == "on":
        decided["mkldnn"] = replace(decided["mkldnn"], version=answers.mkldnn.version)
    if stored := catalogue.find(installed.official_wheel or ""):
        decided = _completed(decided, stored.build)
    decided, contradicted = build_files.reconcile(decided, build)
    return replace(
        seen,
        origin=installed.origin,
        official_wheel=installed.official_wheel,
        distribution=installed.distribution,
        commit=installed.commit,
        features=decided,
        flags=dict(known.flags),
        blas=replace(
            blas.identify(machine, mxnet, process, answers.import_log), threads=answers.gemm_threads
        ),
        openmp=_openmp(process, decided["openmp"].state != "off") if process else OpenMP(),
        mkldnn_active=answers.mkldnn.costliest is not None if answers.mkldnn else None,
        mkldnn_isa=answers.mkldnn.isa if answers.mkldnn else None,
        opencv_options=features.opencv_options(known.opencv),
        compiler=mxnet.compiler,
        architecture=mxnet.library.architecture if mxnet.library else None,
        build_system=build.system,
        build_file=build.path,
        build_options=build.options,
        contradicted_options=contradicted,
        library=library,
    )


def _completed(decided: dict[str, Feature], official: Snapshot) -> dict[str, Feature]:
    """An official library that cannot be run here is still the one that was captured."""
    return decided | {
        name: replace(feature, evidence=f"as captured from this very library: {feature.evidence}")
        for name, feature in official.features.items()
        if decided[name].state == "unknown" and feature.state != "unknown" and name != "cython"
    }


def observe(launch: Launch) -> Side:
    machine = launch.machine
    answers, unbridged_failure = _question(launch), None
    if answers.failure and answers.failure.kind in ("error", "no-operator") and not launch.bridged:
        bridged = _question(replace_fields(launch, bridged=True))
        if bridged.failure is None:
            answers, unbridged_failure = bridged, answers.failure
            launch = replace_fields(launch, bridged=True)
    package = answers.loaded.get("package") or dirname(answers.package_file or "") or None
    seen = Snapshot(
        spec=launch.spec,
        version=answers.loaded.get("version")
        or (
            installation.version_on_disk(machine, package)
            if package and not launch.borrows_package
            else None
        ),
        features=dict.fromkeys(FEATURE_TITLES, Feature("unknown", "no library was found")),
        package=package,
        python=launch.python,
        python_version=answers.python_version,
        numpy_version=answers.numpy_version,
        bridged=tuple(answers.loaded.get("bridged", ())),
        variables=variables.recorded(launch.environ),
        changed_variables=variables.described(launch.changes),
        host=machine.host,
        failure=answers.failure,
        unbridged_failure=unbridged_failure,
    )
    library = launch.library or answers.loaded.get("library")
    if package and not library:
        library = installation.library_on_disk(machine, package, launch.environ)
    if package and library:
        seen = _with_build(seen, machine, answers, package, library)
    environ = answers.process["environ"] if answers.process else {}
    return Side(replace_fields(launch, expected_library=seen.library), seen, environ)
