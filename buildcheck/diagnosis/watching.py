"""Watches each side of a workload by itself, with the runs that the experiments have not made."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from buildcheck import wording
from buildcheck.causes.base import Case
from buildcheck.causes.workload.timed import TimedWorkload
from buildcheck.diagnosis import sides, unlike
from buildcheck.diagnosis.experiments.samples import Samples
from buildcheck.model.kernels import WORKLOAD
from buildcheck.model.results import Finding
from buildcheck.model.workload import SideWork
from buildcheck.profiles import places
from buildcheck.profiles.native import NativeProfile
from buildcheck.targets.observe import MxnetSide
from buildcheck.timing.lab import Lab
from buildcheck.timing.workloads import profiling
from buildcheck.timing.workloads.runs import ROLES


@dataclass
class Watch:
    lab: Lab
    target: MxnetSide
    reference: MxnetSide | None
    case: Case
    workload: TimedWorkload
    samples: Samples | None

    @cached_property
    def _timed(self) -> list[tuple[MxnetSide, float]]:
        """The sides that ran, with their seconds."""
        pace, ratio = self.workload.pace, self.case.results[WORKLOAD].ratio
        if self.reference and ratio:
            return [(self.target, pace), (self.reference, pace / ratio)]
        return [(self.target, pace)]

    @property
    def _wanted(self) -> bool:
        return any(s.launch.other or not profiling.is_watchable(s) for s, _ in self._timed)

    @cached_property
    def _profiles(self) -> list[NativeProfile] | None:
        if self.samples and WORKLOAD in self.samples.found:
            return self.samples.profiles.get(WORKLOAD)
        samples = Samples(self.lab, self.target, self.reference or self.target)
        slowest = {WORKLOAD: max(seconds for _, seconds in self._timed)}
        return samples.take([side for side, _ in self._timed], slowest).get(WORKLOAD)

    @cached_property
    def _counts(self) -> list[profiling.Counts | None]:
        theirs = (profiling.counts(self.lab.workload_runs, side) for side, _ in self._timed[1:])
        return [self.workload.counts, *theirs]

    @cached_property
    def sides(self) -> tuple[SideWork, ...]:
        if not self._wanted:
            return ()
        return tuple(
            sides.work(
                ROLES[index],
                side,
                seconds,
                self.lab.workload_runs.first_run_of(side),
                self._counts[index],
                self._profiles[index] if self._profiles else None,
            )
            for index, (side, seconds) in enumerate(self._timed)
        )

    def gap(self) -> Finding:
        behind = (self.case.results[WORKLOAD].ratio or 1) > 1
        order = (0, 1) if behind else (1, 0)
        (slower, seconds), (faster, _) = (self._timed[index] for index in order)
        found = []
        if profiles := self._profiles:
            ours, theirs = (
                places.Timed(self._timed[index][0].snapshot, profiles[index], self._timed[index][1])
                for index in order
            )
            found = places.compare(WORKLOAD, ours, theirs)
        table = None
        if faster.launch.other and behind:
            table = self.case.mix.table
        elif faster.launch.other:
            own = profiling.operators(self.lab.workload_runs, [slower], [seconds])
            table = None if isinstance(own, str) else own
        return unlike.finding(slower, faster, behind, found, table, self.sides)

    def not_seen(self) -> Iterator[str]:
        if not self._wanted:
            return
        runs = self.lab.workload_runs
        if not self._profiles and not self.samples:
            yield "hot spots (no samples, or too few)"
        if any(counts and counts.unseen_input for counts in self._counts):
            yield "waiting for data (tf.data is read inside the graph, where Python cannot see)"
        elif any(counts and not counts.saw_all_input for counts in self._counts):
            yield "waiting for data (no DataIter, DataLoader, tf.data or feed_dict was read)"
        if runs.skipped_launcher:
            yield "the launcher's part in some runs (it sets what was to be changed)"
        if behind := max(seen.left_behind for seen in runs.first_runs):
            yield f"what the command leaves running ({wording.count(behind, 'program')}, now ended)"
