"""What a worker (`probes/entry/worker.py`) answers to each request.

Those that a survey also asks for, `Located` and `Loaded`, are in `facts/survey.py`.
"""

from typing import Literal

from msgspec import Struct


class Prepared(Struct, frozen=True):
    """To `prepare`. The error is against NumPy's result, and zero unless a check was asked for."""

    unsupported: str | None = None
    error: float = 0.0
    tolerance: float = 0.0


class Block(Struct, frozen=True):
    """To `block`."""

    seconds: float  # for each call
    cores: float | None = None  # how many it kept busy


class Activity(Struct, frozen=True):
    """In place of an answer: what a worker and its children have done so far."""

    cpu_seconds: float
    moved: int  # bytes read and written


class ScriptFailure(Struct, frozen=True):
    """A script exited with a `status`, or raised an `error`. A hung one gives only `places`."""

    status: int | bool | None = None  # sys.exit takes either
    error: str = ""
    places: tuple[str, ...] = ()
    refusal: str | None = None  # what is wrong with the model or the module's name, if anything


class ScriptState(Struct, frozen=True):
    """In every answer to `workload`, beside whatever was asked for."""

    library: str | None  # None until the script has imported MXNet
    failed: ScriptFailure | None = None
    ended: bool = False
    unsupported: str | None = None
    holder: int | None = None  # a command's process that has just loaded MXNet
    given_up: Literal["time", "flood"] | None = None  # a command's first run


class Served(Struct, frozen=True):
    """To `serve`."""

    latencies: list[float]  # seconds for each batch


class Memory(Struct, frozen=True):
    """To `memory`."""

    size: int | None  # in bytes


OutputValues = list[list[float | None]]  # some of each output; None is NaN or infinite


class ModelOutputs(Struct, frozen=True):
    """To `model_outputs`."""

    digest: str  # of the weights and the input
    shapes: list[list[int]]
    values: OutputValues
    again: OutputValues  # from a second pass
    half: bool  # it computes in float16
    chooses: bool  # it ranks or rounds
