"""Whether a build can use the GPU: the driver and the devices, with its code and libraries."""

from collections.abc import Iterator

from buildcheck.causes.base import Case, Explanation, Family, Suspect
from buildcheck.causes.build import gpu_architectures, gpu_libraries
from buildcheck.causes.build.gpu_architectures import READ, judged_gpus, support_for, version_of
from buildcheck.model import compatibility
from buildcheck.model.facts import Snapshot
from buildcheck.targets import shell


def _driver(target: Snapshot) -> Iterator[Suspect]:
    gpus, toolkit = target.gpus, version_of(target, "cuda")
    if target.gpu_arch or not gpus or not gpus.cuda_version or not toolkit:
        return
    jit = any(support_for(target, capability) == "jit" for capability in judged_gpus(target))
    if not compatibility.driver_suffices(gpus.cuda_version, toolkit, jit):
        yield Suspect(
            code="driver-too-old",
            summary=f"Built with CUDA {toolkit}, but driver {gpus.driver} runs only up to "
            f"CUDA {gpus.cuda_version}",
            subjects=tuple(filter(None, [gpus.driver])),
            fix=(f"upgrade the driver, or use a build for CUDA {gpus.cuda_version} or older",),
            untimed="blocker",
        )


def _devices(target: Snapshot) -> Iterator[Suspect]:
    gpus = target.gpus
    if target.gpu_arch or gpus is None:
        return
    if not gpus.devices:
        yield Suspect(
            code="gpu-unavailable",
            summary="A CUDA build, and no GPU was found to judge it for",
            details=tuple(filter(None, [gpus.problem])),
            fix=("ask about a GPU that is not here with --gpu-arch, as in --gpu-arch 8.6",),
            untimed="note",
        )
    elif all(gpu.visible is False for gpu in gpus.devices):
        value = target.variables.get("CUDA_VISIBLE_DEVICES") or "''"
        yield Suspect(
            code="gpu-hidden",
            summary=f"CUDA_VISIBLE_DEVICES={value} hides the {gpus.devices[0].name} from MXNet",
            subjects=("CUDA_VISIBLE_DEVICES",),
            fix=shell.applying({"CUDA_VISIBLE_DEVICES": None}, target.variable_sources),
            untimed="slowdown",
        )


def detect(case: Case) -> Iterator[Suspect]:
    yield from gpu_architectures.detect(case.target)
    if case.target.state("cuda") == "on":
        yield from _driver(case.target)
        yield from _devices(case.target)
    yield from gpu_libraries.detect(case)


def usable(case: Case) -> bool:
    """There is a GPU here, and nothing shows that the build cannot run on it."""
    target = case.target
    present = target.state("cuda") == "on" and not target.gpu_arch and judged_gpus(target)
    return bool(present) and not any(suspect.untimed == "blocker" for suspect in detect(case))


FAMILY = Family(
    detect=detect,
    explanations=(
        *gpu_libraries.EXPLANATIONS,
        Explanation(
            "gpu-hidden",
            "CUDA_VISIBLE_DEVICES hides every GPU",
            "An empty value, -1, or a first entry that names no GPU leaves CUDA none. nvidia-smi "
            "ignores the variable, and still lists them.",
            "None is needed: the variable is applied to NVML's list by CUDA's rules.",
            "Unset it, or name a GPU that exists.",
        ),
        Explanation(
            "gpu-unavailable",
            "A CUDA build, and no GPU",
            "NVML found no driver or no GPU, as on a build machine or in a container started "
            "without --gpus. Whether the build suits a GPU is then unknown.",
            READ,
            "Name the GPU that it is meant for with --gpu-arch.",
        ),
        *gpu_architectures.EXPLANATIONS,
        Explanation(
            "driver-too-old",
            "The driver is older than the build's CUDA",
            "Up to CUDA 10 the driver must be at least as new as the toolkit. From 11, the same "
            "major version will do, unless PTX has to be compiled.",
            READ,
            "Upgrade the driver, or use a build for an older CUDA.",
        ),
    ),
)
