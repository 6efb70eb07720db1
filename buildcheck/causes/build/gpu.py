"""CUDA builds and GPUs: whether the one can use the other, and with which libraries."""

from collections.abc import Iterator
from functools import partial

from buildcheck import wording
from buildcheck.causes import fixes
from buildcheck.causes.base import Case, Change, Explanation, Family, Suspect, variables_arrived
from buildcheck.facts import catalogue
from buildcheck.model import compatibility, kernels
from buildcheck.model.facts import Snapshot
from buildcheck.model.gpu import GpuCode

CUDNN_OFF = {"BUILDCHECK_CUDNN_OFF": "1"}  # read by the kernels: cuDNN has no switch of its own
TAKES_CUDNN_OFF = kernels.named(
    "resnet-inference", "resnet-training", "mnist-cnn", "resnet50", "conv", "pooling", "batchnorm"
)
USES_CUDNN = (*TAKES_CUDNN_OFF, "lstm")  # which has no other GPU code to fall back on


def _version(build: Snapshot | None, feature: str) -> str | None:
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


def _support(build: Snapshot, capability: str) -> compatibility.Support | None:
    forced = build.variables.get("CUDA_FORCE_PTX_JIT") == "1"
    return compatibility.support(build.gpu_code, capability, forced) if build.gpu_code else None


def _wheel_for(build: Snapshot, capabilities: list[str]) -> catalogue.OfficialWheel | None:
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
        native = [w for w in native if suffices(_version(w.build, "cuda") or "0")] or native
    same = [wheel for wheel in native if catalogue.release(wheel.version) == fixes.release(build)]
    return (same or native)[-1] if native and build.architecture in (None, "x86_64") else None


def _native_fix(build: Snapshot, capabilities: list[str]) -> tuple[str, ...]:
    if build.variables.get("CUDA_FORCE_PTX_JIT") == "1":
        return ("unset CUDA_FORCE_PTX_JIT",)
    digits = [capability.replace(".", "") for capability in capabilities]
    gencode = " ".join(f"-gencode arch=compute_{n},code=sm_{n}" for n in digits)
    listed = capabilities[0] if len(capabilities) == 1 else f'"{";".join(capabilities)}"'
    cmake = f"-DMXNET_CUDA_ARCH={listed}" if fixes.release(build) >= (1, 6) else None
    [rebuild] = fixes.rebuild(build, f'CUDA_ARCH="{gencode}"', cmake)
    newest = max(capabilities, key=compatibility.numbers)
    first, used = compatibility.FIRST_TOOLKIT.get(newest), _version(build, "cuda")
    if first and (not used or compatibility.numbers(used) < compatibility.numbers(first)):
        rebuild += f", on CUDA {first} or newer"
    wheel = _wheel_for(build, capabilities)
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
        affected = [each for each in gpus if _support(target, each) == support]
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
    used = _version(target, "cuda")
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
    if asked and _support(target, asked) == "native":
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


def _driver(target: Snapshot) -> Iterator[Suspect]:
    gpus, toolkit = target.gpus, _version(target, "cuda")
    if target.gpu_arch or not gpus or not gpus.cuda_version or not toolkit:
        return
    jit = any(_support(target, capability) == "jit" for capability in judged_gpus(target))
    if not compatibility.driver_suffices(gpus.cuda_version, toolkit, jit):
        yield Suspect(
            code="driver-too-old",
            summary=f"Built with CUDA {toolkit}, but driver {gpus.driver} runs only up to "
            f"CUDA {gpus.cuda_version}",
            subjects=tuple(filter(None, [gpus.driver])),
            fix=(f"upgrade the driver, or use a build for CUDA {gpus.cuda_version} or older",),
            untimed="blocker",
        )


def _reach(target: Snapshot) -> Iterator[Suspect]:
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
            fix=("unset CUDA_VISIBLE_DEVICES",),
            untimed="slowdown",
        )


def _no_cuda(case: Case) -> Iterator[Suspect]:
    target, gpus = case.target, judged_gpus(case.target)
    if not gpus and not case.lacks("cuda"):
        return
    wheel = _wheel_for(target, list(gpus)) if gpus else None
    requirement = wheel.requirement if wheel else case.reference and case.reference.official_wheel
    ways = [*fixes.rebuild(target, "USE_CUDA=1 USE_CUDNN=1", "-DUSE_CUDA=ON -DUSE_CUDNN=ON")]
    if requirement and (wheel or not gpus):
        install = fixes.install_wheel(target, requirement)
        ways = [install, *ways] if target.origin == "wheel" else [*ways, install]
    yield Suspect(
        code="cuda-missing",
        summary=f"Built without CUDA, so it cannot use {wording.listing(gpus.values()) or 'a GPU'}",
        subjects=("cuda",),
        fix=(ways[0], *(f"or {way}" for way in ways[1:])),
        # Beside a CPU reference it explains no gap, and a CPU build may be what was meant.
        untimed="slowdown" if gpus and case.lacks("cuda") else "note",
    )


