"""Chooses the official CUDA wheel to advise for some GPUs, and says what else it needs."""

from collections.abc import Sequence

from packaging.version import Version

from buildcheck.causes import fixes, rebuilding
from buildcheck.causes.build import gpu_fusion
from buildcheck.causes.build.gpu_facts import (
    driver_cuda,
    has_libraries,
    needs,
    toolkits,
    version_of,
    visible_capabilities,
)
from buildcheck.facts import catalogue
from buildcheck.facts.catalogue import OfficialWheel
from buildcheck.model import compatibility
from buildcheck.model.facts import Snapshot
from buildcheck.model.remedies import Remedy


def _cuda(wheel: OfficialWheel) -> str:
    return version_of(wheel.build, "cuda") or "0"


def suits_driver(build: Snapshot, wheel: OfficialWheel) -> bool:
    driver = driver_cuda(build)
    return not driver or compatibility.driver_suffices(driver, _cuda(wheel), compiles_ptx=False)


def _fuses_well(build: Snapshot, wheel: OfficialWheel) -> bool:
    nvrtc = _cuda(wheel)
    return not gpu_fusion.fuses(wheel.build) or not (
        gpu_fusion.unknown_to(nvrtc, visible_capabilities(build))
        or gpu_fusion.refused_by(driver_cuda(build), nvrtc)
    )


def best(
    build: Snapshot, capabilities: Sequence[str], fusing: bool = False
) -> OfficialWheel | None:
    """Choose a wheel with machine code for these GPUs, or None if there is none.

    Prefer one that suits the build's driver, CUDA and release. With `fusing`, accept only one
    whose fused operators run there too.
    """
    release = rebuilding.release(build)
    native = [
        wheel
        for wheel in catalogue.references(build.architecture)
        if (code := wheel.build.gpu_code)
        and (Version(wheel.version).major >= 2) == (release >= fixes.NEWEST)
        and all(compatibility.support(code, each) == "native" for each in capabilities)
        and (not fusing or _fuses_well(build, wheel))
    ]

    def merit(wheel: OfficialWheel) -> tuple[object, ...]:
        theirs = rebuilding.release(wheel.build)
        return (
            suits_driver(build, wheel),
            theirs >= release,
            has_libraries(build, wheel),
            _fuses_well(build, wheel),
            theirs == release,
            theirs,
            _cuda(wheel) in toolkits(build),
            (wheel.build.state("mkldnn") == "on") == (build.state("mkldnn") == "on"),
            compatibility.numbers(_cuda(wheel)),
        )

    return max(native, key=merit) if native and not catalogue.other_system(build) else None


def install(build: Snapshot, wheel: OfficialWheel) -> Remedy:
    needed = needs(build, wheel)
    if not suits_driver(build, wheel):
        needed.append("a newer driver")
    if not _fuses_well(build, wheel):
        needed.append("MXNET_USE_FUSION=0")
    return fixes.install_with(build, wheel.requirement, needed)
