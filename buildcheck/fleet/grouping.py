"""Groups the nodes that are alike, and asks the causes what each difference means for speed.

Each group is compared with one other only, so the cost is linear even if no two nodes are alike.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from buildcheck.causes.base import Case
from buildcheck.diagnosis.experiments import grading
from buildcheck.fleet import traits
from buildcheck.fleet.member import Member
from buildcheck.model.facts import Snapshot
from buildcheck.model.fleet import Effect, Group
from buildcheck.model.results import Finding

COSTLY = ("slowdown", "tuning")


@dataclass(frozen=True)
class Alike:
    traits: traits.Traits
    build: Snapshot
    members: list[Member]

    @property
    def standing(self) -> tuple[bool, bool, int]:
        """Rank this group as a baseline. Size counts only after being unbroken and not pasted."""
        return not self.build.failure, not self.build.pasted, len(self.members)


def _findings(build: Snapshot, against: Snapshot) -> tuple[Finding, ...]:
    return grading.findings_of(Case(build, against))


def _peculiar(build: Snapshot, against: Snapshot) -> tuple[Finding, ...]:
    """List the findings for `build` against another, except those that the other has too."""
    shared = {(f.code, f.kind, f.subjects) for f in _findings(against, against)}
    return tuple(f for f in _findings(build, against) if (f.code, f.kind, f.subjects) not in shared)


def _effect(findings: Sequence[Finding], advantages: Sequence[Finding]) -> Effect:
    kinds = {finding.kind for finding in findings}
    if "blocker" in kinds:
        return "broken"
    gains = any(finding.kind in COSTLY for finding in advantages)
    if kinds.intersection(COSTLY):
        return "mixed" if gains else "slower"
    return "faster" if gains else "unknown"


def _compared(ours: Alike, usual: Alike) -> Group:
    findings = _peculiar(ours.build, usual.build)
    advantages = tuple(f for f in _peculiar(usual.build, ours.build) if f.kind != "note")
    if ours.build.failure:  # a broken build is never faster, and few of its facts are known
        own = _findings(ours.build, ours.build)
        findings, advantages = tuple(f for f in own if f.kind == "blocker"), ()
    return Group(
        nodes=tuple(member.name for member in ours.members),
        build=ours.build,
        effect=_effect(findings, advantages),
        differences=traits.differences(ours.traits, usual.traits),
        unknown=traits.unknown(ours.traits, usual.traits),
        findings=findings,
        advantages=advantages,
    )


def _yardstick(sets: Sequence[Alike]) -> Alike:
    """Choose the baseline group by `standing`. Ties go to the faster, then the better known."""
    top = max(alike.standing for alike in sets)
    tied = [alike for alike in sets if alike.standing == top]
    best, *others = sorted(tied, key=lambda alike: -alike.traits.known)
    for other in others:
        if _compared(best, other).effect in ("slower", "broken") and not other.build.failure:
            best = other
    return best


def group(members: Sequence[Member]) -> list[tuple[Group, Alike]]:
    """Group the nodes that are alike. List the baseline first, then by effect and size."""
    by_traits: dict[traits.Traits, Alike] = {}
    for member in members:
        if build := member.snapshot:
            its = traits.of(build)
            by_traits.setdefault(its, Alike(its, build, [])).members.append(member)
    if not by_traits:
        return []
    usual = _yardstick(list(by_traits.values()))
    first = Group(
        nodes=tuple(member.name for member in usual.members),
        build=usual.build,
        findings=tuple(f for f in _findings(usual.build, usual.build) if f.kind != "note"),
    )
    others = [(_compared(one, usual), one) for one in by_traits.values() if one is not usual]
    order = ("broken", "slower", "mixed", "faster", "unknown")
    others.sort(key=lambda pair: (order.index(pair[0].effect or ""), -len(pair[0].nodes)))
    return [(first, usual), *others]
