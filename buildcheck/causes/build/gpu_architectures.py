"""Whether a CUDA build holds code that runs on a given GPU, and which wheel does."""

from collections.abc import Iterator
from functools import partial

from buildcheck import wording
from buildcheck.causes import fixes
from buildcheck.causes.base import Explanation, Suspect
from buildcheck.facts import catalogue
from buildcheck.model import compatibility
from buildcheck.model.facts import Snapshot
from buildcheck.model.gpu import GpuCode
from buildcheck.targets import shell

READ = "None is needed: the build's GPU code is read, and NVML is asked for the GPUs."


def version_of(build: Snapshot | None, feature: str) -> str | None:
    return build.features[feature].version if build and build.state(feature) == "on" else None


def judged_gpus(build: Snapshot) -> dict[str, str]:
    """By compute capability: a name for the GPUs that the build is judged for."""
    if build.gpu_arch:
        return {build.gpu_arch: f"a GPU of compute capability {build.gpu_arch}"}
    return {
        gpu.capability: f"the {gpu.name} (compute capability {gpu.capability})"
        for gpu in (build.gpus.devices if build.gpus else ())
        if gpu.capability and gpu.visible is not False
    }


def support_for(build: Snapshot, capability: str) -> compatibility.Support | None:
    forced = build.variables.get("CUDA_FORCE_PTX_JIT") == "1"
    return compatibility.support(build.gpu_code, capability, forced) if build.gpu_code else None


def wheel_for(build: Snapshot, capabilities: list[str]) -> catalogue.OfficialWheel | None:
    """A stable wheel with machine code for these GPUs: for this driver and release if any is."""
    native = [
        wheel
        for wheel in catalogue.references()
        if (code := wheel.build.gpu_code)
        and (catalogue.release(wheel.version) or (0,))[0] == fixes.release(build)[0]
        and all(compatibility.support(code, each) == "native" for each in capabilities)
    ]
    if driver := build.gpus and not build.gpu_arch and build.gpus.cuda_version:
        suffices = partial(compatibility.driver_suffices, driver, compiles_ptx=False)
        native = [w for w in native if suffices(version_of(w.build, "cuda") or "0")] or native
    same = [wheel for wheel in native if catalogue.release(wheel.version) == fixes.release(build)]
    return (same or native)[-1] if native and build.architecture in (None, "x86_64") else None


def _native_fix(build: Snapshot, capabilities: list[str]) -> tuple[str, ...]:
    if build.variables.get("CUDA_FORCE_PTX_JIT") == "1":
        return shell.applying({"CUDA_FORCE_PTX_JIT": None}, build.variable_sources)
    digits = [capability.replace(".", "") for capability in capabilities]
    gencode = " ".join(f"-gencode arch=compute_{n},code=sm_{n}" for n in digits)
    listed = capabilities[0] if len(capabilities) == 1 else f'"{";".join(capabilities)}"'
    cmake = f"-DMXNET_CUDA_ARCH={listed}" if fixes.release(build) >= (1, 6) else None
    [rebuild] = fixes.rebuild(build, f'CUDA_ARCH="{gencode}"', cmake)
    newest = max(capabilities, key=compatibility.numbers)
    first, used = compatibility.FIRST_TOOLKIT.get(newest), version_of(build, "cuda")
    if first and (not used or compatibility.numbers(used) < compatibility.numbers(first)):
        rebuild += f", on CUDA {first} or newer"
    wheel = wheel_for(build, capabilities)
    if wheel is None:
        return (rebuild, "no stored official wheel has machine code for this GPU")
    ways = [fixes.install_wheel(build, wheel.requirement), rebuild]
    ways = ways if build.origin == "wheel" else ways[::-1]
    return (ways[0], f"or {ways[1]}")


def _holds(code: GpuCode) -> str:
    machine = wording.listing(code.machine_code, 12) or "no GPU"
    ptx = f"PTX for {wording.listing(code.ptx)}" if code.ptx else "no PTX"
    return f"The build has machine code for {machine}, and {ptx}."


def _architectures(target: Snapshot) -> Iterator[Suspect]:
    gpus = judged_gpus(target)
    for support, code, summary, kind in (
        ("none", "gpu-arch-unsupported", "Has no code that runs on {}", "blocker"),
        ("jit", "gpu-arch-jit", "Compiles its kernels for {} at start, for minutes", "slowdown"),
    ):
        affected = [each for each in gpus if support_for(target, each) == support]
        if affected and target.gpu_code:
            fix = _native_fix(target, affected)
            if support == "jit":
                cache = "export CUDA_CACHE_MAXSIZE=4294967296"
                fix += (f"meanwhile, let the driver keep the result: {cache}",)
            yield Suspect(
                code=code,
                summary=summary.format(wording.listing(gpus[each] for each in affected)),
                subjects=tuple(affected),
                details=(_holds(target.gpu_code),),
                fix=fix,
                untimed="blocker" if kind == "blocker" else "slowdown",
            )


