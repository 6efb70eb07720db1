"""Tables as plain text cells, which every format knows how to draw."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from msgspec import Struct, structs


@dataclass(frozen=True)
class Row:
    cells: tuple[str, ...]
    tone: str = ""  # a kernel's status, or "differs"


@dataclass(frozen=True)
class Table:
    """Without `columns`, each row is a label and its value."""

    title: str
    rows: Sequence[Row]
    columns: tuple[str, ...] = ()
    numeric: tuple[int, ...] = ()  # the columns that are aligned to the right
    note: str = ""


def _fields(record: Struct) -> dict[str, Any]:
    return {name.replace("_", " "): value for name, value in structs.asdict(record).items()}


def spelt(value: Any) -> str:
    """Any value of the model as text; empty if it says nothing."""
    if isinstance(value, Struct):
        value = _fields(value)
    if isinstance(value, Mapping):
        parts = ((name, spelt(item)) for name, item in value.items())
        return "; ".join(f"{name}: {text}" for name, text in parts if text)
    if isinstance(value, tuple | list):
        nested = any(isinstance(item, Struct) for item in value)
        return (" / " if nested else ", ").join(filter(None, map(spelt, value)))
    return "" if value is None or value is False else "yes" if value is True else str(value)


def labelled(title: str, values: Mapping[str, Any] | Struct | None) -> Table:
    """One row for each value that is set."""
    values = _fields(values) if isinstance(values, Struct) else values or {}
    pairs = ((label, spelt(value)) for label, value in values.items())
    return Table(title, [Row(pair) for pair in pairs if pair[1]])
