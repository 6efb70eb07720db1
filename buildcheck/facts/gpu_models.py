"""Looks up what a GPU's name and a driver's number tell, for text that gives no more."""

import re

from msgspec import Struct

from buildcheck import tables


class _Table(Struct, frozen=True, forbid_unknown_fields=True):
    models: dict[str, str]
    drivers: dict[str, int]


_TABLE = tables.beside(__file__, _Table)


def capability(name: str) -> str | None:
    name = re.sub(r"(?i)\b([GR]TX?)(?=\d)", r"\1 ", name)
    return next((found for row, found in _TABLE.models.items() if re.search(row, name, re.I)), None)


def newest_cuda(driver: str) -> str | None:
    series = int(driver.partition(".")[0])
    return next((cuda for cuda, first in reversed(_TABLE.drivers.items()) if series >= first), None)
