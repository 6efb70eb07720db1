"""Decides each feature from the feature API, the binary and the live process, with evidence."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from msgspec.structs import replace

from buildcheck.facts.binary import Binary, Marker
from buildcheck.model.facts import FEATURE_TITLES, Feature

UNOPTIMISED_ABOVE, OPTIMISED_BELOW = 0.4, 0.1
INSTRUCTION_FLAGS = {
    "sse3": "CPU_SSE3",
    "sse4_2": "CPU_SSE4_2",
    "avx": "CPU_AVX",
    "avx2": "CPU_AVX2",
    "f16c": "F16C",
}


@dataclass(frozen=True)
class Evidence:
    mxnet: Binary
    release: tuple[int, int, int] | None = None
    flags: Mapping[str, bool] = field(default_factory=dict)
    opencv: Binary | None = None  # the library that holds OpenCV, which may be libmxnet
    codec: Binary | None = None  # likewise for the JPEG codec
    binding: str | None = None  # the module that NDArray's base class comes from


def _on(evidence: str) -> Feature:
    return Feature("on", evidence)


def _off(evidence: str) -> Feature:
    return Feature("off", evidence)


def _flag(known: Evidence, *names: str) -> Feature | None:
    for name in names:
        if name in known.flags:
            state = "on" if known.flags[name] else "off"
            return (_on if known.flags[name] else _off)(f"the feature API reports {name} {state}")
    return None


def _holds(binary: Binary, marker: Marker) -> str:
    return f'{binary.name} holds "{marker.value.strip("/ ")}"'


def _marked(binary: Binary, on: Marker | None = None, off: Marker | None = None) -> Feature | None:
    if off and binary.holds(off):
        return _off(_holds(binary, off))
    return _on(_holds(binary, on)) if on and binary.holds(on) else None


def _linked(binary: Binary, prefix: str) -> Feature | None:
    name = binary.needs(prefix)
    return _on(f"{binary.name} links {name}") if name else None


def _imports(binary: Binary, *symbols: str) -> Feature | None:
    found = [symbol for symbol in symbols if symbol in binary.symbols]
    return _on(f"{binary.name} imports {found[0]}") if found else None


def _absent(binary: Binary, what: str) -> Feature | None:
    return _off(f"{binary.name} has no {what}") if binary.legible else None


def _gpu_code(binary: Binary) -> Feature | None:
    return _on(f"{binary.name} holds GPU code") if binary.gpu_images else None


def _openmp(known: Evidence) -> Feature | None:
    flag = _flag(known, "OPENMP")
    imported = _imports(known.mxnet, "GOMP_parallel", "__kmpc_fork_call")
    # MXNet 1.5 reports OPENMP off however it was built. Later flags beat the imports, which
    # may come from a static BLAS.
    if flag and flag.state == "off" and (known.release or (0,)) < (1, 6):
        if imported:
            return _on(f"{imported.evidence}; the OPENMP flag is wrong in MXNet 1.5")
        flag = None
    return flag or imported or _absent(known.mxnet, "OpenMP calls")


def _lapack(known: Evidence) -> Feature | None:
    mxnet = known.mxnet
    found = _marked(mxnet, off=Marker.NO_LAPACK) or _flag(known, "LAPACK")
    if found is None and mxnet.legible:
        return _on(f"{mxnet.name} has none of the stubs that a build without LAPACK gets")
    return found


def _int64(known: Evidence) -> Feature | None:
    if known.release and known.release < (1, 5):
        wide = known.release >= (1, 4)
        evidence = f"MXNet {'1.4' if wide else 'before 1.4'} fixes its index type at "
        return _on(evidence + "64 bits") if wide else _off(evidence + "32 bits")
    return _flag(known, "INT64_TENSOR_SIZE")


def _debug(known: Evidence) -> Feature | None:
    """The DEBUG flag says only that assertions are on, so it cannot show the lack of -O."""
    share = known.mxnet.unoptimised_share
    if share is None:
        flag = _flag(known, "DEBUG")
        return flag if flag and flag.state == "off" else None
    evidence = f"{share:.0%} of sampled functions open as unoptimised code does"
    if share >= UNOPTIMISED_ABOVE:
        return _on(evidence)
    if share <= OPTIMISED_BELOW:
        return _off(
            evidence + ("; DEBUG means only assertions" if known.flags.get("DEBUG") else "")
        )
    return Feature("unknown", evidence)


def _opencv(known: Evidence) -> Feature | None:
    found = (
        _flag(known, "OPENCV")
        or _marked(known.mxnet, Marker.OPENCV, Marker.NO_OPENCV)
        or _linked(known.mxnet, "libopencv")
    )
    if found and found.state == "on" and known.opencv:
        return replace(found, version=known.opencv.capture(Marker.OPENCV, r"for OpenCV (\S+)"))
    return found


def _codec(codec: Binary | None, opencv: Feature | None) -> dict[str, Feature | None]:
    turbo = simd = None
    if opencv and opencv.state == "off":
        turbo = simd = _off("a build without OpenCV decodes no images")
    elif codec and codec.holds(Marker.JPEG_TURBO):
        version = codec.capture(Marker.JPEG_TURBO, r"turbo version (\S+)")
        turbo = Feature("on", _holds(codec, Marker.JPEG_TURBO), version)
        # TurboJPEG itself holds longer strings, such as JSIMD_FORCEMMX=1, with or without SIMD.
        if codec.capture(Marker.JPEG_SIMD, r"(JSIMD_FORCENONE)$"):
            simd = _on(_holds(codec, Marker.JPEG_SIMD))
        else:
            simd = _off(f"the libjpeg-turbo in {codec.name} has no JSIMD_FORCENONE switch")
    elif codec and codec.holds(Marker.JPEG_PLAIN):
        turbo = simd = _off(f"{codec.name} holds IJG libjpeg's notice, and none of libjpeg-turbo")
    return {"libjpeg_turbo": turbo, "jpeg_simd": simd}


def _cython(binding: str | None) -> Feature | None:
    if binding is None:
        return None
    return (_on if "._cy" in binding else _off)(f"NDArray derives from {binding}")


def decide(known: Evidence) -> dict[str, Feature]:
    mxnet = known.mxnet
    opencv = _opencv(known)
    found = {
        "mkldnn": _flag(known, "MKLDNN", "ONEDNN")
        or _marked(mxnet, Marker.MKLDNN)
        or _marked(mxnet, Marker.ONEDNN)
        or _linked(mxnet, "libmkldnn")
        or _absent(mxnet, "MKLDNN operators"),
        "cuda": _flag(known, "CUDA")
        or _linked(mxnet, "libcuda")
        or _linked(mxnet, "libcublas")
        or _gpu_code(mxnet)
        or _marked(mxnet, off=Marker.NO_CUDA),
        "cudnn": _flag(known, "CUDNN")
        or _imports(mxnet, "cudnnCreate")
        or _linked(mxnet, "libcudnn")
        or _marked(mxnet, Marker.CUDNN)
        or _absent(mxnet, "cuDNN operators"),
        "nccl": _flag(known, "NCCL")
        or _linked(mxnet, "libnccl")
        or _marked(mxnet, Marker.NCCL, Marker.NO_NCCL),
        "s3": _marked(mxnet, Marker.S3, Marker.NO_S3),
        "opencv": opencv,
        **_codec(known.codec, opencv),
        "turbojpeg": _marked(mxnet, Marker.TURBOJPEG)
        or _marked(mxnet, Marker.TURBOJPEG_INIT)
        or _imports(mxnet, "tjDecompress")
        or _absent(mxnet, "TurboJPEG code or imports"),
        "openmp": _openmp(known),
        "lapack": _lapack(known),
        "dist_kvstore": _flag(known, "DIST_KVSTORE")
        or _marked(mxnet, Marker.KVSTORE, Marker.NO_KVSTORE),
        "int64": _int64(known),
        "debug": _debug(known),
        **{name: _flag(known, flag) for name, flag in INSTRUCTION_FLAGS.items()},
        "cython": _cython(known.binding),
    }
    unknown = Feature("unknown", "neither the feature API nor the binary tells")
    return {name: found[name] or unknown for name in FEATURE_TITLES}


def opencv_options(opencv: Binary | None) -> dict[str, str]:
    """The lines of OpenCV's embedded build summary that bear on speed."""
    wanted = ("Configuration", "Baseline", "Dispatched code generation", "Parallel framework",
              "Intel IPP", "JPEG")  # fmt: skip
    options = {}
    for name in wanted:
        if opencv and (value := opencv.capture(Marker.OPENCV, rf"\n +{name}: +(.+)")):
            options[name] = re.sub(r"\S*/", "", value.strip())  # the builder's paths say nothing
    return options
