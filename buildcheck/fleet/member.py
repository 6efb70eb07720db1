"""What has been learnt about one node, before it is compared."""

from dataclasses import dataclass

from buildcheck.facts.survey import Timing
from buildcheck.model.facts import Snapshot


@dataclass(eq=False)
class Member:
    name: str
    snapshot: Snapshot | None = None
    problem: str | None = None  # why there is no snapshot
    timings: tuple[Timing, ...] = ()
    untimed: str = "only a live node, or a collector run with --measure, is timed"
    host_mark: str | None = None
    file: str | None = None  # that holds its collector's output
