"""Records the GPU code in a build, and the GPUs that it would run on."""

from typing import Literal

from msgspec import Struct

from buildcheck.model.marks import Foreign, Public, Sentence

ComputeMode = Literal["default", "exclusive", "prohibited"]


class GpuCode(Struct, frozen=True):
    """The compute capabilities, as in "8.6", that MXNet's own kernels were compiled for."""

    machine_code: tuple[Foreign, ...] = ()
    ptx: tuple[Foreign, ...] = ()


class Gpu(Struct, frozen=True):
    """Serial numbers and UUIDs are never recorded."""

    name: Foreign
    capability: Foreign | None
    memory_bytes: int | None = None
    visible: bool | None = True  # under CUDA_VISIBLE_DEVICES; None if that cannot be told
    number: int | None = None  # as in mx.gpu(N)
    compute_mode: ComputeMode | None = None


class Gpus(Struct, frozen=True):
    """What NVML says. With a `problem`, no devices means only that none was seen."""

    devices: tuple[Gpu, ...] = ()
    driver: Public | None = None
    cuda_version: Public | None = None  # the newest CUDA that the driver runs
    problem: Sentence | None = None
    chosen: int | None = None  # the number that --device names
