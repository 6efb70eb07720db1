"""Subtracts the reference's native profile from the target's, to place the extra time."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from os.path import basename

from buildcheck.facts import machine_code, symbols
from buildcheck.model import kernels
from buildcheck.model.facts import Snapshot
from buildcheck.model.hotspots import GENERATED, PYTHON, SYSTEM, Hotspot
from buildcheck.profiles.native import BLAS, OPENMP, OWN, NativeProfile, Spot, part_of

SMALLEST_PLACE = 0.05  # of the gap
STANDARD_ERRORS = 3.5  # that a place's extra time must exceed; a diagnosis looks at many places
TIMING_ERROR = 0.02  # of the ratio, which scales every place
NEARLY_ALL, WORTH_NAMING = 0.9, 0.1  # of a place's time, in one function
FUNCTIONS_KEPT = 3
STATIC_BLAS = "its built-in BLAS"
SEVERAL_OPERATORS = (kernels.WORKLOAD, "network", "image", "kvstore", "overhead")  # families

Seconds = dict[Spot, float]


@dataclass(frozen=True)
class Timed:
    """One side's proportions, and the seconds that the timed blocks gave for a call."""

    build: Snapshot
    profile: NativeProfile
    seconds: float

    def by_part(self) -> dict[str, Seconds]:
        parts: dict[str, Seconds] = defaultdict(dict)
        for spot, share in self.profile.shares.items():
            parts[spot.part][spot] = share * self.seconds
        return parts

    def files(self, part: str) -> list[str]:
        return [path for path in self.profile.files if part_of(path, self.build) == part]

    def variance(self, seconds: float) -> float:
        """Of the seconds that sampling gives to one place."""
        samples = self.profile.samples
        share = (min(1.0, seconds / self.seconds) * samples + 1) / (samples + 2)
        return self.seconds**2 * share * (1 - share) / samples

    def shape(self, spots: Seconds) -> machine_code.Shape:
        windows = [window for spot in spots for window in self.profile.windows.get(spot, ())]
        return machine_code.shape(windows, self.build.architecture)


@dataclass(frozen=True)
class Place:
    """A hot spot, with what the causes need to know about it."""

    hotspot: Hotspot
    part: str
    path: str | None = None  # of the target's file; for the system, of what entered it most
    symbol: str | None = None  # of the function that holds most of it
    counterparts: tuple[str, ...] = ()  # the reference's files for this part
    same_file: bool = False
    faults: tuple[float, float] = (0.0, 0.0)  # in a call, on each side
    after_changes: bool = False  # proven changes were in place, so it is not among the hot spots


@dataclass(frozen=True)
class _Row:
    part: str
    ours: Seconds
    theirs: Seconds
    elsewhere: float = 0.0  # the reference's seconds for this work in its other files

    @property
    def target(self) -> float:
        return sum(self.ours.values())

    @property
    def reference(self) -> float:
        return sum(self.theirs.values()) + self.elsewhere

    @property
    def extra(self) -> float:
        return self.target - self.reference


def _lacked_by(side: Timed, part: str, spots: Seconds) -> bool:
    """Whether this part is a library of its own that the side does not load."""
    if part in (OWN, OPENMP, PYTHON, GENERATED) or any(s.library == SYSTEM for s in spots):
        return False
    found_inside = part == BLAS and side.profile.share(lambda spot: spot.part == BLAS)
    return not side.files(part) and not found_inside


def _by_part(target: Timed, reference: Timed) -> list[_Row]:
    """Where only one side has a library, the other does that work somewhere, and not in no time."""
    ours, theirs = target.by_part(), reference.by_part()
    rows = {part: _Row(part, ours[part], theirs[part]) for part in sorted({OWN, *ours, *theirs})}
    for part in [p for p, row in rows.items() if row.theirs and _lacked_by(target, p, row.theirs)]:
        moved = rows.pop(part)
        rows[OWN] = _Row(
            OWN,
            rows[OWN].ours | moved.ours,
            rows[OWN].theirs,
            rows[OWN].elsewhere + moved.reference,
        )
    added = [row for row in rows.values() if row.ours and _lacked_by(reference, row.part, row.ours)]
    in_files = [row for row in rows.values() if reference.files(row.part)]
    surplus = sum(max(0.0, -row.extra) for row in in_files)
    for row in added:
        elsewhere = surplus * row.target / sum(each.target for each in added)
        rows[row.part] = replace(row, elsewhere=elsewhere)
    return list(rows.values())


