"""Holds the user's script as it was first timed, and profiles it on demand."""

from dataclasses import dataclass
from functools import cached_property

from buildcheck.targets.observe import Side
from buildcheck.timing.workloads import profiling
from buildcheck.timing.workloads.runs import Runs


@dataclass(frozen=True)
class TimedWorkload:
    _runs: Runs
    _target: Side  # as the user has it
    pace: float  # seconds per batch on the target
    own_variables: frozenset[str]  # those that it sets itself

    @property
    def unit(self) -> str | None:
        """Name the unit of work that is timed as one batch."""
        return self._runs.schedule.unit if self._runs.schedule else None

    @cached_property
    def counts(self) -> profiling.Counts | None:
        """Count the workload's calls and waits."""
        return profiling.counts(self._runs, self._target)

    @cached_property
    def lines(self) -> list[profiling.Line]:
        """List the lines where Python spends its time."""
        return profiling.lines(self._runs, self._target)

    @cached_property
    def contents(self) -> profiling.Contents | None:
        """Find out what the workload's arrays hold."""
        return self.contents_on(self._target)

    def contents_on(self, side: Side) -> profiling.Contents | None:
        return profiling.contents(self._runs, side)