def _too_old_a_toolkit(target: Snapshot, capability: str) -> tuple[str, ...]:
    used = version_of(target, "cuda")
    first = compatibility.FIRST_TOOLKIT.get(f"{compatibility.numbers(capability)[0]}.0")
    if not (used and first) or compatibility.numbers(used) >= compatibility.numbers(first):
        return ()
    return (
        f"CUDA {used} cannot make machine code that runs on {capability}. At best the build "
        "compiles its PTX at start, for minutes; without PTX it does not run.",
    )


def _no_kernel_image(target: Snapshot) -> Suspect:
    """CUDA's own error outranks what the options or the wheel's name promise."""
    asked = target.gpu_arch
    details = ['It failed with "no kernel image is available".']
    details += [_holds(target.gpu_code)] if target.gpu_code else []
    fix: tuple[str, ...] = ("for a fix, give that GPU's compute capability, as in --gpu-arch 8.6",)
    if asked and support_for(target, asked) == "native":
        details.append(f"That serves {asked}, so the error is from another GPU or another build.")
    elif asked:
        details.append(f"The fix takes that GPU to be of compute capability {asked}.")
        fix = _native_fix(target, [asked])
    return Suspect(
        code="gpu-arch-unsupported",
        summary="Has no code that runs on the GPU that it was tried on",
        subjects=(asked,) if asked else (),
        details=tuple(details),
        fix=fix,
        untimed="blocker",
    )


def _unanswered(target: Snapshot, asked: str) -> Suspect:
    lacking = "its GPU code" if target.state("cuda") == "on" else "whether it has CUDA"
    too_old = _too_old_a_toolkit(target, asked)
    wheel = catalogue.find(target.distribution or "") if target.pasted else None
    fix = []
    if wheel and wheel.build.gpu_code:
        command = f"buildcheck inspect pip:{wheel.requirement} --gpu-arch {asked}"
        fix.append(f"if it is the official wheel: {command}")
    elif target.pasted:
        fix.append(f"on that machine: buildcheck inspect --gpu-arch {asked}")
    return Suspect(
        code="gpu-arch-unknown",
        summary=f"Unknown whether it runs on compute capability {asked}: nothing shows {lacking}",
        subjects=(asked,),
        details=too_old,
        fix=(*fix, *(_native_fix(target, [asked]) if too_old else ())),
        untimed="note",
    )


def detect(target: Snapshot) -> Iterator[Suspect]:
    if target.pasted and target.pasted.lacks_gpu_code:
        yield _no_kernel_image(target)
    elif target.state("cuda") == "on" and target.gpu_code:
        yield from _architectures(target)
    elif target.state("cuda") != "off" and target.gpu_arch:
        yield _unanswered(target, target.gpu_arch)


EXPLANATIONS = (
    Explanation(
        "gpu-arch-jit",
        "Only PTX for this GPU",
        "The build has no machine code for this GPU, so the driver compiles all of MXNet's PTX "
        "on first use. That takes minutes, and happens at every start if the result does not "
        "fit the driver's cache. CUDA's own libraries of that age do not know the GPU either.",
        READ,
        "Use a wheel for a newer CUDA, or rebuild with this GPU in CUDA_ARCH (Make) or "
        "-DMXNET_CUDA_ARCH (CMake, from 1.6).",
    ),
    Explanation(
        "gpu-arch-unsupported",
        "No code for this GPU",
        "Machine code runs only on its own major version of compute capability, from its minor "
        "version up, and the build has no PTX old enough to compile. Every GPU operator fails "
        "with 'no kernel image is available'. The stored wheels from 1.8 on have no PTX.",
        READ,
        "Rebuild with this GPU in CUDA_ARCH (Make) or -DMXNET_CUDA_ARCH (CMake, from 1.6), on "
        "a CUDA that knows it.",
    ),
    Explanation(
        "gpu-arch-unknown",
        "The question of --gpu-arch has no answer",
        "The architectures that the build was compiled for are not known: pasted text names "
        "none, or the library's GPU code could not be read.",
        "None: the evidence is lacking.",
        "Inspect the library itself, or paste CUDA_ARCH or -DMXNET_CUDA_ARCH with the options.",
    ),
)
