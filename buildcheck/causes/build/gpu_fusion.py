"""Checks run-time fusion, which can fail on a GPU that the build's machine code fits.

MXNet 1.6 to 1.9 ask NVRTC for PTX of the GPU's exact capability, and hand it to the driver
(src/operator/fusion/fused_op.cu). 2.0 asks for no more than its NVRTC knows.
"""

from collections.abc import Iterable, Iterator

from buildcheck import wording
from buildcheck.causes.base import Suspect
from buildcheck.causes.build.gpu_facts import driver_cuda, judged_gpus, support_for, version_of
from buildcheck.causes.rebuilding import release
from buildcheck.facts import catalogue
from buildcheck.facts.build_options import STATES
from buildcheck.model import compatibility
from buildcheck.model.facts import Snapshot
from buildcheck.model.remedies import instead
from buildcheck.targets import shell


def fuses(build: Snapshot) -> bool:
    """Tell whether the build fuses GPU operators. Make and CMake both enable that by default."""
    left_out = STATES.get(build.build_options.get("ENABLE_CUDA_RTC", "").upper()) == "off"
    return (
        (1, 6) <= (catalogue.release(build.version) or (0,)) < (2,)
        and build.flags.get("CUDA_RTC", not left_out)
        and (build.variables.get("MXNET_USE_FUSION") or "").lower() not in ("0", "false")
        and catalogue.other_system(build) != "Windows"
    )


def unknown_to(nvrtc: str, capabilities: Iterable[str]) -> list[str]:
    return [each for each in capabilities if not compatibility.knows(nvrtc, each)]


def refused_by(driver: str | None, nvrtc: str) -> bool:
    return bool(driver and not compatibility.driver_suffices(driver, nvrtc, compiles_ptx=True))


def _nvrtc(build: Snapshot, cuda: str) -> tuple[str, str, str]:
    """Give the oldest, the likeliest and the newest version of NVRTC that may load."""
    if loaded := build.nvrtc_version:
        return loaded, loaded, loaded
    shown = build.pasted.cuda_toolkits if build.pasted else ()
    fitting = [toolkit for toolkit in shown if compatibility.loads_with(cuda, toolkit)]
    oldest, newest = compatibility.interchangeable(cuda)
    return oldest, fitting[0] if len(fitting) == 1 else cuda, newest


def _suspect(target: Snapshot, nvrtc: str, why: str, sure: bool, other_way: str) -> Suspect:
    details = ["MXNet fuses pointwise operators in bound and hybridized graphs, and no others."]
    if not sure:
        details.append(
            f"That is if NVRTC {nvrtc} is the one that loads. `buildcheck inspect` tells, where "
            "MXNet imports."
        )
    switch = shell.applying({"MXNET_USE_FUSION": "0"}, target.variable_sources)
    return Suspect(
        code="nvrtc-failed",
        summary=f"Fused operators {'fail' if sure else 'may fail'}: {why}",
        subjects=("nvrtc",),
        details=tuple(details),
        fix=(*switch, instead(other_way)),
        untimed="blocker" if sure else "note",
    )


def detect(target: Snapshot) -> Iterator[Suspect]:
    cuda, driver = version_of(target, "cuda"), driver_cuda(target)
    if not cuda or not fuses(target):
        return
    oldest, nvrtc, newest = _nvrtc(target, cuda)
    gpus = judged_gpus(target)
    runs = [each for each in gpus if support_for(target, each) != "none"]
    if (gpus and not runs) or (target.pasted and target.pasted.lacks_gpu_code):
        return  # nothing runs at all, which has its own finding
    if unknown := unknown_to(nvrtc, runs):
        first = compatibility.first_toolkit(max(unknown, key=compatibility.numbers))
        why = f"NVRTC {nvrtc} does not know {wording.listing(gpus[each] for each in unknown)}"
        way = f"use a build for CUDA {first} or newer"
        if compatibility.numbers(first) >= (11,) and release(target) < (1, 8):
            way += ", which takes MXNet 1.8 or later"
        if compatibility.loads_with(cuda, first):
            way = f"let it load the libnvrtc of CUDA {first}, with a driver that is as new"
        yield _suspect(target, nvrtc, why, bool(unknown_to(newest, runs)), way)
    elif refused_by(driver, nvrtc) and compatibility.driver_suffices(driver or "", cuda, False):
        why = f"the driver runs CUDA up to {driver}, and refuses the PTX of NVRTC {nvrtc}"
        way = f"upgrade the driver to one for CUDA {nvrtc}"
        yield _suspect(target, nvrtc, why, refused_by(driver, oldest), way)
