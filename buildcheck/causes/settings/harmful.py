"""The settings that are harmful on their face, for a paste or a build that is not timed."""

import re
from collections.abc import Iterator, Mapping

from buildcheck import wording
from buildcheck.causes import fixes
from buildcheck.causes.base import Case, Suspect
from buildcheck.causes.build.images import DECODING
from buildcheck.causes.build.mkldnn import ACCELERATED
from buildcheck.causes.settings.thread_sweep import LIMITS
from buildcheck.causes.settings.threads import THREADED, set_threads
from buildcheck.model import cpus, kernels
from buildcheck.model.facts import Snapshot
from buildcheck.targets import shell

MKLDNN_SWITCHES = ("MXNET_MKLDNN_ENABLED", "MXNET_ONEDNN_ENABLED")
ISA_CAPS = ("DNNL_MAX_CPU_ISA", "ONEDNN_MAX_CPU_ISA")
# The flag of /proc/cpuinfo that each cap leaves unused.
BEYOND_CAP = {"SSE41": "avx", "AVX": "avx2", "AVX2": "avx512bw"}
# Aids to debugging: the harmful values, the feature that they need, and what they do.
DEBUGGING = {
    "MXNET_ENGINE_TYPE": ("NaiveEngine", None, "makes the program wait for every operator"),
    "CUDA_LAUNCH_BLOCKING": ("1", "cuda", "makes the CPU wait for every GPU kernel"),
    "MXNET_MKLDNN_DEBUG": ("1", "mkldnn", "runs MKLDNN's operators a second time, to check them"),
    "MALLOC_PERTURB_": (r"[1-9]\d*", None, "overwrites every block that is allocated or freed"),
}

# A variable, what it does, and the kernels that it slows.
Harm = tuple[str, str, tuple[str, ...]]


def _switches(target: Snapshot) -> Iterator[Harm]:
    if target.state("mkldnn") == "on" and target.mkldnn_active is False:
        for name in MKLDNN_SWITCHES:
            if target.variables.get(name) not in (None, "1"):
                yield name, "switches MKLDNN off", ACCELERATED
    elif target.state("mkldnn") == "unknown" and (release := fixes.release(target)) >= (1, 3):
        if target.variables.get(name := MKLDNN_SWITCHES[release >= (2, 0)]) == "0":
            yield name, "switches MKLDNN off, if this build has it", ACCELERATED
    if target.state("jpeg_simd") == "on" and target.variables.get("JSIMD_FORCENONE") == "1":
        yield "JSIMD_FORCENONE", "switches the JPEG codec's SIMD off", DECODING


def _debugging(target: Snapshot) -> Iterator[Harm]:
    for name, (harmful, feature, effect) in DEBUGGING.items():
        lacking = feature and target.state(feature) == "off"
        if not lacking and re.fullmatch(harmful, target.variables.get(name) or ""):
            yield name, effect, kernels.EVERYTHING


def _caps(target: Snapshot) -> Iterator[Harm]:
    cpu = target.host or target.pasted
    # MKLDNN reads the cap from its version 1.2, which came with MXNet 1.7.
    if cpu and target.state("mkldnn") != "off" and fixes.release(target) >= (1, 7):
        for name in ISA_CAPS[: 2 if fixes.release(target) >= (2, 0) else 1]:
            unused = BEYOND_CAP.get((target.variables.get(name) or "").upper())
            if unused in cpu.cpu_flags:
                yield name, f"keeps MKLDNN from this CPU's {unused}", ACCELERATED


def _in_places(places: str) -> frozenset[int]:
    """Of OMP_PLACES, only explicit places such as {0,1},{4:2} are read."""
    if not re.fullmatch(r"(?:\{[0-9,:]{1,400}\},?){1,400}", places):
        return frozenset()
    spans = re.findall(r"([0-9]{1,4})(?::([0-9]{1,4}))?(:?)", places)
    if any(stride for _, _, stride in spans):
        return frozenset()
    return frozenset(int(first) + n for first, length, _ in spans for n in range(int(length or 1)))


