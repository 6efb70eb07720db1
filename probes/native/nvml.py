"""Asks NVIDIA's management library for the GPUs and the driver. It starts no CUDA context."""
import ctypes
import os

from ..core.protocol import text

MYPY = False
if MYPY:
    from typing import Any, Dict, List, Optional


class Memory(ctypes.Structure):
    _fields_ = [(name, ctypes.c_ulonglong) for name in ("total", "free", "used")]


def ask(nvml, name, *arguments):
    # type: (Any, str, *Any) -> bool
    """Whether it answered. An old driver lacks some functions."""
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
    uuid = string(nvml, "nvmlDeviceGetUUID", handle) or ""
    return {
        "name": string(nvml, "nvmlDeviceGetName", handle) or "an NVIDIA GPU",
        "capability": "%d.%d" % (major.value, minor.value) if known else None,
        "memory_bytes": memory.total if sized else None,
        # The UUID itself stays here: only which entries of CUDA_VISIBLE_DEVICES it begins with.
        "named_by": [at for at, entry in enumerate(chosen)
                     if entry.startswith("GPU-") and uuid.startswith(entry)],
    }


def describe():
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
