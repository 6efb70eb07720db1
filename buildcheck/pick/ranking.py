"""Scores and ranks the candidates from the rounds that have been timed so far."""

import math
from collections.abc import Mapping, Sequence
from statistics import fmean

from buildcheck.pick.candidates import Candidate
from buildcheck.timing.bench import statistics

# Until repeats tell how much fresh processes differ, it is taken to be this, with this weight.
USUAL_SPREAD, USUAL_WEIGHT = 0.05, 3


def _levels(rounds: Mapping[int, Sequence[Candidate]]) -> dict[int, float]:
    """Estimate how slow the machine was in each round, by least squares over incomplete blocks."""
    import numpy as np

    runs = [(number, one) for number, its in rounds.items() for one in its]
    unknowns = [*rounds, *dict.fromkeys(one for _, one in runs)]
    design = np.zeros((len(runs), len(unknowns)))
    for row, (number, candidate) in enumerate(runs):
        design[row, [unknowns.index(number), unknowns.index(candidate)]] = 1
    solved = np.linalg.lstsq(design, [one.log_times[number] for number, one in runs], rcond=None)[0]
    return dict(zip(rounds, solved.tolist(), strict=False))


def _score(candidate: Candidate, levels: Mapping[int, float]) -> float:
    return fmean([log - levels[number] for number, log in candidate.log_times.items()] or [0.0])


class Ranking:
    """Scores each candidate by the logarithm of its time over the current set-up's.

    Times compare only within a round. Candidates that ran in several rounds let us compare those
    rounds, so their times are kept even if they later failed.
    """

    def __init__(self, current: Candidate, candidates: Sequence[Candidate]) -> None:
        self._current = current
        linking = [one for one in candidates if len(one.log_times) > 1 or one is current]
        self._links: dict[int, list[Candidate]] = {}
        for candidate in linking:
            for number in candidate.log_times:
                self._links.setdefault(number, []).append(candidate)
        levels = _levels(self._links)
        timed = [one for one in candidates if one.log_times or one is current]
        scores = {one: _score(one, levels) for one in timed}
        misses = [
            log - scores[one] - levels[number]
            for one in linking
            for number, log in one.log_times.items()
        ]
        self._degrees = max(0, len(misses) - len(linking) - len(levels) + 1) + USUAL_WEIGHT
        squares = sum(miss**2 for miss in misses) + USUAL_WEIGHT * USUAL_SPREAD**2
        self.spread = math.sqrt(squares / self._degrees)
        self.scores = {
            one: score - scores[current] for one, score in scores.items() if not one.failure
        }
        self.ranked = sorted(self.scores, key=self.scores.__getitem__)

    def error(self, candidate: Candidate) -> float:
        """Return its score's standard error, which is larger if few others link its rounds."""
        links = [
            sum(other is not candidate for other in self._links[number])
            for number in candidate.log_times
        ]
        variance = sum(1 + 1 / max(1, count) for count in links) / len(links) ** 2 if links else 1
        return self.spread * math.sqrt(variance)

    def best_case(self, candidate: Candidate, errors: float = 2) -> float:
        """Return the lowest score that it may truly have, within that many standard errors."""
        return self.scores[candidate] - errors * self.error(candidate)

    def interval(self, candidate: Candidate) -> tuple[float, float, float]:
        """Return its time over the current set-up's, and the ends of a 95% interval."""
        current_error = self.spread / math.sqrt(len(self._current.log_times))
        error = math.hypot(self.error(candidate), current_error)
        reach = statistics.t_quantile(statistics.FALSE_ALARM_RATE, self._degrees) * error
        score = self.scores[candidate]
        return math.exp(score), math.exp(score - reach), math.exp(score + reach)
