"""Records the time of each operator, on one side or on both."""

from typing import Literal

from msgspec import Struct

from buildcheck.model.marks import OperatorText, Sentence

Phase = Literal["forward", "backward", "both"]
RowKind = Literal["operator", "fused", "bulk", "outside"]
OUTSIDE = "outside operators"


class OperatorCost(Struct, frozen=True):
    """One side of a row, for one unit of work."""

    seconds: float = 0.0
    calls: float = 0.0
    names: tuple[OperatorText, ...] = ()  # as this side's profiler wrote them


class OperatorRow(Struct, frozen=True, kw_only=True):
    name: OperatorText
    phase: Phase
    kind: RowKind
    operators: tuple[OperatorText, ...] = ()  # several where either side fused or bulked them
    target: OperatorCost
    reference: OperatorCost | None = None  # null in a one-sided table
    share: float | None = None  # of the gap; null when there is none. One-sided: of the time

    @property
    def ratio(self) -> float | None:
        if self.reference and self.reference.seconds and self.target.seconds:
            return self.target.seconds / self.reference.seconds
        return None


class OperatorTable(Struct, frozen=True, kw_only=True):
    """Rows come largest share first. Each total is the sum of that side's rows."""

    unit: Sentence  # the work that the seconds are for, as in "batch"
    target_seconds: float
    reference_seconds: float | None = None
    rows: tuple[OperatorRow, ...] = ()
    notes: tuple[OperatorText, ...] = ()
