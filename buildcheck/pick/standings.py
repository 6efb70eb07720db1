"""The candidates of a race, and what the heats so far say of each."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean

from msgspec import structs

from buildcheck.model.facts import Failure
from buildcheck.targets.launch import Changes
from buildcheck.targets.observe import MxnetSide
from buildcheck.timing.bench import statistics

# Until repeats tell how much fresh processes differ, it is taken to be this, with this weight.
USUAL_SPREAD, USUAL_WEIGHT = 0.05, 3


@dataclass(frozen=True, eq=False)
class Build:
    wheel: str | None  # None: the installed build
    side: MxnetSide
    knobs: Mapping[str, Sequence[Changes]]  # each setting that can matter, and its other values
    distance: int = 0  # from today's build: the lower, the smaller the change


@dataclass(eq=False)
class Entry:
    """A build, with some of its knobs turned."""

    build: Build
    turned: Mapping[str, Changes]
    logs: dict[int, float] = field(default_factory=dict)  # by heat: of its time over one rival's
    failure: Failure | None = None

    @property
    def env(self) -> dict[str, str | None]:
        return {name: value for its in self.turned.values() for name, value in its.items()}

    @property
    def effort(self) -> tuple[bool, int]:
        """Any variables are a smaller change than another wheel."""
        return self.build.wheel is not None, len(self.turned)

    @property
    def side(self) -> MxnetSide:
        side = self.build.side.changed(self.env) if self.turned else self.build.side
        if count := self.env.get("OMP_NUM_THREADS"):  # it decides how many may start at once
            facts = side.snapshot
            openmp = structs.replace(facts.openmp, threads=int(count))
            blas = structs.replace(facts.blas, threads=int(count))
            return replace(side, snapshot=structs.replace(facts, openmp=openmp, blas=blas))
        return side


def _levels(heats: Mapping[int, Sequence[Entry]]) -> dict[int, float]:
    """By least squares, as in any design with incomplete blocks."""
    import numpy as np

    runs = [(heat, entry) for heat, its in heats.items() for entry in its]
    unknowns = [*heats, *dict.fromkeys(entry for _, entry in runs)]
    design = np.zeros((len(runs), len(unknowns)))
    for row, (heat, entry) in enumerate(runs):
        design[row, [unknowns.index(heat), unknowns.index(entry)]] = 1
    solved = np.linalg.lstsq(design, [entry.logs[heat] for heat, entry in runs], rcond=None)[0]
    return dict(zip(heats, solved.tolist(), strict=False))


def _score(entry: Entry, levels: Mapping[int, float]) -> float:
    return fmean([log - levels[heat] for heat, log in entry.logs.items()] or [0.0])


class Standings:
    """Each entry's score is the logarithm of its time over today's.

    Times compare only within a heat. Those who ran in several link the heats, even if they have
    failed since.
    """

    def __init__(self, today: Entry, entries: Sequence[Entry]) -> None:
        self._today = today
        linking = [entry for entry in entries if len(entry.logs) > 1 or entry is today]
        self._links: dict[int, list[Entry]] = {}
        for entry in linking:
            for heat in entry.logs:
                self._links.setdefault(heat, []).append(entry)
        levels = _levels(self._links)
        timed = [entry for entry in entries if entry.logs or entry is today]
        scores = {entry: _score(entry, levels) for entry in timed}
        misses = [log - scores[e] - levels[h] for e in linking for h, log in e.logs.items()]
        self._degrees = max(0, len(misses) - len(linking) - len(levels) + 1) + USUAL_WEIGHT
        squares = sum(miss**2 for miss in misses) + USUAL_WEIGHT * USUAL_SPREAD**2
        self.spread = math.sqrt(squares / self._degrees)
        self.scores = {e: score - scores[today] for e, score in scores.items() if not e.failure}
        self.ranked = sorted(self.scores, key=self.scores.__getitem__)

    def error(self, entry: Entry) -> float:
        """Of its score, beside the others'. A heat's level is only as sure as its links make it."""
        links = [sum(other is not entry for other in self._links[heat]) for heat in entry.logs]
        variance = sum(1 + 1 / max(1, count) for count in links) / len(links) ** 2 if links else 1
        return self.spread * math.sqrt(variance)

    def hope(self, entry: Entry, errors: float = 2) -> float:
        """The best score that it may yet turn out to have."""
        return self.scores[entry] - errors * self.error(entry)

    def interval(self, entry: Entry) -> tuple[float, float, float]:
        """Its ratio to today's, and the ends of a 95% interval."""
        error = math.hypot(self.error(entry), self.spread / math.sqrt(len(self._today.logs)))
        reach = statistics.t_quantile(statistics.FALSE_ALARM_RATE, self._degrees) * error
        score = self.scores[entry]
        return math.exp(score), math.exp(score - reach), math.exp(score + reach)
