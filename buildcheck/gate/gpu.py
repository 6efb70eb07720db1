"""Holds the default rule for GPUs: a CUDA build must be able to use the GPU that it runs on."""

from collections.abc import Iterator

from buildcheck import wording
from buildcheck.gate.points import Point, blockers, fix_for, of_findings
from buildcheck.model.causes import GPU_ARCH_UNSUPPORTED, GPU_HIDDEN, code_for
from buildcheck.model.facts import Snapshot
from buildcheck.model.results import Diagnosis

NAME_ONE = "name the GPU that it will run on, as in --gpu-arch 8.6"


def _usable(build: Snapshot) -> Point:
    """Judge whether a CUDA build can use the GPU, given that no finding says that it cannot."""
    gpus, code = build.gpus, build.gpu_code
    if build.gpu_arch:
        wanted = f"compute capability {build.gpu_arch}"
    elif gpus and not gpus.devices and not gpus.problem:
        return Point("skipped", f"A CUDA build, but there is no GPU to judge; {NAME_ONE}")
    elif not gpus or not gpus.devices:
        why = gpus.problem if gpus else "none is recorded"
        return Point("undecided", f"The GPU is unknown: {why}", fix=(NAME_ONE,))
    else:
        seen = [device for device in gpus.devices if device.visible is not False]
        if "MIG-" in (build.variables.get("CUDA_VISIBLE_DEVICES") or ""):
            text = "CUDA_VISIBLE_DEVICES names a MIG instance, which was not looked for"
            return Point("undecided", text, GPU_HIDDEN, fix=(NAME_ONE,))
        if not gpus.cuda_version or not all(device.capability for device in seen):
            return Point("undecided", "The driver does not tell what it and the GPU can run")
        if not build.features["cuda"].version:
            return Point("undecided", "Its CUDA version is unknown, so the driver may be too old")
        wanted = wording.listing(dict.fromkeys(device.name for device in seen))
    if not code or not (code.machine_code or code.ptx):
        text = f"Unknown whether it has code for {wanted}: its GPU code was not read"
        return Point("undecided", text, GPU_ARCH_UNSUPPORTED)
    return Point("pass", f"It has code for {wanted}")


def judge(result: Diagnosis) -> Iterator[Point]:
    found = [*blockers(result, "gpu"), *of_findings(result.findings, "gpu")]
    yield from found
    if any(point.status != "note" for point in found):
        return
    state = result.target.state("cuda")
    if state == "on":
        yield _usable(result.target)
    elif state == "unknown":
        yield Point("undecided", "Unknown whether it is a CUDA build")
    elif arch := result.target.gpu_arch:
        text = f"Not a CUDA build, so it has no code for compute capability {arch}"
        code = code_for("cuda")
        yield Point("fail", text, code, fix=fix_for(result, code))
    else:
        yield Point("skipped", "Not a CUDA build")
