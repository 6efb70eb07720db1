"""Tells which operators a name in a profile stands for, in any version of MXNet."""

import re
from dataclasses import dataclass
from functools import cache

from msgspec import Struct

from buildcheck import tables
from buildcheck.model.operators import Phase


class _Fused(Struct, frozen=True, forbid_unknown_fields=True):
    title: str
    absorbs: tuple[str, ...] = ()


class _Table(Struct, frozen=True, forbid_unknown_fields=True):
    chores: frozenset[str]
    renamed: dict[str, str]
    fused: dict[str, _Fused]


_TABLE = tables.beside(__file__, _Table)
CHORES = _TABLE.chores
LONGEST = 127  # the profiler cuts a name off here; 1.1 at 31
_UNLISTED_BULKS = ("ImperativeBulk", "Bulk Execution")
_ATTRIBUTES = re.compile(r"\{[^}]*(?:\}|$)|(?:in|out): \[.*")
_BACKWARD = re.compile(r"^_backward_|(?<=.)_backward(?=_|$)")
_DECORATION = re.compile(r"^_*(?:np[ix]?_|contrib_)?(?:elemwise_|broadcast_(?!to|like|axis))?|_v1$")


@dataclass(frozen=True)
class Operator:
    key: str  # the same in every version
    title: str
    phase: Phase
    absorbs: tuple[str, ...] = ()


@dataclass(frozen=True)
class Bulk:
    """Operators that the engine ran, and timed, as one."""

    members: tuple[Operator, ...]
    listed: bool  # whether those are all of them
    phase: Phase

    def may_hold(self, key: str, phase: Phase) -> bool:
        if any(m.phase == phase and key in (m.key, *m.absorbs) for m in self.members):
            return True
        return not self.listed and self.phase in (phase, "both")


def _key(title: str) -> str:
    plain = re.sub("mkldnn_|onednn_", "", _DECORATION.sub("", title).lower())
    return _TABLE.renamed.get(plain, plain)


def _operator(name: str) -> Operator:
    title, backward = _BACKWARD.subn("", name, count=1)
    phase: Phase = "backward" if backward else "forward"
    key = _key(title)
    if fused := _TABLE.fused.get(key):
        return Operator(_key(fused.title), fused.title, phase, fused.absorbs)
    return Operator(key, title, phase)


@cache
def parse(name: str) -> Operator | Bulk:
    if name in _UNLISTED_BULKS:
        return Bulk((), False, "both")
    plain = _ATTRIBUTES.sub("", name).strip() or name
    listed = plain.endswith("]") or not (plain.startswith("[") or len(name) >= LONGEST)
    parts = plain.strip("[]").split(",")
    whole = parts if listed or name.rfind("{") > name.rfind("}") else parts[:-1]
    members = tuple(_operator(part.strip()) for part in whole if part.strip())
    if listed and len(members) == 1:
        return members[0]
    if not members and not plain.startswith("["):
        return _operator(plain)
    backward = any(member.phase == "backward" for member in members)
    return Bulk(members, listed, "backward" if backward else "forward")
