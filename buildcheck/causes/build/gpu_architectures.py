"""Checks that a CUDA build has code that runs on a given GPU, and says how to get such code."""

import shlex
from collections.abc import Iterator

from msgspec.structs import replace

from buildcheck import wording
from buildcheck.causes import fixes
from buildcheck.causes.base import Suspect
from buildcheck.causes.build import gpu_wheels
from buildcheck.causes.build.gpu_facts import (
    code_of,
    driver_cuda,
    judged_gpus,
    stored_wheel,
    support_for,
    toolkits,
    version_of,
    visible_capabilities,
)
from buildcheck.causes.rebuilding import Edit, Options, release
from buildcheck.facts import catalogue
from buildcheck.model import compatibility
from buildcheck.model.compatibility import numbers
from buildcheck.model.facts import Snapshot
from buildcheck.model.remedies import Fix, Remedy, as_remedy, running
from buildcheck.targets import shell

# No release is known to compile with the CUDA that later GPUs need, and MXNet's CMake files
# refuse a capability of two digits. Those GPUs get this one's PTX.
NEWEST_TARGET = "9.0"
UPGRADE = "move to MXNet 1.9.1, since CUDA 11 needs 1.8 or later"


def _options(build: Snapshot, targets: list[str], ptx: bool) -> tuple[Options, Options]:
    """Give Make's and CMake's options for these GPUs. `ptx` adds the last target's PTX."""
    digits = [capability.replace(".", "") for capability in targets]
    gencode = [f"-gencode arch=compute_{n},code=sm_{n}" for n in digits]
    listed = ";".join(targets)
    if ptx:
        gencode.append(f"-gencode arch=compute_{digits[-1]},code=compute_{digits[-1]}")
        listed += "+PTX"
    name = "MXNET_CUDA_ARCH" if release(build) >= (1, 6) else "CUDA_ARCH_LIST"
    return {"CUDA_ARCH": " ".join(gencode)}, {name: listed}


def _toolkit(build: Snapshot, first: str, last: str | None) -> tuple[str | None, str | None]:
    """Say how to get a CUDA from `first` to `last`, and its folder if another is installed."""
    used = version_of(build, "cuda")
    if used and numbers(first) <= numbers(used) <= numbers(last or used):
        return None, None
    # The newest that the release is known to compile with.
    last = min(last or "11.8", "10.2" if release(build) < (1, 8) else "11.8", key=numbers)
    present = toolkits(build)
    fitting = [each for each in present if numbers(first) <= numbers(each) <= numbers(last)]
    if present and len(fitting) == len(present) and not used:
        return None, None
    span = f"{first} to {last}" if any(numbers(first)) else f"{last} or older"
    step = f"use CUDA {fitting[0] if fitting else last if first == last else span}"
    if not present:
        return step, None
    if catalogue.other_system(build):
        return f"{step}, and a fresh build folder", None
    for_driver = max(first, min(last, driver_cuda(build) or last, key=numbers), key=numbers)
    folder = f"/usr/local/cuda-{fitting[0] if fitting else for_driver}"
    return f"{step}, here taken to be in {folder}", folder


def rebuild_for(build: Snapshot, capabilities: list[str], cuda_path: str | None = None) -> Remedy:
    """Say how to rebuild for these GPUs. With `cuda_path`, switch CUDA and cuDNN on too."""
    targets = sorted({min(each, NEWEST_TARGET, key=numbers) for each in capabilities}, key=numbers)
    ptx = any(numbers(each) > numbers(NEWEST_TARGET) for each in capabilities)
    oldest, newest = targets[0], targets[-1]
    first, last = compatibility.first_toolkit(newest), compatibility.LAST_TOOLKIT.get(oldest)
    if last and numbers(last) < numbers(first):
        return as_remedy(
            f"keep a build for each GPU: no CUDA compiles for both {oldest} and {newest}"
        )
    steps = []
    needs_11 = numbers(first) >= (11,) or (cuda_path and only_cuda_11(build))
    if needs_11 and release(build) < (1, 8):
        steps.append(UPGRADE)
        build = replace(build, version="1.9.1")
    step, folder = _toolkit(build, first, last)
    make, cmake = _options(build, targets, ptx)
    if path := folder or cuda_path:
        make = {"USE_CUDA_PATH": shlex.quote(path)} | make
    if cuda_path:
        make = {"USE_CUDA": "1", "USE_CUDNN": "1"} | make
        cmake = {"USE_CUDA": "ON", "USE_CUDNN": "ON"} | cmake
    if folder:
        cmake["CMAKE_CUDA_COMPILER"] = f"{folder}/bin/nvcc"
    before, after = "".join(f"{each}; " for each in (*steps, step) if each), ""
    if ptx:
        after = "; the driver then compiles that PTX, which is untested on so new a GPU"
    elif release(build) < (1, 6) and build.build_system != "make":
        after = "; CUDA_ARCH_LIST needs CMake 3.9 or newer"
    return fixes.rebuild(build, Edit(make), Edit(cmake)).around(before, after)


def only_cuda_11(build: Snapshot) -> bool:
    """Tell whether all known toolkits are CUDA 11 or later, which needs MXNet 1.8 to compile."""
    return bool(toolkits(build)) and all(numbers(each) >= (11,) for each in toolkits(build))


