"""Shares out the part of a gap that no experiment closed, by the samples where there are any."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from msgspec import structs

from buildcheck import wording
from buildcheck.causes import places as place_causes
from buildcheck.causes import remainder as no_cause
from buildcheck.causes.base import Case, Suspect
from buildcheck.diagnosis.experiments.lone_operator import LoneOperator
from buildcheck.diagnosis.experiments.shares import SMALLEST_SHARE, Shares, rounded
from buildcheck.diagnosis.findings import Conclusion, Measured, Observed
from buildcheck.model import kernels
from buildcheck.model.causes import UNEXPLAINED, cause
from buildcheck.model.kernels import WORKLOAD
from buildcheck.model.results import Experiment
from buildcheck.profiles.native import OWN
from buildcheck.profiles.places import Place

WORTH_A_FINDING = 0.1  # of what is left of some kernel's gap
MOST_UNPLACED = 0.2


@dataclass(frozen=True)
class Remainder:
    """The gaps that the experiments left open, and where the time in them was found."""

    gaps: Mapping[str, float]  # by kernel, as logarithms
    places: Sequence[Place] = ()
    operator: LoneOperator | None = None
    searched: bool = True  # experiments were run


def _outside_the_causes(case: Case, shares: Shares) -> Iterator[Conclusion]:
    """Attribute the unclaimed part of a gap that changes closed by speeding up other operators."""
    rest = shares.rest
    for row in shares.unclaimed_rows():
        share, ratio = min(row.share or 0, rest), row.ratio or 1
        named = row.kind in ("operator", "fused")
        if named and share >= SMALLEST_SHARE and ratio >= 1 + case.margin:
            rest -= share
            why = "The other causes do not slow this operator."
            suspect = no_cause.operator_slower(case, row.name, wording.operator(row), ratio, why)
            yield Conclusion(suspect, Measured(kernels=(WORKLOAD,), share=rounded(share)))
    if rest >= SMALLEST_SHARE:
        why = "The operator table puts this part outside what the other causes can slow."
        evidence = Measured(kernels=(WORKLOAD,), share=rounded(rest))
        yield Conclusion(no_cause.unexplained(case, why), evidence)


def of_no_cause(
    case: Case, shares: Shares, left: Mapping[str, float], searched: bool
) -> Iterator[Conclusion]:
    """Report the gaps that are `left` once every suspect has claimed its share."""
    if WORKLOAD not in left and shares.refused >= SMALLEST_SHARE / 2:
        yield from _outside_the_causes(case, shares)
    if left:
        worst_first = dict(sorted(left.items(), key=lambda item: -item[1]))
        suspect = no_cause.unexplained(case, no_cause.still_behind(worst_first), searched)
        share = shares.claim_remainder(left, (WORKLOAD,))
        yield Conclusion(suspect, Measured(kernels=tuple(left), share=share))


def _by_kernel(places: Sequence[Place]) -> dict[str, float]:
    parts: dict[str, float] = defaultdict(float)
    for place in places:
        parts[place.hotspot.kernel] += place.hotspot.share
    return parts


class _Division:
    """Gives each sampled place to one suspect. A "part" is a share of a kernel's remaining gap."""

    def __init__(
        self, case: Case, left: Mapping[str, float], share: float, places: Sequence[Place]
    ) -> None:
        self._case, self._left, self._share = case, left, share
        self.free = list(places)
        self._taken: dict[str, float] = defaultdict(float)
        self._located: list[tuple[float, Conclusion]] = []

    def _measured(
        self,
        parts: Mapping[str, float],
        remarks: tuple[str, ...] = (),
        tried: Experiment | None = None,
    ) -> Measured:
        deciding = kernels.deciding(self._case.gaps("slower"), self._case.on_gpu)
        gaps = {name: gap for name, gap in self._left.items() if name in deciding}
        part = sum(gap * parts.get(name, 0.0) for name, gap in gaps.items())
        return Measured(
            kernels=tuple(name for name, part in parts.items() if part >= WORTH_A_FINDING),
            share=rounded(self._share * part / sum(gaps.values())) if part else None,
            remarks=remarks,
            experiment=tried,
        )

    def give(
        self,
        suspect: Suspect,
        places: Sequence[Place],
        remarks: tuple[str, ...] = (),
        tried: Experiment | None = None,
    ) -> None:
        """Give these places to a suspect, if they are worth a finding."""
        evidence = self._measured(_by_kernel(places), remarks, tried)
        if not evidence.kernels:
            return
        self.free = [place for place in self.free if place not in places]
        for name, part in _by_kernel(places).items():
            self._taken[name] += part
        size = sum(place.hotspot.share * self._left[place.hotspot.kernel] for place in places)
        self._located.append((size, Conclusion(suspect, evidence)))

    def give_to_operator(self, operator: LoneOperator) -> Conclusion | None:
        """Take an operator's part out of the workload's places, the largest first."""
        taken = self._taken[WORKLOAD]
        if WORKLOAD not in self._left or taken + operator.share > 1 + MOST_UNPLACED:
            return None
        part = owed = min(operator.share, 1 - taken)
        self._taken[WORKLOAD] += part
        its = [place for place in self.free if place.hotspot.kernel == WORKLOAD]
        self.free = [place for place in self.free if place not in its]
        for place in its:
            paid = min(owed, place.hotspot.share)
            owed -= paid
            smaller = structs.replace(place.hotspot, share=place.hotspot.share - paid)
            self.free.append(replace(place, hotspot=smaller))
        why = place_causes.of_an_operator(its)
        suspect = no_cause.operator_slower(
            self._case, operator.name, operator.title, operator.ratio, *why
        )
        evidence = self._measured({WORKLOAD: part}, tried=operator.experiment)
        return Conclusion(suspect, replace(evidence, kernels=(WORKLOAD,)))

    def give_to_libraries(self, without_operator: str | None) -> None:
        """Blame each unclaimed library, summed over kernels so that scattered costs count."""
        by_part: dict[str, list[Place]] = defaultdict(list)
        for place in self.free:
            by_part[place.part].append(place)
        for part, its in by_part.items():
            if part == OWN:
                differences = no_cause.untested_differences(self._case)
                suspect = place_causes.code_slower(self._case, its, without_operator)
                self.give(suspect, its, differences)
            else:
                self.give(place_causes.library_slower(self._case, its), its)

    def conclusions(self) -> Iterator[Conclusion]:
        """Give the located suspects, the largest first, and then what has no place."""
        for _, conclusion in sorted(self._located, key=lambda pair: -pair[0]):
            yield conclusion
        parts = {}
        for name, gap in self._left.items():
            part = 1 - self._taken[name]
            if part == 1 or (part > MOST_UNPLACED and part * gap >= math.log1p(self._case.margin)):
                parts[name] = part
        if parts:
            behind = no_cause.still_behind({n: part * self._left[n] for n, part in parts.items()})
            yield Conclusion(no_cause.unexplained(self._case, behind), self._measured(parts))


