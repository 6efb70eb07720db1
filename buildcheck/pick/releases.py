"""The releases in order, and the steps between them at which the work got slower."""

import dataclasses
import itertools
import math
from collections.abc import Iterator

from packaging.version import Version

from buildcheck.model.pick import Regression
from buildcheck.pick.race import Race
from buildcheck.pick.standings import Entry
from buildcheck.targets import shell
from buildcheck.targets.request import Request
from buildcheck.timing.bench.statistics import Estimate

MOST_STEPS, MOST_PAIRS = 2, 6  # the steps that are timed again, and how patiently
SUSPICIOUS = 0.8  # of the margin


def wheel_of(entry: Entry) -> str:
    """Empty for an installed build that is no official wheel."""
    return entry.build.wheel or entry.build.side.snapshot.official_wheel or ""


def _flavour(entry: Entry) -> str:
    return wheel_of(entry).partition("==")[0]


def in_order(race: Race) -> list[Entry]:
    """Under today's variables, so that only the release differs."""
    plain = [entry for entry in race.entries if not entry.turned and wheel_of(entry)]
    return sorted(plain, key=lambda e: (_flavour(e), Version(wheel_of(e).partition("==")[2])))


def _explaining(request: Request, before: Entry, after: Entry) -> str:
    launch = after.build.side.launch
    asked = dataclasses.replace(
        request,
        target=f"pip:{wheel_of(after)}",
        against=f"pip:{wheel_of(before)}",
        python=launch.python,
        inside=str(launch.machine.place) if launch.machine.place else None,
        against_env=request.env,
        budget=None,
    )
    return shell.repeating("diagnose", asked)


def regressions(race: Race, request: Request) -> Iterator[Regression]:
    """The largest steps that the race saw, if fresh samples bear them out."""
    scores = race.standings().scores
    timed = [entry for entry in in_order(race) if entry in scores]
    steps = {
        (before, after): scores[after] - scores[before]
        for before, after in itertools.pairwise(timed)
        if _flavour(before) == _flavour(after)
        if scores[after] - scores[before] >= SUSPICIOUS * race.margin
    }
    largest = sorted(steps, key=steps.__getitem__, reverse=True)[:MOST_STEPS]

    def looks_slower(found: Estimate) -> bool:
        return math.log(found.ratio) >= race.margin

    for before, after in largest:
        if race.track.spent():
            return
        title = f"Timing the step from {wheel_of(before)} to {wheel_of(after)}"
        found = race.track.duel(after, before, title, looks_slower, len(largest), MOST_PAIRS)
        if found and found.status == "slower":
            yield Regression(
                before=wheel_of(before),
                after=wheel_of(after),
                ratio=found.ratio,
                low=found.low,
                high=found.high,
                command=_explaining(request, before, after),
                unrecorded=shell.unrecorded(after.side.launch),
            )
