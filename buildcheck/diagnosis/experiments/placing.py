"""Shares out what no proven cause closed among the places where the samples found it."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from dataclasses import replace as replace_fields

from msgspec.structs import replace

from buildcheck import causes, wording
from buildcheck.causes import places as place_causes
from buildcheck.causes.base import Case, Suspect
from buildcheck.diagnosis.experiments.grading import gaps_of
from buildcheck.diagnosis.experiments.leftover import NOT_FOUND, remaining_differences
from buildcheck.diagnosis.experiments.lone_operator import LoneOperator
from buildcheck.model import kernels
from buildcheck.model.hotspots import GENERATED, PYTHON, SYSTEM
from buildcheck.model.kernels import WORKLOAD
from buildcheck.model.results import Finding
from buildcheck.profiles.native import BLAS, JPEG, OWN
from buildcheck.profiles.places import Place

WORTH_A_FINDING = 0.1  # of what is left of some kernel's gap
MOST_UNPLACED = 0.2
INSTRUMENTED = (OWN, "libasan", "libubsan", "libtsan", "liblsan", "libclang_rt")
# The parts in which each cause would put its time. The first that fits a place takes it.
LIES_IN = {
    "debug-build": (OWN,),
    "compile-flags": INSTRUMENTED,
    "blas-slow": (BLAS,),
    "blas-wrong-kernel": (BLAS,),
    "jpeg-slow": (JPEG, OWN),
    "mkldnn-missing": (OWN, BLAS),
    "turbojpeg-missing": (JPEG, OWN),
    "int64-indexing": (OWN,),
    "isa-unused": (OWN,),
}
COMPILER = ("debug-build", "compile-flags")
INLINED = ("libm", "libstdc++")  # an optimising compiler spares many calls, such as to sqrtf
DIVIDE_INDICES = kernels.named("transpose", "broadcast", "reduction")


def _fits(suspect: Suspect, place: Place, case: Case, by_pattern: bool) -> bool:
    """`by_pattern` says that the slow kernels alone already point to it."""
    spot = place.hotspot
    if suspect.code in COMPILER and place.part in INLINED and place.same_file:
        return True
    if place.part not in LIES_IN[suspect.code]:
        return False
    if suspect.code in COMPILER:
        return True
    if spot.kernel == WORKLOAD:
        predicted = case.mix.gap_in(suspect.predicts) >= 0.5
    else:
        predicted = spot.kernel in suspect.predicts
    if suspect.code == "int64-indexing" and spot.kernel in DIVIDE_INDICES:
        return True
    if suspect.code == "isa-unused":
        return spot.vector_bits == 128 and (spot.reference_vector_bits or 0) > 128
    return predicted and (by_pattern or suspect.untimed == "slowdown")


def _suspects(case: Case, findings: Sequence[Finding], places: Sequence[Place]) -> list[Suspect]:
    """The facts that could own a place, and that no experiment has settled."""
    tested = [(f.code, f.experiment.outcome) for f in findings if f.experiment]
    settled = {code for code, outcome in tested if outcome in ("proven", "ruled-out")}
    found = {
        suspect.code: suspect
        for family in causes.families(case)
        for suspect in family.detect(case)
        if suspect.differs and suspect.code not in settled
    }
    own = [place for place in places if place.part == OWN]
    if not found.keys() & COMPILER and (shown := place_causes.shown_by_hot_code(case, own)):
        found[shown.code] = shown
    return [found[code] for code in LIES_IN if code in found]


def _less(places: Sequence[Place], taken: float) -> Iterator[Place]:
    """An operator's part of the gap lies in some of these places; most likely in the largest."""
    for place in places:
        part = min(taken, place.hotspot.share)
        taken -= part
        yield replace_fields(
            place, hotspot=replace(place.hotspot, share=place.hotspot.share - part)
        )


def _by_kernel(places: Sequence[Place]) -> dict[str, float]:
    parts: dict[str, float] = defaultdict(float)
    for place in places:
        parts[place.hotspot.kernel] += place.hotspot.share
    return parts


def in_libraries(places: Sequence[Place]) -> float:
    """The workload's share in files that the sides differ in, which says more than an operator."""
    files = [p for p in places if p.hotspot.library not in (SYSTEM, PYTHON, GENERATED)]
    files = [p for p in files if p.hotspot.kernel == WORKLOAD]
    return sum(p.hotspot.share for p in files if p.part != OWN and not p.same_file)


