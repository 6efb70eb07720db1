"""The GPUs that NVML lists, and which of them CUDA_VISIBLE_DEVICES leaves to CUDA."""

import re
from collections.abc import Mapping, Sequence

from msgspec import Struct

from buildcheck.model.gpu import Gpu, Gpus

DRIVER_NOT_LOADED = 9


class Device(Struct, frozen=True):
    name: str
    capability: str | None
    memory_bytes: int | None
    named_by: tuple[int, ...] = ()  # the entries of CUDA_VISIBLE_DEVICES that begin its UUID


class Nvml(Struct, frozen=True):
    installed: bool = True
    error: str | None = None
    status: int = 0
    driver: str | None = None
    cuda: int = 0
    devices: tuple[Device, ...] = ()


def _chosen(devices: Sequence[Device], variable: str) -> list[int]:
    """CUDA reads the list up to its first entry that names no GPU."""
    chosen: list[int] = []
    for position, entry in enumerate(variable.split(",")):
        named = [index for index, device in enumerate(devices) if position in device.named_by]
        if number := re.match(r"\s*([0-9]{1,6})", entry):
            named = [int(number[1])] if int(number[1]) < len(devices) else []
        if len(named) != 1:
            break
        chosen += named
    return chosen


def _visibility(devices: Sequence[Device], environ: Mapping[str, str]) -> list[bool | None]:
    variable = environ.get("CUDA_VISIBLE_DEVICES")
    if variable is None:
        return [True] * len(devices)
    if "MIG-" in variable:
        return [None] * len(devices)
    chosen = _chosen(devices, variable)
    # NVML numbers GPUs by their bus. CUDA, unless told otherwise, puts the fastest first.
    numbered_alike = (
        environ.get("CUDA_DEVICE_ORDER") == "PCI_BUS_ID"
        or len({device.name for device in devices}) == 1
        or variable.strip().startswith("GPU-")
    )
    if 0 < len(set(chosen)) < len(devices) and not numbered_alike:
        return [None] * len(devices)
    return [index in chosen for index in range(len(devices))]


def describe(nvml: Nvml | None, environ: Mapping[str, str]) -> Gpus:
    if nvml is None:
        return Gpus(problem="NVML crashed or hung")
    if nvml.error:
        return Gpus(problem=None if nvml.status == DRIVER_NOT_LOADED else f"NVML: {nvml.error}")
    shown = _visibility(nvml.devices, environ)
    return Gpus(
        devices=tuple(
            Gpu(device.name, device.capability, device.memory_bytes, visible)
            for device, visible in zip(nvml.devices, shown, strict=True)
        ),
        driver=nvml.driver,
        cuda_version=f"{nvml.cuda // 1000}.{nvml.cuda % 1000 // 10}" if nvml.cuda else None,
    )