def _native_fix(build: Snapshot) -> Fix:
    """Say how to get machine code for all visible GPUs, so that fixing one breaks no other."""
    if build.variables.get("CUDA_FORCE_PTX_JIT") == "1":
        return shell.applying({"CUDA_FORCE_PTX_JIT": None}, build.variable_sources)
    capabilities = visible_capabilities(build)
    rebuild, wheel = rebuild_for(build, capabilities), gpu_wheels.best(build, capabilities)
    if wheel is None:
        these = "this GPU" if len(capabilities) == 1 else "all of these GPUs"
        return (rebuild, f"no stored official wheel has machine code for {these}")
    return fixes.ways(build, (gpu_wheels.install(build, wheel),), rebuild)


def _holds(build: Snapshot) -> tuple[str, ...]:
    if (code := code_of(build)) is None:
        return ()
    wheel = None if build.gpu_code else stored_wheel(build)
    machine = wording.listing(code.machine_code, 12) or "no GPU"
    ptx = f"PTX for {wording.listing(code.ptx)}" if code.ptx else "no PTX"
    subject = f"The official {wheel.requirement}" if wheel else "The build"
    return (f"{subject} has machine code for {machine}, and {ptx}.",)


def _architectures(target: Snapshot) -> Iterator[Suspect]:
    gpus = judged_gpus(target)
    for support, code, summary, kind in (
        ("none", "gpu-arch-unsupported", "Has no code that runs on {}", "blocker"),
        ("jit", "gpu-arch-jit", "Compiles its kernels for {} at start, for minutes", "slowdown"),
    ):
        affected = [each for each in gpus if support_for(target, each) == support]
        if affected:
            fix = _native_fix(target)
            if served := [each for each in gpus if support_for(target, each) == "native"]:
                fix += (f"meanwhile, keep to {gpus[served[0]]} with CUDA_VISIBLE_DEVICES",)
            if support == "jit":
                [cache] = shell.applying({"CUDA_CACHE_MAXSIZE": "4294967296"}, {})
                fix += (cache.around("meanwhile, let the driver keep the result: "),)
            yield Suspect(
                code=code,
                summary=summary.format(wording.listing(gpus[each] for each in affected)),
                subjects=tuple(affected),
                details=_holds(target),
                fix=fix,
                untimed="blocker" if kind == "blocker" else "slowdown",
            )


def _too_old_a_toolkit(target: Snapshot, capability: str) -> tuple[str, ...]:
    used = version_of(target, "cuda")
    if not used or compatibility.knows(used, f"{numbers(capability)[0]}.0"):
        return ()
    return (
        f"CUDA {used} cannot make machine code that runs on {capability}. At best the build "
        "compiles its PTX at start, for minutes; without PTX it does not run.",
    )


def _no_kernel_image(target: Snapshot) -> Suspect:
    """Report CUDA's "no kernel image" error, whatever the options or the wheel's name promise."""
    gpus = list(judged_gpus(target))
    unserved = [each for each in gpus if support_for(target, each) != "native"]
    said = target.pasted.messages if target.pasted else ()
    details = [f'It failed with "{one.words}".' for one in said if one.code == "no-gpu-code"]
    details += _holds(target)
    fix: Fix = ("for a fix, give that GPU's compute capability, as in --gpu-arch 8.6",)
    if unserved:
        listed = " or ".join(unserved)
        details.append(f"The fix takes that GPU to be of compute capability {listed}.")
        fix = _native_fix(target)
    elif gpus:
        listed = wording.listing(gpus)
        details.append(f"That serves {listed}, so the error is from another GPU or another build.")
    return Suspect(
        code="gpu-arch-unsupported",
        summary="Has no code that runs on the GPU that it was tried on",
        subjects=tuple(unserved or gpus),
        details=tuple(details),
        fix=fix,
        untimed="blocker",
    )


def _unanswered(target: Snapshot, gpus: list[str]) -> Suspect:
    with_cuda = target.state("cuda") == "on"
    lacking = "its GPU code" if with_cuda else "whether it has CUDA"
    too_old = _too_old_a_toolkit(target, max(gpus, key=numbers))
    fix: list[Remedy | str] = []
    if target.pasted:
        option = f" --gpu-arch {target.gpu_arch}" if target.gpu_arch else ""
        fix.append(running(f"buildcheck inspect{option}", "on that machine: "))
    if too_old:
        fix += _native_fix(target)
    elif not with_cuda and (wheel := gpu_wheels.best(target, gpus)):
        fix.append(gpu_wheels.install(target, wheel).around("if it has no CUDA, "))
    return Suspect(
        code="gpu-arch-unknown",
        summary=f"Unknown whether it runs on compute capability {wording.listing(gpus)}: "
        f"nothing shows {lacking}",
        subjects=tuple(gpus),
        details=too_old,
        fix=tuple(fix),
        untimed="note",
    )


def detect(target: Snapshot) -> Iterator[Suspect]:
    asked = list(judged_gpus(target)) if target.gpu_arch or target.pasted else []
    if target.pasted and target.pasted.lacks_gpu_code:
        yield _no_kernel_image(target)
    elif target.state("cuda") == "on" and code_of(target):
        yield from _architectures(target)
    elif target.state("cuda") != "off" and asked and (target.gpu_arch or not target.failure):
        yield _unanswered(target, asked)
