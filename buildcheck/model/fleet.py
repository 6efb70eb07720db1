"""Defines the document that `buildcheck fleet --json` prints."""

from typing import Literal

from msgspec import Struct

from buildcheck.model.facts import Snapshot
from buildcheck.model.marks import Foreign, Keyword, NodeName, Public, Sentence
from buildcheck.model.results import Finding

# Against the first group. `unknown`: no known cause applies, which is no proof of equal speed.
Effect = Literal["broken", "slower", "mixed", "faster", "unknown"]
FleetVerdict = Literal["alike", "differ", "undecided"]


class Pace(Struct, frozen=True, kw_only=True):
    """One node's timing against the others of its group. `alone`: it has no other."""

    status: Literal["on-par", "slower", "inconclusive", "alone"]
    kernel: Keyword | None = None  # the one that it is furthest behind on
    ratio: float | None = None  # its best time over its peers' best
    reason: Sentence | None = None
    seconds: dict[Foreign, tuple[float, ...]] = {}  # per call, in each block


class Node(Struct, frozen=True, kw_only=True):
    name: NodeName
    group: int | None = None  # an index into the groups; null if it was not examined
    problem: Sentence | None = None  # why not
    pace: Pace | None = None


class Difference(Struct, frozen=True):
    fact: Foreign
    value: Foreign
    usual: Foreign  # in the first group


class Group(Struct, frozen=True, kw_only=True):
    """Nodes that are alike. The first group is the one that the others are compared with."""

    nodes: tuple[NodeName, ...]
    build: Snapshot  # of its first node
    effect: Effect | None = None  # null for the first group
    differences: tuple[Difference, ...] = ()
    unknown: tuple[Foreign, ...] = ()  # facts that only one of the two groups states
    findings: tuple[Finding, ...] = ()  # that the first group does not share; for that, its own
    advantages: tuple[Finding, ...] = ()  # what holds the first group back, and not this one


class Fleet(Struct, frozen=True, kw_only=True):
    format_version: Literal[1]
    buildcheck_version: Public
    verdict: FleetVerdict
    majority: bool  # whether the first group holds over half of the examined nodes
    measured: bool
    groups: tuple[Group, ...] = ()
    nodes: tuple[Node, ...] = ()
    undecided: tuple[Sentence, ...] = ()  # whatever keeps the nodes from being called alike