def _kernels_guessed(conclusion: Conclusion) -> tuple[str, ...]:
    """Give the kernels whose gap a conclusion claims without proof, for samples to divide."""
    code, evidence = conclusion.suspect.code, conclusion.evidence
    if isinstance(evidence, Measured) and (cause(code).lies_in or code == UNEXPLAINED):
        return evidence.kernels
    return ()


def by_samples(
    conclusions: Sequence[Conclusion], suspects: Sequence[Suspect], case: Case, remainder: Remainder
) -> list[Conclusion]:
    """Replace the guesses about the remainder with the causes and places where it was sampled."""
    guesses = [c for c in conclusions if remainder.gaps.keys() & _kernels_guessed(c)]
    guessed = {name for guess in guesses for name in _kernels_guessed(guess)}
    left = {name: gap for name, gap in remainder.gaps.items() if name in guessed}
    places = [place for place in remainder.places if place.hotspot.kernel in left]
    by_pattern = {guess.suspect.code for guess in guesses} - {UNEXPLAINED}
    if not places and (by_pattern or not remainder.operator):
        return list(conclusions)

    division = _Division(case, left, sum(guess.evidence.share or 0 for guess in guesses), places)
    tried = [(c.suspect.code, c.evidence.experiment) for c in conclusions if c.evidence.experiment]
    settled = {code for code, its in tried if its.outcome in ("proven", "ruled-out")}
    unsettled = [suspect for suspect in suspects if suspect.code not in settled]
    for suspect in place_causes.possible_owners(case, unsettled, places):
        fitted = suspect.code in by_pattern
        its = [place for place in division.free if place_causes.fits(suspect, place, case, fitted)]
        division.give(suspect, its, place_causes.described(its), dict(tried).get(suspect.code))
    operator = division.give_to_operator(remainder.operator) if remainder.operator else None
    division.give_to_libraries(operator.suspect.subjects[0] if operator else None)
    new = [*filter(None, [operator]), *division.conclusions()]

    located = {c.suspect.code for c in new if cause(c.suspect.code).lies_in}
    kept = []
    for conclusion in conclusions:
        suspect = conclusion.suspect
        if suspect.code in located:
            continue
        if conclusion not in guesses:
            kept.append(conclusion)
        elif suspect.code != UNEXPLAINED:
            elsewhere = ("The samples found the extra time elsewhere.",)
            experiment = conclusion.evidence.experiment
            evidence = Observed(kind="slowdown", experiment=experiment, remarks=elsewhere)
            kept.append(Conclusion(suspect, evidence))
    return [*kept, *new]
