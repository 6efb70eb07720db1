"""From a race, finished or not, to the ranking and the commands in its document."""

from collections.abc import Iterable, Iterator

from buildcheck import wording
from buildcheck.causes import fixes
from buildcheck.model.pick import Candidate, Choice, PickVerdict, Placing
from buildcheck.pick import releases, vetting
from buildcheck.pick.race import ROUNDS_TO_TIE, Race
from buildcheck.pick.standings import Entry, Standings
from buildcheck.targets import shell
from buildcheck.targets.resolve import BACKPORTS, DEPENDENCIES

ORDER: tuple[Placing, ...] = ("best", "tied", "slower", "dropped", "failed")


def _figures(race: Race, standings: Standings, entry: Entry) -> tuple[float | None, ...]:
    if entry is race.today:
        return 1.0, 1.0, 1.0
    return standings.interval(entry) if entry in standings.scores else (None, None, None)


def _placing(race: Race, standings: Standings, entry: Entry) -> tuple[Placing, str | None]:
    if entry is race.winner:
        return "best", None
    if entry.failure:
        return "failed", entry.failure.message.partition("\n")[0]
    if not entry.logs:
        return "dropped", "the race ended before it was timed"
    if entry is race.today:
        return "slower", None
    if len(entry.logs) >= ROUNDS_TO_TIE:
        if race.winner is race.today and standings.scores[entry] <= race.tie:
            return "tied", "not shown to beat today's set-up by the margin"
        if entry in race.front:
            return "tied", "no smaller a change than the best"
        if standings.hope(entry) > standings.scores[race.winner]:
            return "slower", None
    return "dropped", f"left the race after {wording.count(len(entry.logs), 'round')}"


def candidates(race: Race, settled: bool = True) -> tuple[Candidate, ...]:
    """Those that were timed or failed, and any build that was never reached."""
    standings = race.standings()

    def candidate(entry: Entry) -> Candidate:
        status, reason = _placing(race, standings, entry)
        ratio, low, high = _figures(race, standings, entry)
        if not settled and race.winner is race.today and ratio and not entry.failure:
            behind = status == "slower" and entry is not race.today
            status, reason = ("slower" if behind else "unsettled"), None
        return Candidate(
            wheel=entry.build.wheel,
            env=entry.env,
            ratio=ratio,
            low=low,
            high=high,
            status=status,
            reason=reason,
            rounds=len(entry.logs),
            failure=entry.failure,
        )

    def rank(one: Candidate) -> tuple[int, float]:
        group = "slower" if one.status in ("dropped", "unsettled") and one.ratio else one.status
        return ORDER.index(group), one.ratio or 0

    told = (entry for entry in race.entries if entry.logs or entry.failure or not entry.turned)
    return tuple(sorted(map(candidate, told), key=rank))


def in_release_order(race: Race) -> Iterator[Choice]:
    standings = race.standings()
    for entry in releases.in_order(race):
        ratio, low, high = _figures(race, standings, entry)
        yield Choice(wheel=releases.wheel_of(entry), ratio=ratio, low=low, high=high)


def confirming_run(race: Race) -> Choice | None:
    if (found := race.confirming_run) is None or race.front[0].failure:
        return None
    entry = race.front[0]
    return Choice(
        wheel=entry.build.wheel, env=entry.env, ratio=found.ratio, low=found.low, high=found.high
    )


def verdict(race: Race) -> PickVerdict:
    if race.winner is not race.today:
        return "change"
    return "inconclusive" if race.crowded or race.cut_short or race.hidden_gap() else "keep"


def fix(race: Race, borrowed: Iterable[str]) -> Iterator[str]:
    """It was timed with the NumPy that is there, which the wheel's own pins would replace."""
    today, winner = race.today.side, race.winner
    if wheel := winner.build.wheel:
        yield f"{fixes.install_wheel(today.snapshot, wheel)} --no-deps"
        launch = winner.side.launch
        needed = DEPENDENCIES + (BACKPORTS if fixes.release(winner.side.snapshot) >= (2,) else ())
        if names := [name for name in borrowed if name in needed]:
            pinned = ("'numpy<1.24'" if name == "numpy" else name for name in names)
            yield f"{fixes.python(today.snapshot)} -m pip install {' '.join(pinned)}"
        if not launch.borrows_numpy:
            yield from vetting.numpy_fix(winner.side.snapshot)
        if "MXNET_LIBRARY_PATH" in today.snapshot.variables:
            yield from shell.applying({"MXNET_LIBRARY_PATH": None}, today.sources)
        if not (today.snapshot.installed or today.launch.package_root):
            yield "take today's MXNet off PYTHONPATH, or it will hide the wheel"
    yield from shell.applying(winner.env, today.sources)
