"""Says where the extra time goes, in a gap between two frameworks or two programs."""

from collections.abc import Sequence

from buildcheck import wording
from buildcheck.causes.base import Suspect
from buildcheck.causes.places import title as place_title
from buildcheck.model.facts import FRAMEWORK_TITLES
from buildcheck.model.operators import OperatorTable
from buildcheck.model.workload import SideWork
from buildcheck.profiles.native import OWN
from buildcheck.profiles.places import Place
from buildcheck.targets.observe import Side

NAMED = 3
WORTH_NAMING = 0.1


def _operators(table: OperatorTable) -> list[str]:
    rows = (row for row in table.rows if row.kind != "outside")
    parts = {wording.operator(row): row.target.seconds / table.target_seconds for row in rows}
    largest = sorted(parts, key=parts.__getitem__, reverse=True)[:NAMED]
    shown = [f"{name} ({parts[name]:.0%})" for name in largest if parts[name] >= WORTH_NAMING]
    return [f"MXNet's costliest operators are {wording.listing(shown)}."] if shown else []


def _per_sample(sides: Sequence[SideWork]) -> list[str]:
    each = [side.seconds / side.batch_size for side in sides if side.batch_size]
    if len(each) < 2 or sides[0].batch_size == sides[1].batch_size:
        return []
    return [
        f"The batch sizes differ. Per sample, the target takes {each[0] / each[1]:.2f}x as long."
    ]


def suspect(
    slower: Side,
    faster: Side,
    target_is_slower: bool,
    places: Sequence[Place],
    operators: OperatorTable | None,
    sides: Sequence[SideWork],
) -> Suspect:
    """Word the finding. `places` and `operators` are the slower side's."""
    ours, theirs = slower.snapshot.framework, faster.snapshot.framework
    whose = "The target's" if target_is_slower else "The reference's"
    if ours and theirs and ours != theirs:
        whose = f"{FRAMEWORK_TITLES[ours]}'s"
    frameworks = bool({ours, theirs} - {"mxnet", None})
    details = [*_per_sample(sides), *(_operators(operators) if operators else ())]
    if target_is_slower and ours != theirs and any(place.part == OWN for place in places):
        details.append("Each framework's own library is set against the other's.")
    if frameworks:
        details.append("The two sides run different code, so this is no fault of a build.")
    else:
        details.append("The two sides run different programs, so no build is blamed for it.")
    named = [f"{place_title(p)} ({p.hotspot.share:.0%})" for p in places[:NAMED]]
    where = f"is in {wording.listing(named)}" if named else "has no place that the samples show"
    return Suspect(
        code="other-framework" if frameworks else "other-work",
        summary=f"{whose} extra time {where}",
        subjects=tuple(dict.fromkeys(place.hotspot.library for place in places[:NAMED])),
        details=tuple(details),
    )
