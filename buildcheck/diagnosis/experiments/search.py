"""Runs the experiments: first for the gap between the sides, then for the target by itself."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from buildcheck import causes
from buildcheck.causes.base import SENTINELS, Suspect
from buildcheck.diagnosis.experiments import experiment
from buildcheck.diagnosis.experiments.experiment import Trial
from buildcheck.diagnosis.experiments.investigation import Investigation
from buildcheck.model.results import Experiment, KernelResult

SMALLEST_SHARE = 0.1  # of some kernel's gap; less is an effect, but not this gap's cause


@dataclass
class Tested:
    """A suspect, its experiment, and how much of each kernel's gap it closed."""

    suspect: Suspect
    trial: Trial | None
    for_gap: bool
    closed: dict[str, float] = field(default_factory=dict)
    after_others: bool = False  # earlier proven changes were in place

    @property
    def experiment(self) -> Experiment | None:
        return self.trial.experiment if self.trial else None

    @property
    def proven(self) -> bool:
        return self.experiment is not None and self.experiment.outcome == "proven"

    @property
    def refuted(self) -> bool:
        return self.experiment is not None and self.experiment.outcome == "ruled-out"


def _effect(result: KernelResult) -> float:
    """The suspect's cost on this kernel; where that is unsettled, the least that it can be."""
    ratio = result.ratio if result.status == "slower" else result.low
    return max(0.0, math.log(ratio or 1))


def _closed(done: Trial, gaps: Mapping[str, float]) -> dict[str, float]:
    return {r.name: min(_effect(r), gaps[r.name]) for r in done.experiment.kernels}


def _gap_suspects(investigation: Investigation) -> Iterator[Suspect]:
    for family in causes.families(investigation.case.on_gpu):
        seen: set[str] = set()
        # Detect anew after each experiment: a proven change can remove the next suspect.
        while found := next(
            (s for s in family.detect(investigation.case) if s.code not in seen), None
        ):
            seen.add(found.code)
            yield found
        yield from family.search_gap(investigation)


def _rescale(lasting: list[Tested], whole: Mapping[str, float], left: Mapping[str, float]) -> None:
    """Where the remainder was timed, the causes' parts are made to add up to the rest."""
    for name, remainder in left.items():
        if total := sum(entry.closed.get(name, 0.0) for entry in lasting):
            for entry in lasting:
                if name in entry.closed:
                    entry.closed[name] *= max(0.0, whole[name] - remainder) / total


def explain_gap(investigation: Investigation) -> list[Tested]:
    tested: list[Tested] = []
    lasting: list[Tested] = []
    passing: list[Tested] = []
    gaps = investigation.gaps
    whole = dict(gaps.open)
    for suspect in _gap_suspects(investigation) if gaps.open else ():
        change = suspect.change
        if not change or not suspect.differs or not (slow := investigation.slow(suspect.predicts)):
            continue
        done = experiment.run(investigation, change, slow, for_gap=True)
        investigation.notes.tried.add(suspect.code)
        entry = Tested(suspect, done, for_gap=True, after_others=bool(investigation.touched))
        tested.append(entry)
        if not entry.proven or not done.changed:
            continue
        closed = _closed(done, gaps.open)
        if not any(
            closed[r.name] >= SMALLEST_SHARE * investigation.gap(r.name) for r in done.helped
        ):
            entry.trial = done.with_outcome("inconclusive")
            continue
        entry.closed = closed
        (lasting if change.lasting else passing).append(entry)
        if change.lasting:
            investigation.keep(done.changed, change.side == "target", change.variables)
            gaps.close(closed)
    investigation.slow(investigation.kernels)  # so that what is left was timed, not only estimated
    _rescale(lasting, whole, gaps.timed)
    # A change that could not stay in place gets only what the lasting ones left over.
    for entry in passing:
        entry.closed = {n: min(part, gaps.open.get(n, 0)) for n, part in entry.closed.items()}
        gaps.close(entry.closed)
    return tested


def _gain_suspects(investigation: Investigation) -> Iterable[Suspect]:
    for family in causes.families_by_stage(investigation.case.on_gpu):
        yield from (
            s
            for s in family.detect(investigation.case)
            if s.change and not investigation.was_tried(s.code)
        )
        yield from family.search_gain(investigation)


def seek_gains(investigation: Investigation) -> list[Tested]:
    tested = []
    for suspect in _gain_suspects(investigation):
        change = suspect.change
        if change is None:
            tested.append(Tested(suspect, None, for_gap=False))
            continue
        few = len(suspect.predicts) <= len(SENTINELS)
        names = investigation.among(suspect.predicts if few else SENTINELS, suspect.predicts)
        if not suspect.alone or change.side != "target" or not names:
            continue
        after_others = investigation.target is not investigation.original
        done = experiment.run(investigation, change, names, for_gap=False)
        investigation.notes.tried.add(suspect.code)
        entry = Tested(suspect, done, for_gap=False, after_others=after_others)
        if change.rewrites:  # a second way to prove one cause replaces the first
            tested = [earlier for earlier in tested if earlier.suspect.code != suspect.code]
        tested.append(entry)
        if entry.proven:
            investigation.notes.proven.add(suspect.code)
        if (
            entry.proven
            and done.changed
            and change.lasting
            and not experiment.costs(done.experiment)
        ):
            investigation.keep(done.changed, True, change.variables)
    return tested
