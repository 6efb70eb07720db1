"""Records what pasted text states beyond the facts that a live build has too."""

from typing import Literal

from msgspec import Struct

from buildcheck.model.cpus import Cpus
from buildcheck.model.marks import Code, CpuModel, Foreign, Public, Sentence
from buildcheck.model.messages import Message
from buildcheck.model.operators import OperatorCost

PROFILER_TABLE = "profiler table"

Program = Literal["R", "Java", "Perl", "Julia", "program", "linker"]


class IgnoredOption(Struct, frozen=True):
    """A build option that does not do what it seems to, and raises no error."""

    option: Foreign  # as NAME=VALUE
    reason: Sentence
    remedy: Foreign


class TensorFlowLog(Struct, frozen=True):
    """What TensorFlow said about itself. None of it is a fact about MXNet."""

    missing: tuple[Foreign, ...] = ()
    unused_instructions: tuple[Foreign, ...] = ()


class PrimitiveTime(Struct, frozen=True):
    """What MKLDNN's verbose log adds up to, for one implementation of one operator."""

    operator: Foreign
    implementation: Foreign
    seconds: float


class Paste(Struct, frozen=True, kw_only=True):
    kinds: tuple[Foreign, ...] = ()  # the kinds of evidence that were recognised
    cpu_model: CpuModel | None = None
    cpu_flags: tuple[Code, ...] = ()
    logical_cpus: int | None = None
    physical_cores: int | None = None
    cpus: Cpus | None = None  # those that the process may use
    cpu_details: dict[Foreign, Foreign] = {}  # lscpu's lines on cores, sockets and the hypervisor
    system: Public | None = None
    release: Public | None = None
    platform: Foreign | None = None
    lost_marks: bool = False  # a feature list whose check marks did not survive the pasting
    ignored_options: tuple[IgnoredOption, ...] = ()
    primitives: tuple[PrimitiveTime, ...] = ()  # the costliest first
    profiles: tuple[dict[Foreign, OperatorCost], ...] = ()  # profiler tables, the slower first
    tensorflow: TensorFlowLog | None = None
    lacks_gpu_code: bool = False  # MXNet failed with "no kernel image is available"
    doubts: dict[Foreign, Foreign] = {}  # what is ambiguous in the text, and how it was read
    distribution: Public | None = None  # of Linux, as in "Ubuntu 18.04"
    messages: tuple[Message, ...] = ()  # of a running MXNet
    defaults: dict[Foreign, Foreign] = {}  # features and "blas" that only a default gives, and why
    unsure_flags: tuple[Foreign, ...] = ()  # slow compiler flags named, but not seen in force
    program: Program | None = None  # what fails to load the library, if it is not Python
    imported: bool = False  # it shows MXNet's own version or features, so the import worked
    cuda_toolkits: tuple[Foreign, ...] = ()  # the versions that the text shows installed

    @property
    def stopped(self) -> bool:
        return self.lacks_gpu_code or any(message.fatal for message in self.messages)

    @property
    def only_tensorflow(self) -> bool:
        return self.kinds == ("TensorFlow log",)
