"""How the user's script or model was timed, and what was left out of the timing."""

from typing import Literal

from msgspec import Struct


class Start(Struct, frozen=True):
    """Seconds in one run on one side, before the batches that were timed."""

    side: Literal["target", "reference"]
    start_up: float  # from the script's first line to its first batch
    first_batch: float | None = None


class WorkloadRun(Struct, frozen=True, kw_only=True):
    title: str
    unit: str  # what the samples are seconds per: "batch", "operator call", "run" ...
    boundary: str  # what separates one unit from the next
    skipped: int  # units left out at the start of each run
    per_block: int
    runs: int  # how often it was started, on both sides together
    starts: tuple[Start, ...] = ()
    own_variables: tuple[str, ...] = ()  # those that bear on speed and that the script sets
