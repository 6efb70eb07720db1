"""Reads from a Snapshot which GPUs to judge, and the build's code and libraries for them."""

from collections.abc import Sequence

from buildcheck.facts import catalogue
from buildcheck.model import compatibility
from buildcheck.model.facts import Snapshot
from buildcheck.model.gpu import Gpu, GpuCode


def version_of(build: Snapshot | None, feature: str) -> str | None:
    return build.features[feature].version if build and build.state(feature) == "on" else None


def driver_cuda(build: Snapshot) -> str | None:
    """Give the newest CUDA that the driver runs; None with --gpu-arch, which means another host."""
    return build.gpus.cuda_version if build.gpus and not build.gpu_arch else None


def _visible(build: Snapshot) -> list[Gpu]:
    devices = build.gpus.devices if build.gpus and not build.gpu_arch else ()
    return [gpu for gpu in devices if gpu.visible is not False]


def visible_capabilities(build: Snapshot) -> list[str]:
    """List the compute capabilities that a fix must serve: --gpu-arch, or the visible GPUs'."""
    found = {build.gpu_arch, *(gpu.capability for gpu in _visible(build))}
    return sorted(filter(None, found), key=compatibility.numbers)


def judged_devices(build: Snapshot) -> list[Gpu]:
    """List the GPU that --device names, if it can be identified, or else all visible GPUs."""
    chosen = build.gpus.chosen if build.gpus else None
    visible = _visible(build)
    return [gpu for gpu in visible if chosen is not None and gpu.number == chosen] or visible


def judged_gpus(build: Snapshot) -> dict[str, str]:
    """Map each compute capability that the build is judged for to a description of its GPU."""
    if build.gpu_arch:
        return {build.gpu_arch: f"a GPU of compute capability {build.gpu_arch}"}
    return {
        gpu.capability: f"the {gpu.name} (compute capability {gpu.capability})"
        for gpu in judged_devices(build)
        if gpu.capability
    }


def toolkits(build: Snapshot) -> Sequence[str]:
    """List the CUDA versions that the build's machine is known to have."""
    shown = build.pasted.cuda_toolkits if build.pasted else ()
    return shown or list(filter(None, [version_of(build, "cuda")]))


def has_libraries(build: Snapshot, wheel: catalogue.OfficialWheel) -> bool:
    cuda = version_of(wheel.build, "cuda")
    return not cuda or any(compatibility.loads_with(cuda, toolkit) for toolkit in toolkits(build))


def needs(build: Snapshot, wheel: catalogue.OfficialWheel) -> list[str]:
    """List the NVIDIA libraries that the wheel needs to import, and that the machine may lack."""
    cuda = version_of(wheel.build, "cuda")
    lacking = [] if has_libraries(build, wheel) else [f"CUDA {cuda}'s libraries"]
    if not cuda or (catalogue.release(wheel.version) or (0,)) < (1, 8):
        return lacking  # CUDA wheels before 1.8 have cuDNN and NCCL linked in
    own = stored_wheel(build)
    known = own.build if own else build
    linked_in = known.origin == "wheel" and (catalogue.release(known.version) or (0,)) < (1, 8)
    kept = not linked_in and not lacking  # cuDNN and NCCL are built for each CUDA
    for feature, title in (("cudnn", "cuDNN"), ("nccl", "NCCL")):
        theirs, ours = version_of(wheel.build, feature), version_of(known, feature)
        major = (theirs or "").partition(".")[0]
        there = known.state(feature) == "on" and (ours or major).startswith(major) and kept
        if wheel.build.state(feature) == "on" and not there:
            lacking.append(f"{title} {major}".rstrip())
    return lacking


def runs_natively(build: Snapshot, wheel: catalogue.OfficialWheel) -> bool:
    """Tell whether the wheel has machine code for every visible GPU, or has no GPU code at all."""
    code, gpus = wheel.build.gpu_code, visible_capabilities(build)
    return not code or all(compatibility.support(code, gpu) == "native" for gpu in gpus)


def stored_wheel(build: Snapshot) -> catalogue.OfficialWheel | None:
    """Find the stored wheel that pasted text names. Only each one's last post-release is stored."""
    name, _, version = (build.distribution or "").partition("==")
    named = (name, catalogue.release(version))
    same = [w for w in catalogue.alike(build) if (w.name, catalogue.release(w.version)) == named]
    return same[-1] if same and build.pasted else None


def code_of(build: Snapshot) -> GpuCode | None:
    if build.gpu_code:
        return build.gpu_code
    wheel = stored_wheel(build)
    return wheel.build.gpu_code if wheel else None


def support_for(build: Snapshot, capability: str) -> compatibility.Support | None:
    code, forced = code_of(build), build.variables.get("CUDA_FORCE_PTX_JIT") == "1"
    return compatibility.support(code, capability, forced) if code else None
