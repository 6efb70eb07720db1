"""Puts the releases in order, and finds the steps between them at which the work got slower."""

import dataclasses
import itertools
import math
from collections.abc import Iterator

from packaging.version import Version

from buildcheck.model.pick import Regression
from buildcheck.pick.candidates import Candidate
from buildcheck.pick.selection import Selection
from buildcheck.targets import shell
from buildcheck.targets.request import Request
from buildcheck.timing.bench.statistics import Estimate

MOST_STEPS, MOST_PAIRS = 2, 6  # the steps that are timed again, and how patiently
SUSPICIOUS = 0.8  # of the margin


def wheel_of(candidate: Candidate) -> str:
    """Name the candidate's wheel, or return an empty string if it is no official one."""
    return candidate.build.wheel or candidate.build.side.snapshot.official_wheel or ""


def _flavour(candidate: Candidate) -> str:
    return wheel_of(candidate).partition("==")[0]


def in_order(selection: Selection) -> list[Candidate]:
    """Sort the wheels with unchanged settings by flavour and release."""
    plain = [one for one in selection.candidates if not one.changed and wheel_of(one)]
    return sorted(plain, key=lambda one: (_flavour(one), Version(wheel_of(one).partition("==")[2])))


def _explaining(request: Request, before: Candidate, after: Candidate) -> str:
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


def regressions(selection: Selection, request: Request) -> Iterator[Regression]:
    """Time the largest slowdowns between releases again, and yield those that are confirmed."""
    scores, runner = selection.ranking().scores, selection.runner
    timed = [one for one in in_order(selection) if one in scores]
    steps = {
        (before, after): scores[after] - scores[before]
        for before, after in itertools.pairwise(timed)
        if _flavour(before) == _flavour(after)
        if scores[after] - scores[before] >= SUSPICIOUS * selection.margin
    }
    largest = sorted(steps, key=steps.__getitem__, reverse=True)[:MOST_STEPS]

    def looks_slower(found: Estimate) -> bool:
        return math.log(found.ratio) >= selection.margin

    for before, after in largest:
        if runner.spent():
            return
        title = f"Timing the step from {wheel_of(before)} to {wheel_of(after)}"
        found = runner.confirm(after, before, title, looks_slower, len(largest), MOST_PAIRS)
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
