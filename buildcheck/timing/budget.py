"""Tracks how much of the time that --budget gives is left."""

import time
from dataclasses import dataclass
from functools import cached_property

SHORT_PAIR = 5.0  # seconds


@dataclass
class Budget:
    seconds: float | None = None
    used_in_trials: float = 0.0  # by runs of a workload before the first timing
    pair_seconds: float = 0.0  # the time for one run of the workload on each side

    @cached_property
    def _end(self) -> float | None:
        """Return when the budget ends. It starts at the first timing, so downloads are free."""
        return time.monotonic() + self.seconds - self.used_in_trials if self.seconds else None

    @property
    def deadline(self) -> float | None:
        """Return the time after which most of another pair of runs would exceed the budget."""
        return self._end and self._end - self.pair_seconds / 2

    @property
    def spent(self) -> bool:
        return self.deadline is not None and time.monotonic() >= self.deadline

    @property
    def allows_profiling(self) -> bool:
        """Allow a profile beyond the budget if the runs are short, so that it adds little."""
        if not self.seconds or not self.spent:
            return True
        return self.pair_seconds < max(SHORT_PAIR, self.seconds / 8)
