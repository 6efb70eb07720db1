"""How the user's script or model was timed, and what was left out of the timing."""

from typing import Literal

from msgspec import Struct

from buildcheck.model.hotspots import Share

Method = Literal["overlay", "landlock", "container", "copy", "off"]
# What becomes of a script's writes. The safest comes first.
WRITES: dict[Method, str] = {
    "overlay": "its writes go to a layer that is thrown away",
    "container": "it writes only to its container, and to a copy of its folder",
    "landlock": "it writes to a copy of its folder; Landlock refuses writes elsewhere",
    "copy": "it writes to a copy of its folder, but writes elsewhere are real",
    "off": "it writes to your real files (--allow-writes)",
}


class Start(Struct, frozen=True):
    """Seconds in one run on one side, before the batches that were timed."""

    side: Literal["target", "reference"]
    start_up: float  # from the script's first line to its first batch
    first_batch: float | None = None


class SideWork(Struct, frozen=True, kw_only=True):
    """What one side did in a unit of its work. Null where that could not be seen."""

    side: Literal["target", "reference"]
    seconds: float
    waiting_share: float | None = None  # for data
    batch_size: int | None = None  # these three are of the network's largest input
    dtype: str | None = None
    layout: str | None = None
    threads: int | None = None
    hotspots: tuple[Share, ...] = ()


class WorkloadRun(Struct, frozen=True, kw_only=True):
    title: str
    unit: str  # what the samples are seconds per: "batch", "operator call", "run" ...
    boundary: str  # what separates one unit from the next
    skipped: int  # units left out at the start of each run
    per_block: int
    runs: int  # how often it was started, on both sides together
    starts: tuple[Start, ...] = ()
    own_variables: tuple[str, ...] = ()  # those that bear on speed and that the script sets
    protection: Method | None = None  # of the user's files from a script's writes
    changed_files: tuple[str, ...] = ()  # while it ran, where "copy" could not prevent that
    against_title: str | None = None  # if the reference ran something else
