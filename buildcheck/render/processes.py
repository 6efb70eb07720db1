"""A server's process, another framework, and sides that are not alike."""

from collections.abc import Iterator, Sequence

from buildcheck import wording
from buildcheck.model.facts import Snapshot
from buildcheck.model.hotspots import NOT_A_LIBRARY, SYSTEM, Share
from buildcheck.model.results import Diagnosis
from buildcheck.model.workload import SideWork
from buildcheck.render.hotspots import duration
from buildcheck.render.tables import Row, Table, labelled

MOST_DIFFERENCES = 6


def replicas(diagnosis: Diagnosis) -> Iterator[str]:
    held = (build.process for build in (diagnosis.target, diagnosis.reference) if build)
    done = "timed" if diagnosis.kernels else "examined"
    for pid in dict.fromkeys(each.pid for each in held if each and each.pid):
        yield (
            f"A replica of process {pid} was {done}, with its library and settings. "
            "The process itself was only read."
        )


def not_alike(diagnosis: Diagnosis) -> str:
    """Every format puts it before the ratio."""
    said = [f"{d.what} ({d.target} against {d.reference})" for d in diagnosis.not_alike]
    return f"Not alike: {wording.listing(said, MOST_DIFFERENCES)}." if said else ""


def _place(spot: Share) -> str:
    if spot.library == SYSTEM or not spot.function:
        return spot.function or NOT_A_LIBRARY.get(spot.library, spot.library)
    return f"{spot.library} ({spot.function})"


def _hotspots(spots: Sequence[Share]) -> str:
    return ", ".join(f"{spot.share:.0%} {_place(spot)}" for spot in spots)


def process(title: str, build: Snapshot) -> Table:
    """A command's has no number, and says little that the other tables do not."""
    if not (seen := build.process) or not seen.pid:
        return Table(title, [])
    rows = {
        "process": f"{seen.pid} ({seen.program})",
        "hold MXNet": seen.workers if len(seen.workers) > 1 else None,
        "library": seen.library,
        "threads": seen.threads,
        "may use": wording.count(len(seen.cpus), "CPU"),
        "CPU quota": seen.cpu_quota and f"{seen.cpu_quota:g}",
        "memory limit": wording.size(seen.memory_limit_bytes),
        "load": None if seen.busy_cores is None else f"{seen.busy_cores:.1f} cores",
        "hot spots": _hotspots(seen.hotspots) or f"none: {seen.not_sampled}",
    }
    return labelled(title, rows)


def framework(build: Snapshot) -> Table:
    return labelled(f"How {build.title} was built", build.framework_facts)


def _cells(work: SideWork, unit: str) -> dict[str, object]:
    return {
        f"time per {unit}": duration(work.seconds),
        "waiting for data": None if work.waiting_share is None else f"{work.waiting_share:.0%}",
        "batch size": work.batch_size,
        "data type": work.dtype,
        "layout": work.layout,
        "threads": work.threads,
        "hot spots": _hotspots(work.hotspots) or None,
    }


def sides(diagnosis: Diagnosis) -> Table:
    if not diagnosis.sides or not diagnosis.workload:
        return Table("Each side", [])
    cells = [_cells(work, diagnosis.workload.unit) for work in diagnosis.sides]
    if len(cells) == 1:
        return labelled("Where its time goes", cells[0])
    rows = [
        Row((label, *("unknown" if one[label] is None else str(one[label]) for one in cells)))
        for label in cells[0]
        if any(one[label] is not None for one in cells)
    ]
    return Table("Each side", rows, ("", "target", "reference"))
