"""Finds the best build and settings with few process starts. docs/pick.md gives the reasons.

Every build is tuned first, so that none is judged on its defaults. Then only those that may still
be the best are timed again, in ever fewer numbers, and the winner is confirmed on fresh samples.
"""

import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence

from buildcheck.model.facts import Failure
from buildcheck.pick.heats import MOST_AT_ONCE, Track
from buildcheck.pick.standings import Build, Entry, Standings
from buildcheck.targets.launch import Changes
from buildcheck.timing.bench import paired, statistics

BLAS, MKLDNN, THREADS = "BLAS kernel", "MKLDNN setting", "thread count"
TIE = 0.03  # or the margin, if that is smaller
WIDTHS = (6, 5, 4, 3, 3, 2, 2, 2)  # the most that each round times again
WIDTHS_AGAIN, MOST_CONFIRMED = (5, 3), 2  # after a confirming run
CLIMBING_ROUNDS = 4  # those in which the leader's neighbouring settings are tried
ROUNDS_TO_TIE, ROUNDS_TO_WIN = 2, 3
TUNING_PART, RACING_PART = 0.5, 0.7  # of a budget; the rest is for confirming


def _beyond_settings(failure: Failure | None) -> bool:
    """Another kernel may get past a crash or an error of MXNet's, but not past one of Python's."""
    return failure is not None and failure.kind == "error" and "MXNetError" not in failure.message


