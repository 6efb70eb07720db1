"""How much work one profile holds against another, going by how often each operator ran."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass

from buildcheck.profiles import names
from buildcheck.profiles.names import Bulk, Operator
from buildcheck.profiles.profile import Profile, Total

ALIKE = 1.1
MOST = 0.8
TELLING = 0.01  # of the time: a copy or two in common say nothing of the rest

_Counted = tuple[str, Total]  # a title, then its calls and its share of the time


@dataclass(frozen=True)
class Work:
    ratio: float
    uneven: tuple[str, ...]  # operators that ran in another proportion, if they matter


def _counted(profile: Profile, shows: Callable[[Operator], bool]) -> dict[Hashable, _Counted]:
    """A bulk counts for its members, if it lists them all."""
    found: dict[Hashable, _Counted] = {}

    def add(key: Hashable, title: str, total: Total) -> None:
        found[key] = title, (found[key][1] + total if key in found else total)

    for name, total in profile.operators.items():
        meaning, share = names.parse(name), total.seconds / (profile.seconds or 1)
        if isinstance(meaning, Bulk) and not meaning.listed:
            add(meaning, "a bulk", Total(total.calls, share))
        elif name not in names.CHORES:
            members = _members(meaning)
            for member in filter(shows, members):
                each = Total(total.calls, share / len(members))
                add((member.key, member.phase), member.title, each)
    return found


def _members(meaning: Operator | Bulk) -> tuple[Operator, ...]:
    return meaning.members if isinstance(meaning, Bulk) else (meaning,)


def compare(first: Profile, second: Profile) -> Work | None:
    """None if they have too little in common to tell."""
    one_sided = set(map(names.parse, first.operators)) ^ set(map(names.parse, second.operators))
    fused_away = {key for each in one_sided for m in _members(each) for key in m.absorbs}
    unlisted = [each for each in one_sided if isinstance(each, Bulk) and not each.listed]

    def shows(operator: Operator) -> bool:
        bulked = any(bulk.may_hold(operator.key, operator.phase) for bulk in unlisted)
        return not bulked and operator.key not in fused_away

    ours, theirs = _counted(first, shows), _counted(second, shows)
    votes = [
        (total.calls / theirs[key][1].calls, (total.seconds + theirs[key][1].seconds) / 2, title)
        for key, (title, total) in ours.items()
        if key in theirs
    ]
    weight = sum(share for _, share, _ in votes)
    if weight < TELLING:
        return None

    def near(ratio: float, other: float) -> bool:
        return 1 / ALIKE <= other / ratio <= ALIKE

    def support(ratio: float) -> float:
        return sum(share for other, share, _ in votes if near(ratio, other))

    votes.sort(key=lambda vote: -vote[1])
    ratio = max((ratio for ratio, _, _ in votes), key=support)
    odd = dict.fromkeys(title for other, _, title in votes if not near(ratio, other))
    return Work(ratio, tuple(odd) if support(ratio) < MOST * weight else ())
