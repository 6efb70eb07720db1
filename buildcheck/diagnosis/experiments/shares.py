"""Shares out one gap among its causes, so that no time is counted twice."""

import math
from collections.abc import Collection, Mapping
from itertools import combinations

from buildcheck.causes.base import Case
from buildcheck.model import kernels
from buildcheck.model.kernels import WORKLOAD
from buildcheck.model.operators import OperatorRow

SMALLEST_SHARE = 0.1  # of some kernel's gap; less is an effect, but not this gap's cause


class Shares:
    """Lets causes claim their parts in turn.

    A gap or a part is the logarithm of a ratio of times. Shares are of the slower kernels that
    decide the verdict. A workload's are of its extra seconds, as in its operator table.
    """

    def __init__(self, whole: Mapping[str, float], case: Case) -> None:
        self._whole = {name: whole[name] for name in kernels.deciding(whole, case.on_gpu)}
        self._unclaimed = dict(self._whole)
        self._mix = case.mix
        # The workload's times with the claimed changes in place, in units of the reference's.
        self._target, self._reference = math.exp(whole.get(WORKLOAD, 0.0)), 1.0
        self._claims: list[tuple[Collection[str], float]] = []
        self.refused = 0.0  # the share that changes closed, but not in their own operators

    @property
    def rest(self) -> float:
        """Give the share of a workload's gap that no cause has claimed."""
        return max(0.0, 1 - sum(share for _, share in self._claims))

    def _held_by(self, predicted: Collection[str]) -> float:
        table = self._mix.table
        shared_out = table and table.reference_seconds and any(row.share for row in table.rows)
        return self._mix.gap_in(predicted) if shared_out and WORKLOAD not in predicted else 1.0

    def room(self, predicted: Collection[str]) -> float:
        """Give the most of a workload's gap still open to a cause of these kernels."""
        room = self.rest
        # No group of causes may have more than the operators that they slow between them.
        for size in range(len(self._claims) + 1):
            for group in combinations(self._claims, size):
                together = set(predicted).union(*(theirs for theirs, _ in group))
                room = min(room, self._held_by(together) - sum(share for _, share in group))
        return max(0.0, room)

    def unclaimed_rows(self) -> list[OperatorRow]:
        """List the workload's operators that none of the causes can slow."""
        claimed = set().union(*(predicted for predicted, _ in self._claims))
        return [] if WORKLOAD in claimed else self._mix.rows_outside(claimed)

    def claim(
        self, parts: Mapping[str, float], predicted: Collection[str], on_target: bool = True
    ) -> float | None:
        """Claim and return the share of a cause whose change, on either side, closed `parts`."""
        if WORKLOAD in self._whole:
            return rounded(self._of_the_workload(parts.get(WORKLOAD, 0.0), predicted, on_target))
        taken = {name: min(parts.get(name, 0.0), gap) for name, gap in self._unclaimed.items()}
        self._unclaimed = {name: gap - taken[name] for name, gap in self._unclaimed.items()}
        return rounded(sum(taken.values()) / sum(self._whole.values())) if taken else None

    def claim_remainder(
        self, left: Mapping[str, float], predicted: Collection[str]
    ) -> float | None:
        """Claim and return the share of the unclosed gap that lies in the `predicted` kernels."""
        if WORKLOAD not in left:
            return self.claim(left, predicted)
        self._claims.append((predicted, share := self.room(predicted)))
        return rounded(share)

    def _of_the_workload(self, part: float, predicted: Collection[str], on_target: bool) -> float:
        if not part:
            return 0.0
        before = self._target - self._reference
        if on_target:
            self._target /= math.exp(part)
        else:
            self._reference *= math.exp(part)
        closed = (before - (self._target - self._reference)) / math.expm1(self._whole[WORKLOAD])
        share = min(closed, self.room(predicted))
        self.refused += min(closed, self.rest) - share
        self._claims.append((predicted, share))
        return share


def rounded(share: float) -> float | None:
    """Round down, so that the shares never add up to more than the whole."""
    return math.floor(1000 * share + 1e-6) / 1000 or None