def _reads_kmp(build: Snapshot) -> bool:
    """GNU's runtime does not. Where no runtime was seen, the variable was set for a reason."""
    return not build.openmp.runtimes or not all("libgomp" in r for r in build.openmp.runtimes)


def _pinned_to(build: Snapshot) -> Mapping[str, frozenset[int]]:
    """The CPUs that each placement variable names. OMP_PLACES overrules GNU's own variable."""
    values = {name: value or "" for name, value in build.variables.items()}
    proclist = re.search(r"proclist=\[([^\]]*)\]", values.get("KMP_AFFINITY", ""))
    if proclist and "explicit" in values["KMP_AFFINITY"] and _reads_kmp(build):
        return {"KMP_AFFINITY": cpus.listed(re.sub("[{}]", "", proclist[1]))}
    if values.get("OMP_PROC_BIND", "").lower() == "false":
        return {}
    if "OMP_PLACES" in values:
        return {"OMP_PLACES": _in_places(values["OMP_PLACES"])}
    return {"GOMP_CPU_AFFINITY": cpus.listed(values.get("GOMP_CPU_AFFINITY", ""))}


def _placement(target: Snapshot) -> Iterator[Harm]:
    threads, room = target.openmp.threads or 0, target.cpus
    for name, pinned in _pinned_to(target).items():
        if 0 < len(pinned) < threads:
            yield name, f"puts {threads} threads on {wording.count(len(pinned), 'CPU')}", THREADED
    # The first number after "compact" is 1 in the setting that MXNet's manual gives.
    packed = re.search(r"compact(?!,[1-9])", target.variables.get("KMP_AFFINITY") or "")
    if packed and target.openmp.runtimes and _reads_kmp(target) and room and room.allowed_cores:
        if 1 < threads <= room.allowed_cores <= room.allowed_cpus // 2:
            effect = f"packs {threads} threads onto shared cores, while other cores stay idle"
            yield "KMP_AFFINITY", effect, THREADED


def _idle_cores(case: Case) -> Iterator[Suspect]:
    """Below MXNet's own default, unless the work is on a GPU or shared among processes."""
    target, theirs = case.target, case.reference.openmp.threads if case.reference else None
    threads, room = target.openmp.threads, target.cpus
    setters = tuple(name for name in ("OMP_NUM_THREADS", *LIMITS) if name in target.variables)
    if not (threads and room and setters) or "DMLC_ROLE" in target.variables:
        return
    compared = theirs and threads < theirs <= room.usable_cpus  # `threads.detect` tells of that
    if threads < room.usable_cpus // 2 and not compared and target.state("cuda") != "on":
        count = room.usable_cores if room.allowed_cores else room.usable_cpus // 2
        yield Suspect(
            code="threads-underused",
            summary=f"Runs only {wording.count(threads, 'OpenMP thread')} on "
            + wording.count(room.usable_cpus, "usable CPU"),
            subjects=setters,
            details=("That is right for a small model, or if several processes share the CPUs.",),
            predicts=THREADED,
            fix=shell.applying(set_threads(target, count), target.variable_sources),
            untimed="slowdown",
        )


def detect(case: Case) -> Iterator[Suspect]:
    target, reference = case.target, case.reference
    if target.framework != "mxnet":
        return
    harms = list(_switches(target))
    if not case.results:  # otherwise the experiments judge these
        harms += [*_debugging(target), *_caps(target)]
        if target.state("openmp") != "off":
            harms += _placement(target)
            yield from _idle_cores(case)
    for name, effect, predicts in harms:
        value = target.variables[name]
        yield Suspect(
            code="env-slowdown",
            summary=f"{name}={value} {effect}",
            subjects=(name,),
            predicts=predicts,
            fix=shell.applying({name: None}, target.variable_sources),
            differs=reference is not None and reference.variables.get(name) != value,
            untimed="slowdown",
        )
