"""Small helpers for the sentences in findings and answers."""

from collections.abc import Iterable

from buildcheck.model import kernels
from buildcheck.model.operators import OperatorRow


def times(ratio: float) -> str:
    return f"{figure(ratio)}x"


def figure(ratio: float) -> str:
    return f"{ratio:.0f}" if ratio >= 10 else f"{ratio:.1f}" if ratio >= 1.5 else f"{ratio:.2f}"


def size(in_bytes: int | None) -> str:
    return f"{in_bytes / 2**30:.1f} GiB" if in_bytes else ""


def count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def listing(items: Iterable[str], most: int = 6) -> str:
    items = list(items)
    if len(items) > most + 1:
        return f"{', '.join(items[:most])} and {len(items) - most} more"
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def kernel_listing(names: Iterable[str], most: int = 6) -> str:
    return listing(map(kernels.title, names), most)


def operator(row: OperatorRow) -> str:
    backward = row.phase == "backward"
    if row.kind == "bulk":
        members = listing(row.operators, 2) or "unnamed operators"
        return f"backward bulk of {members}" if backward else f"bulk of {members}"
    return f"{row.name} backward" if backward else row.name