def _by_symbol(spots: Seconds) -> dict[str, Seconds]:
    named: dict[str, Seconds] = defaultdict(dict)
    for spot, seconds in spots.items():
        if spot.symbol:
            named[spot.symbol][spot] = seconds
    return named


@dataclass(frozen=True)
class _Comparison:
    kernel: str
    target: Timed
    reference: Timed

    @property
    def gap(self) -> float:
        return self.target.seconds - self.reference.seconds

    def stands_out(self, row: _Row) -> bool:
        variance = self.target.variance(row.target) + self.reference.variance(row.reference)
        variance += (TIMING_ERROR * row.reference) ** 2
        return row.extra >= max(SMALLEST_PLACE * self.gap, STANDARD_ERRORS * math.sqrt(variance))

    def same_file(self, path: str | None) -> bool:
        """By name and size, since the sides may be on two machines."""
        size = self.target.profile.files.get(path or "")
        theirs = self.reference.profile.files.items()
        return any((basename(p), its) == (basename(path or ""), size) for p, its in theirs)

    def split(self, row: _Row) -> Iterator[_Row]:
        """Into the functions that both sides name, and the rest."""
        theirs, functions = _by_symbol(row.theirs), []
        for symbol, spots in _by_symbol(row.ours).items():
            spot = next(iter(spots))
            comparable = symbol in theirs or self.same_file(spot.path)
            one = _Row(row.part, spots, theirs.get(symbol, {}))
            if comparable and spot.library != SYSTEM and self.stands_out(one):
                functions.append(one)
        rest = replace(
            row,
            ours={s: t for s, t in row.ours.items() if not any(s in f.ours for f in functions)},
            theirs={
                s: t for s, t in row.theirs.items() if not any(s in f.theirs for f in functions)
            },
        )
        # The reference may do those functions' work under other names, or under none.
        if rest.extra < -row.extra / 4:
            yield row
            return
        yield from functions
        if rest.extra >= SMALLEST_PLACE * self.gap:
            yield rest

    def place(self, row: _Row, whole: float) -> Place:
        files: dict[tuple[str, str | None], float] = defaultdict(float)
        named: dict[str, float] = defaultdict(float)
        for spot, seconds in row.ours.items():
            files[spot.library, spot.path] += seconds
            if spot.symbol:
                named[symbols.shortened(spot.symbol)] += seconds
        library, path = max(files, key=files.__getitem__)
        ranked = sorted(named, key=lambda name: -named[name])[:FUNCTIONS_KEPT]
        hottest = [name for name in ranked if named[name] >= WORTH_NAMING * row.target]
        function = next((name for name in hottest if named[name] >= NEARLY_ALL * row.target), None)
        if library == SYSTEM:
            function = row.part
        elif row.part == BLAS and path == self.target.build.library:
            function = function or STATIC_BLAS
        busiest = max(row.ours, key=row.ours.__getitem__)
        shape, kernel = self.target.shape(row.ours), kernels.KERNELS[self.kernel]
        hotspot = Hotspot(
            kernel=self.kernel,
            library=library,
            function=function,
            target_seconds=row.target,
            reference_seconds=row.reference,
            share=math.floor(1000 * row.extra / whole) / 1000,
            vector_bits=shape.vector_bits,
            reference_vector_bits=self.reference.shape(row.theirs).vector_bits,
            unoptimised=shape.unoptimised,
            operator=None if kernel.family in SEVERAL_OPERATORS else kernel.title,
            waiting=busiest.waiting,
            functions=() if library == SYSTEM else tuple(hottest),
        )
        return Place(
            hotspot,
            row.part,
            path,
            busiest.symbol if row.ours[busiest] >= row.target / 2 else None,
            tuple(self.reference.files(row.part)),
            self.same_file(path),
            (self.target.profile.faults, self.reference.profile.faults),
        )


def compare(kernel: str, target: Timed, reference: Timed) -> list[Place]:
    """The places where the target spends more time than noise accounts for, the largest first."""
    comparison = _Comparison(kernel, target, reference)
    parts = filter(comparison.stands_out, _by_part(target, reference))
    rows = sorted((row for part in parts for row in comparison.split(part)), key=lambda r: -r.extra)
    # The target may make up for some of it in other places.
    whole = max(comparison.gap, sum(row.extra for row in rows))
    return [comparison.place(row, whole) for row in rows]


def hotspots(places: Mapping[str, list[Place]]) -> tuple[Hotspot, ...]:
    found = [place.hotspot for its in places.values() for place in its]
    return tuple(sorted(found, key=lambda spot: spot.reference_seconds - spot.target_seconds))