class Race:
    """`vet` gives the reason why an entry must not win, such as wrong outputs."""

    def __init__(self, track: Track, vet: Callable[[Entry], Failure | None]) -> None:
        self.track, self.today, self._vet = track, track.today, vet
        self.entries = [self.today]
        self.margin = math.log1p(track.plan.margin)  # as a score
        self.tie = min(math.log1p(TIE), self.margin)
        self.cut_short = False  # by the budget, before every build was tuned
        self.crowded: list[Entry] = []  # other work kept their threads waiting
        self.front: list[Entry] = []  # the chosen one and its ties
        self.confirming_run: statistics.Estimate | None = None

    def standings(self) -> Standings:
        return Standings(self.today, self.entries)

    def entry(self, build: Build, turned: Mapping[str, Changes]) -> Entry:
        for entry in self.entries:
            if entry.build is build and entry.turned == turned:
                return entry
        self.entries.append(Entry(build, turned))
        return self.entries[-1]

    def _turning(self, entry: Entry, knob: str, value: Changes | None) -> Entry:
        """None turns it back."""
        turned = {name: its for name, its in {**entry.turned, knob: value}.items() if its}
        return self.entry(entry.build, turned)

    def _trying(self, entry: Entry, knob: str, likely: Changes | None = None) -> Entry:
        values: Sequence[Changes | None] = entry.build.knobs.get(knob) or [None]
        return self._turning(entry, knob, likely if likely in values else values[0])

    def _anchor(self, standings: Standings) -> Entry:
        """The one to beat runs in every heat: the leader, once today's set-up is out of it."""
        leader = standings.ranked[0]
        clear = standings.scores[leader] + 2 * standings.error(leader) < -self.margin
        return leader if clear else self.today

    def _time_new(self, entries: Sequence[Entry], title: str) -> None:
        new = [e for e in entries if not (e.logs or e.failure or e is self.today)]
        self.track.run(new, self._anchor(self.standings()), title, TUNING_PART)
        self.cut_short |= any(not (entry.logs or entry.failure) for entry in new)

    def _best_so_far(self, builds: Sequence[Build]) -> Iterator[Entry]:
        """A knob stays turned only if that gained more than a tie."""
        scores = self.standings().scores
        for build in builds:
            own = [entry for entry in scores if entry.build is build] or [self.entry(build, {})]
            yield min(own, key=lambda entry: scores.get(entry, 0) + self.tie * len(entry.turned))

    def _tune(self, builds: Sequence[Build]) -> None:
        counts = self.today.build.knobs.get(THREADS, ())
        sweep = [self._turning(self.today, THREADS, count) for count in counts]
        plain = [self.entry(build, {}) for build in builds]
        self._time_new([*plain, *sweep], "Timing each wheel with today's variables")
        plain = [entry for entry in plain if not _beyond_settings(entry.failure)]
        builds = [entry.build for entry in plain]

        # A server has many counts. The other builds begin with the one that suited today's.
        standings = self.standings()
        suited = next((entry for entry in standings.ranked if entry in sweep), None)
        count = suited.turned[THREADS] if suited else None
        helps = suited is not None and standings.scores[suited] < -2 * standings.error(suited)
        bases = [self._trying(entry, THREADS, count) for entry in plain] if helps else plain
        tuned = [self._trying(entry, BLAS) for entry in bases]
        self._time_new(tuned, "Trying each wheel with its likeliest settings")

        trials = [self._trying(entry, MKLDNN) for entry in self._best_so_far(builds)]
        self._time_new(trials, f"Trying the other {MKLDNN}")

        best = list(self._best_so_far(builds))
        if helps:  # where both together gained nothing, the threads may have undone the kernel
            spoilt = (
                one for one, its in zip(tuned, best, strict=True) if THREADS not in its.turned
            )
            trials = [self._turning(entry, THREADS, None) for entry in spoilt]
        else:
            trials = [self._trying(entry, THREADS, count) for entry in best if not entry.failure]
        self._time_new(trials, f"Trying each wheel with another {THREADS}")

    def _neighbours(self, entry: Entry) -> Iterator[Entry]:
        for knob, values in entry.build.knobs.items():
            for value in (None, *values):
                yield self._turning(entry, knob, value)

    def ties(self, standings: Standings, rounds: int = 0) -> list[Entry]:
        """Of those with that many rounds, the leader and its ties, the smallest change first."""
        tried = [e for e in standings.ranked if len(e.logs) >= rounds or e is self.today]
        tied = [e for e in tried if standings.scores[e] <= standings.scores[tried[0]] + self.tie]
        return sorted(tied, key=lambda entry: (entry.effort, entry.build.distance))

    def _promising(self, standings: Standings, entry: Entry) -> bool:
        return standings.scores[entry] <= -self.margin / 2

    def threats(self, standings: Standings) -> list[Entry]:
        """Those that may yet beat today's set-up by the margin."""
        others = (entry for entry in standings.ranked if entry is not self.today)
        return [entry for entry in others if standings.hope(entry) <= -self.margin]

    def _unsettled(self, standings: Standings, width: int) -> list[Entry]:
        """Those that may yet change the answer. One that was passed over can return."""
        chosen = self.ties(standings)[0]
        if not self._promising(standings, chosen):
            return sorted(self.threats(standings), key=standings.hope)[: MOST_AT_ONCE - 1]
        lead = standings.scores[standings.ranked[0]]

        def is_open(entry: Entry) -> bool:
            if len(entry.logs) < ROUNDS_TO_TIE:
                return standings.hope(entry) <= lead + self.tie
            # Between near equals a wrong order costs little, so less doubt is allowed for.
            hope = standings.hope(entry, errors=1.5)
            if entry.effort < chosen.effort:
                return hope <= lead + self.tie
            return hope <= standings.scores[chosen] - self.tie

        rivals = [entry for entry in standings.ranked if entry is not chosen and is_open(entry)]
        if not rivals and len(chosen.logs) >= ROUNDS_TO_WIN:
            return []
        return [chosen, *sorted(rivals, key=standings.hope)][:width]

    def _widths(self, again: bool) -> Iterator[int]:
        """A narrow margin gets more rounds, and a budget as many as it takes."""
        more = len(WIDTHS) * (paired.patience(self.track.plan.margin) - 1)
        more = statistics.MAX_PAIRS_FOR_BUDGET if self.track.budget else more
        return itertools.chain(
            WIDTHS_AGAIN if again else WIDTHS, itertools.repeat(WIDTHS[-1] + 1, more)
        )

    def _narrow(self, again: bool) -> None:
        for number, width in enumerate(self._widths(again), 1):
            standings = self.standings()
            field, leader = self._unsettled(standings, width), standings.ranked[0]
            # A lucky first round is no reason to try more settings.
            if number <= CLIMBING_ROUNDS and len(leader.logs) >= ROUNDS_TO_TIE:
                if self._promising(standings, leader):
                    field += [e for e in self._neighbours(leader) if not (e.logs or e.failure)]
            if not field or self.track.spent(RACING_PART):
                return
            anchor = self._anchor(standings)
            if field == [anchor]:  # it cannot run alone
                anchor = standings.ranked[1]
            self.track.run(field, anchor, f"Racing the closest, round {number}", RACING_PART)

    def run(self, builds: Sequence[Build]) -> None:
        """`builds` begin with today's. A confirming run may show that the leader was lucky, or it
        may fail. Then the race goes on."""
        self._tune(builds)
        confirmed: dict[Entry, statistics.Estimate] = {}
        while True:
            self._narrow(again=bool(confirmed))
            standings = self.standings()
            most = max(len(e.logs) for e in standings.ranked[:3])
            front = self.ties(standings, min(ROUNDS_TO_TIE, most))
            if not self._promising(standings, front[0]):
                return
            for entry in front:
                entry.failure = self._vet(entry)
            if any(entry.failure for entry in front):
                continue
            if front[0] in confirmed:
                self._conclude(front, confirmed[front[0]])
                return
            if confirmed and (len(confirmed) == MOST_CONFIRMED or self.track.spent()):
                return
            title = "Confirming the winner on fresh samples"
            share = 2 ** len(confirmed)  # each further try may err half as often
            if found := self.track.duel(front[0], self.today, title, self._may_be_faster, share):
                confirmed[front[0]] = found
                self._conclude(front, found)

    def _conclude(self, front: list[Entry], found: statistics.Estimate) -> None:
        """A confirmed winner gives way only to another."""
        if found.status == "faster" or self.winner is self.today:
            self.front, self.confirming_run = front, found

    def _may_be_faster(self, found: statistics.Estimate) -> bool:
        return math.log(found.low) <= -self.margin

    @property
    def winner(self) -> Entry:
        """Today's set-up, unless another was confirmed to beat it by the margin."""
        found = self.confirming_run
        if not found or found.status != "faster" or self.front[0].failure:
            return self.today
        # Other work flatters fewer threads, unless today's are too many for any machine this size.
        cpus = self.today.side.machine.host.usable_cpus
        fewer = self.front[0].side.threads < self.today.side.threads <= cpus
        return self.today if fewer and self.today in self.crowded else self.front[0]

    def hidden_gap(self) -> float | None:
        """How much longer today's set-up may take than the best, if that reaches the margin."""
        standings, found = self.standings(), self.confirming_run
        hopes = {entry: standings.hope(entry) for entry in self.threats(standings)}
        if found and not self.front[0].failure:
            hopes[self.front[0]] = math.log(found.low)
        best = min(hopes.values(), default=0.0)
        return math.expm1(-best) if best <= -self.margin else None
