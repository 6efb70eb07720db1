"""Asks NVML for the GPUs and the driver, and libcuda for the rest. It starts no CUDA context."""
import ctypes
import os

from ..core.hints import Any, Dict, List, Optional
from ..core.protocol import text

COMPUTE_MODE, MAJOR, MINOR = 20, 75, 76  # of CUdevice_attribute


class Memory(ctypes.Structure):
    _fields_ = [(name, ctypes.c_ulonglong) for name in ("total", "free", "used")]


def ask(nvml, name, *arguments):
    # type: (Any, str, *Any) -> bool
    """Call a function, and tell whether it answered. An old driver lacks some."""
    return hasattr(nvml, name) and getattr(nvml, name)(*arguments) == 0


def string(nvml, name, *handle):
    # type: (Any, str, *Any) -> Optional[str]
    buffer = ctypes.create_string_buffer(96)
    return text(buffer.value) if ask(nvml, name, *(handle + (buffer, 96))) else None


def device(nvml, index, chosen):
    # type: (Any, int, List[str]) -> Optional[Dict[str, Any]]
    handle, major, minor, memory = ctypes.c_void_p(), ctypes.c_int(), ctypes.c_int(), Memory()
    if not ask(nvml, "nvmlDeviceGetHandleByIndex_v2", index, ctypes.byref(handle)):
        return None  # as for a GPU that a container may not open
    known = ask(nvml, "nvmlDeviceGetCudaComputeCapability", handle, ctypes.byref(major),
                ctypes.byref(minor))
    sized = ask(nvml, "nvmlDeviceGetMemoryInfo", handle, ctypes.byref(memory))
    mode = ctypes.c_int()
    has_mode = ask(nvml, "nvmlDeviceGetComputeMode", handle, ctypes.byref(mode))
    uuid = string(nvml, "nvmlDeviceGetUUID", handle) or ""
    return {
        "name": string(nvml, "nvmlDeviceGetName", handle) or "an NVIDIA GPU",
        "capability": "%d.%d" % (major.value, minor.value) if known else None,
        "memory_bytes": memory.total if sized else None,
        "mode": mode.value if has_mode else None,
        # The UUID itself stays here: only which entries of CUDA_VISIBLE_DEVICES it begins with.
        "named_by": [at for at, entry in enumerate(chosen)
                     if entry.startswith("GPU-") and uuid.startswith(entry)],
    }


def by_nvml():
    # type: () -> Dict[str, Any]
    try:
        nvml = ctypes.CDLL("libnvidia-ml.so.1")
    except OSError:
        return {"installed": False}
    status = nvml.nvmlInit_v2()
    if status:
        nvml.nvmlErrorString.restype = ctypes.c_char_p
        return {"error": text(nvml.nvmlErrorString(status)), "status": status}
    count, cuda = ctypes.c_uint(), ctypes.c_int()
    ask(nvml, "nvmlDeviceGetCount_v2", ctypes.byref(count))
    ask(nvml, "nvmlSystemGetCudaDriverVersion", ctypes.byref(cuda))
    chosen = [entry.strip() for entry in os.getenv("CUDA_VISIBLE_DEVICES", "").split(",")]
    devices = [device(nvml, index, chosen) for index in range(count.value)]
    return {"driver": string(nvml, "nvmlSystemGetDriverVersion"), "cuda": cuda.value,
            "devices": [found for found in devices if found]}


def cuda_device(cuda, number):
    # type: (Any, int) -> Dict[str, Any]
    handle, memory, name = ctypes.c_int(), ctypes.c_size_t(), ctypes.create_string_buffer(96)
    ask(cuda, "cuDeviceGet", ctypes.byref(handle), number)

    def attribute(which):
        # type: (int) -> Optional[int]
        value = ctypes.c_int()
        known = ask(cuda, "cuDeviceGetAttribute", ctypes.byref(value), which, handle)
        return value.value if known else None

    ask(cuda, "cuDeviceGetName", name, 96, handle)
    ask(cuda, "cuDeviceTotalMem_v2", ctypes.byref(memory), handle)
    major = attribute(MAJOR)
    return {"name": text(name.value) or "an NVIDIA GPU",
            "capability": "%d.%d" % (major, attribute(MINOR) or 0) if major else None,
            "memory_bytes": memory.value or None, "mode": attribute(COMPUTE_MODE)}


def by_cuda():
    # type: () -> Dict[str, Any]
    """List the GPUs that CUDA_VISIBLE_DEVICES leaves, in the order of mx.gpu(N)."""
    try:
        cuda = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return {}
    count, version = ctypes.c_int(), ctypes.c_int()
    if not ask(cuda, "cuInit", 0) or not ask(cuda, "cuDeviceGetCount", ctypes.byref(count)):
        return {}
    ask(cuda, "cuDriverGetVersion", ctypes.byref(version))
    return {"cuda": version.value,
            "cuda_devices": [cuda_device(cuda, number) for number in range(count.value)]}


def describe():
    # type: () -> Dict[str, Any]
    """Ask NVML, and also CUDA for a Jetson or for the numbers of unlike GPUs."""
    found = by_nvml()
    capabilities = set(each["capability"] for each in found.get("devices", ()))
    if len(capabilities) != 1 or None in capabilities:
        found.update(by_cuda())
    return found