def _no_cudnn(case: Case) -> Suspect:
    target = case.target
    timed = case.on_gpu and case.lacks("cudnn")
    take_away = Change("reference", "switching cuDNN off", CUDNN_OFF, variables_arrived(CUDNN_OFF))
    silent = "CMake drops the option without an error when it does not find cuDNN."
    fix = fixes.enable(case, "cudnn", "USE_CUDNN=1", "-DUSE_CUDNN=ON")
    dropped = any(option.startswith("USE_CUDNN=") for option in target.contradicted_options)
    if dropped and target.build_system == "cmake":
        find = "it was asked for, so first install cuDNN and name its folder with -DCUDNN_ROOT"
        fix = (find, *fix)
    return Suspect(
        code="cudnn-missing",
        summary="Built with CUDA, but without cuDNN",
        subjects=("cudnn",),
        details=() if target.build_system == "make" else (silent,),
        predicts=TAKES_CUDNN_OFF if timed else (),
        change=take_away if timed else None,
        fix=fix,
        differs=timed,
        untimed="slowdown",
        needs_rebuild=True,
    )


def _libraries(case: Case) -> Iterator[Suspect]:
    target, reference = case.target, case.reference
    if target.state("cudnn") == "off":
        yield _no_cudnn(case)
    ours, theirs = _version(target, "cudnn"), _version(reference, "cudnn")
    if ours and theirs:
        versions = zip(compatibility.numbers(ours), compatibility.numbers(theirs), strict=False)
        if next((a < b for a, b in versions if a != b), False):
            yield Suspect(
                code="cudnn-version",
                summary=f"cuDNN {ours} is older than the reference's {theirs}",
                subjects=("cudnn",),
                predicts=USES_CUDNN if case.on_gpu else (),
                fix=(f"install cuDNN {theirs}; for another major version, rebuild against it",),
                differs=case.on_gpu,
                untimed="note",
            )
    if case.lacks("nccl"):
        way = fixes.enable(case, "nccl", "USE_NCCL=1", "-DUSE_NCCL=ON")
        yield Suspect(
            code="nccl-missing",
            summary="No NCCL, which has no effect on one GPU",
            subjects=("nccl",),
            fix=(f"only for the nccl kvstore on several GPUs: {way[0]}",),
            untimed="note",
        )


def detect(case: Case) -> Iterator[Suspect]:
    target = case.target
    if target.pasted and target.pasted.lacks_gpu_code:
        yield _no_kernel_image(target)
    elif target.state("cuda") == "on" and target.gpu_code:
        yield from _architectures(target)
    elif target.state("cuda") != "off" and target.gpu_arch:
        yield _unanswered(target, target.gpu_arch)
    if target.state("cuda") == "off":
        yield from _no_cuda(case)
    elif target.state("cuda") == "on":
        yield from _driver(target)
        yield from _reach(target)
        yield from _libraries(case)


def usable(case: Case) -> bool:
    """There is a GPU here, and nothing shows that the build cannot run on it."""
    target = case.target
    present = target.state("cuda") == "on" and not target.gpu_arch and judged_gpus(target)
    return bool(present) and not any(suspect.untimed == "blocker" for suspect in detect(case))


READ = "None is needed: the build's GPU code is read, and NVML is asked for the GPUs."
FAMILY = Family(
    detect=detect,
    explanations=(
        Explanation(
            "cuda-missing",
            "Built without CUDA",
            "There is a GPU, or the reference has CUDA, and this build cannot use one.",
            "None: it is read from the binary.",
            "Install the mxnet-cu wheel for your GPU, or rebuild with USE_CUDA=1 and USE_CUDNN=1.",
        ),
        Explanation(
            "cudnn-missing",
            "A CUDA build without cuDNN",
            "Convolution, pooling and BatchNorm fall back on MXNet's own GPU kernels, and the "
            "fused RNN operator does not run on the GPU at all. Make leaves cuDNN off by default, "
            "and CMake drops it silently when it is not found.",
            "With --device gpu, the reference's Convolution, Pooling and BatchNorm are timed with "
            "cudnn_off=True.",
            "Install cuDNN, and rebuild with USE_CUDNN=1 or -DUSE_CUDNN=ON.",
        ),
        Explanation(
            "cudnn-version",
            "An older cuDNN than the reference's",
            "Each cuDNN release adds algorithms, mostly for newer GPUs and for float16.",
            "None. With --device gpu it is `measured` when only the kernels that use cuDNN are "
            "slow.",
            "Install the newer cuDNN. Within one major version, a dynamically linked one needs no "
            "rebuild.",
        ),
        Explanation(
            "nccl-missing",
            "No NCCL",
            "Only kvstore='nccl' uses it, to sum gradients across several GPUs.",
            "None: it is read from the binary.",
            "Only if you use that kvstore, rebuild with USE_NCCL=1 or -DUSE_NCCL=ON.",
        ),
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
