"""Shares out one gap among its causes, so that no time is counted twice."""

import math
from collections.abc import Collection, Mapping, Sequence
from itertools import combinations

from msgspec.structs import replace

from buildcheck.model import kernels
from buildcheck.model.kernels import WORKLOAD
from buildcheck.model.operators import OperatorRow
from buildcheck.model.results import Finding
from buildcheck.timing.workloads.operator_mix import OperatorMix

SMALLEST_SHARE = 0.1  # of some kernel's gap; less is an effect, but not this gap's cause


class Account:
    """Causes claim their parts in turn. A gap or a part is the logarithm of a ratio of times.

    Shares are of the kernels that decide the verdict, where those are slower. A workload's are
    shares of its extra seconds, as in its operator table.
    """

    def __init__(self, whole: Mapping[str, float], mix: OperatorMix) -> None:
        self._whole = {name: whole[name] for name in kernels.deciding(whole)}
        self._unclaimed = dict(self._whole)
        self._mix = mix
        # The workload's times with the claimed changes in place, in units of the reference's.
        self._target, self._reference = math.exp(whole.get(WORKLOAD, 0.0)), 1.0
        self._claims: list[tuple[Collection[str], float]] = []
        self.refused = 0.0  # the share that changes closed, but not in their own operators

    @property
    def rest(self) -> float:
        """The share of a workload's gap that no cause has."""
        return max(0.0, 1 - sum(share for _, share in self._claims))

    def _held_by(self, predicted: Collection[str]) -> float:
        table = self._mix.table
        shared_out = table and table.reference_seconds and any(row.share for row in table.rows)
        return self._mix.gap_in(predicted) if shared_out and WORKLOAD not in predicted else 1.0

    def room(self, predicted: Collection[str]) -> float:
        """The largest share of a workload's gap that a cause of these kernels can still have."""
        room = self.rest
        # No group of causes may have more than the operators that they slow between them.
        for size in range(len(self._claims) + 1):
            for group in combinations(self._claims, size):
                together = set(predicted).union(*(theirs for theirs, _ in group))
                room = min(room, self._held_by(together) - sum(share for _, share in group))
        return max(0.0, room)

    def unclaimed_rows(self) -> list[OperatorRow]:
        """The workload's operators that none of the causes can slow."""
        claimed = set().union(*(predicted for predicted, _ in self._claims))
        return [] if WORKLOAD in claimed else self._mix.rows_outside(claimed)

    def claim(
        self, parts: Mapping[str, float], predicted: Collection[str], on_target: bool = True
    ) -> float | None:
        """The share of a cause whose change closed these parts, on the one side or the other."""
        if WORKLOAD in self._whole:
            return _rounded(self._of_the_workload(parts.get(WORKLOAD, 0.0), predicted, on_target))
        taken = {name: min(parts.get(name, 0.0), gap) for name, gap in self._unclaimed.items()}
        self._unclaimed = {name: gap - taken[name] for name, gap in self._unclaimed.items()}
        return _rounded(sum(taken.values()) / sum(self._whole.values())) if taken else None

    def claim_remainder(
        self, left: Mapping[str, float], predicted: Collection[str]
    ) -> float | None:
        """The share of what no experiment closed, as far as it is in work like these kernels."""
        if WORKLOAD not in left:
            return self.claim(left, predicted)
        self._claims.append((predicted, share := self.room(predicted)))
        return _rounded(share)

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


def _rounded(share: float) -> float | None:
    """Downwards, so that rounding takes no share past a limit."""
    return math.floor(1000 * share + 1e-6) / 1000 or None


def within_the_whole(findings: Sequence[Finding]) -> list[Finding]:
    """Steps that divide a share round its parts, which can take the sum past 1."""
    total = sum(finding.share or 0 for finding in findings)
    if round(total, 9) <= 1:
        return list(findings)
    return [replace(f, share=_rounded(f.share / total)) if f.share else f for f in findings]