@dataclass(frozen=True)
class _Remainder:
    case: Case
    left: Mapping[str, float]
    share: float  # of the whole gap

    def finding(self, suspect: Suspect, parts: Mapping[str, float], *details: str) -> Finding:
        """`parts` are of what is left of each kernel's gap."""
        return Finding(
            code=suspect.code,
            kind="slowdown",
            grade="measured",
            summary=suspect.summary,
            subjects=suspect.subjects,
            kernels=tuple(name for name, part in parts.items() if part >= WORTH_A_FINDING),
            details=(*suspect.details, *details),
            fix=suspect.fix,
            share=self.share_of(parts),
        )

    def share_of(self, parts: Mapping[str, float]) -> float | None:
        deciding = kernels.deciding(gaps_of(self.case.results, "slower"))
        gaps = {name: gap for name, gap in self.left.items() if name in deciding}
        part = sum(gap * parts.get(name, 0.0) for name, gap in gaps.items())
        if not part:
            return None
        return math.floor(1000 * self.share * part / sum(gaps.values())) / 1000 or None

    def size(self, places: Sequence[Place]) -> float:
        return sum(place.hotspot.share * self.left[place.hotspot.kernel] for place in places)

    def by_place(self, places: Sequence[Place]) -> Iterator[tuple[Finding, list[Place]]]:
        """Summed over the kernels, so that a cost which is spread thinly still counts."""
        by_part: dict[str, list[Place]] = defaultdict(list)
        for place in places:
            by_part[place.part].append(place)
        for part, its in by_part.items():
            if part == OWN:
                suspect = place_causes.code_slower(self.case, its)
                yield self.finding(suspect, _by_kernel(its), *remaining_differences(self.case)), its
            else:
                suspect = place_causes.library_slower(self.case, its)
                yield self.finding(suspect, _by_kernel(its)), its

    def unexplained(self, placed: Mapping[str, float]) -> Iterator[Finding]:
        parts = {name: 1 - placed.get(name, 0.0) for name in self.left}
        parts = {
            name: part
            for name, part in parts.items()
            if part == 1
            or (part > MOST_UNPLACED and part * self.left[name] >= math.log1p(self.case.margin))
        }
        if parts:
            sizes = (
                f"{kernels.title(name)} ({wording.times(math.exp(part * self.left[name]))})"
                for name, part in parts.items()
            )
            suspect = Suspect(code="unexplained", summary=NOT_FOUND)
            behind = f"Still behind on {wording.listing(sizes, 4)}."
            yield self.finding(suspect, parts, behind, *remaining_differences(self.case))


def _holds_remainder(finding: Finding, left: Mapping[str, float]) -> bool:
    """Whether grading gave it the remainder, which the samples can now divide better."""
    guessed = finding.code in LIES_IN and (finding.kind, finding.grade) == ("slowdown", "measured")
    return (guessed or finding.code == "unexplained") and bool(left.keys() & finding.kernels)


def divide(
    findings: Sequence[Finding],
    case: Case,
    left: Mapping[str, float],
    places: Sequence[Place],
    operator: LoneOperator | None,
) -> list[Finding]:
    """The findings, with the remainder given to the causes that lie where it is, or to places."""
    holders = [finding for finding in findings if _holds_remainder(finding, left)]
    left = {name: gap for name, gap in left.items() if any(name in f.kernels for f in holders)}
    places = [place for place in places if place.hotspot.kernel in left]
    guesses = {finding.code for finding in holders} - {"unexplained"}
    if not places and (guesses or not operator):
        return list(findings)
    remainder = _Remainder(case, left, sum(finding.share or 0 for finding in holders))
    made: list[tuple[Finding, list[Place]]] = []
    for suspect in _suspects(case, findings, places):
        its = [place for place in places if _fits(suspect, place, case, suspect.code in guesses)]
        finding = remainder.finding(suspect, _by_kernel(its), *place_causes.described(its))
        if finding.kernels:
            tried = next((f.experiment for f in findings if f.code == suspect.code), None)
            made.append((replace(finding, experiment=tried), its))
            places = [place for place in places if place not in its]
    placed = _by_kernel([place for _, its in made for place in its])
    operators = []
    if operator and WORKLOAD in left and placed[WORKLOAD] + operator.share <= 1 + MOST_UNPLACED:
        taken = min(operator.share, 1 - placed[WORKLOAD])
        placed[WORKLOAD] += taken
        in_workload = [place for place in places if place.hotspot.kernel == WORKLOAD]
        lines = place_causes.described(in_workload[:1])
        operators = [operator.finding(case, remainder.share_of({WORKLOAD: taken}), lines)]
        places = [*_less(in_workload, taken), *(p for p in places if p not in in_workload)]
    for finding, its in remainder.by_place(places):
        if operators and finding.code == "code-slower":
            overlap = f"The hot spots include {operators[0].subjects[0]}. This share leaves it out."
            finding = replace(finding, details=(overlap, *finding.details))
        if finding.kernels:
            made.append((finding, its))
            for name, part in _by_kernel(its).items():
                placed[name] += part
    # Ranking goes by the deciding kernels, and leaves this order where they make no difference.
    made.sort(key=lambda pair: -remainder.size(pair[1]))
    new = [*operators, *(finding for finding, _ in made), *remainder.unexplained(placed)]
    return [*_others(findings, holders, {finding.code for finding in new}), *new]


def _others(
    findings: Sequence[Finding], holders: Sequence[Finding], replaced: set[str]
) -> Iterator[Finding]:
    for finding in findings:
        if finding.code in LIES_IN and finding.code in replaced:
            continue
        if finding not in holders:
            yield finding
        elif finding.code != "unexplained":
            details = ("The samples found the extra time elsewhere.",)
            yield replace(finding, grade="observed", kernels=(), share=None, details=details)
