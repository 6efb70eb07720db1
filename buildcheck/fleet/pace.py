"""Finds the nodes that are slower than others like them. docs/machines.md gives the reasons."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from statistics import median
from typing import Any

from buildcheck.facts.failures import failure_of
from buildcheck.facts.survey import Timing
from buildcheck.fleet.member import Member
from buildcheck.model.fleet import Pace
from buildcheck.timing.lab import NOTICEABLE

MARGIN = 1.25
SHARED = "it was timed at the same moment as another node on its host"
NO_QUIET_PEER = "no node like it was timed on a quiet host"

Blocks = Mapping[str, tuple[float, ...]]


def simultaneous(members: Iterable[Member]) -> set[str]:
    """Find the nodes that were timed at the same time on one host, and so by one clock."""
    by_host: dict[str, list[tuple[float, float, str]]] = defaultdict(list)
    for member in members:
        if member.host_mark:
            by_host[member.host_mark] += [(t.started, t.ended, member.name) for t in member.timings]
    names = set()
    for spans in by_host.values():
        busy_until, holder = 0.0, ""
        for started, ended, name in sorted(spans):
            if started < busy_until:
                names |= {name, holder}
            busy_until, holder = max((busy_until, holder), (ended, name))
    return names


def _sound(member: Member) -> list[Timing]:
    return [timing for timing in member.timings if timing.seconds]


def _blocks(member: Member) -> Blocks:
    pooled: dict[str, tuple[float, ...]] = {}
    for timing in _sound(member):
        pooled |= {name: pooled.get(name, ()) + its for name, its in timing.seconds.items()}
    return pooled


def _disturbance(member: Member, shared: set[str]) -> str | None:
    """Say what disturbed a node's timing, or return None."""
    # Time that a hypervisor takes does not count: it is the throttling that we look for.
    if member.name in shared:
        return SHARED
    build, others = member.snapshot, min(timing.other_cores for timing in _sound(member))
    assert build and build.host
    threads = max(build.openmp.threads or 1, build.blas.threads or 1)
    cores = build.host.physical_cores or build.host.logical_cpus
    if others >= NOTICEABLE and threads + others > cores + NOTICEABLE:
        return f"other processes kept {others:.1f} cores busy"
    return None


def _lower_quartile(values: Iterable[float]) -> float:
    """Return the lower quartile: the healthy nodes' pace, even if most nodes are throttled."""
    ordered = sorted(values)
    return ordered[(len(ordered) - 1) // 4]


def _untimed(member: Member) -> Pace:
    stopped = next((timing.stopped for timing in member.timings if timing.stopped), None)
    reason = f"its timing failed ({failure_of(stopped).message})" if stopped else member.untimed
    return Pace(status="inconclusive", reason=reason)


def judge(peers: Sequence[Member], shared: set[str]) -> dict[str, Pace]:
    """Judge each node's speed against its peers.

    Noise only adds time. So a node is slower only if its best block is well behind its peers' usual
    block, and on a par only if its best is close to their best. It must be behind in every kernel:
    throttling slows them all, but one can lag for seconds on a healthy virtual machine.
    """
    timed = {member.name: blocks for member in peers if (blocks := _blocks(member))}
    if len(peers) == 1:
        return {peers[0].name: Pace(status="alone", seconds=dict(timed.get(peers[0].name, {})))}
    kernels = {name: [its[name] for its in timed.values() if name in its] for name in
               dict.fromkeys(name for its in timed.values() for name in its)}  # fmt: skip
    best = {name: _lower_quartile(map(min, rows)) for name, rows in kernels.items()}
    usual = {name: _lower_quartile(map(median, rows)) for name, rows in kernels.items()}
    disturbed = {m.name: _disturbance(m, shared) for m in peers if m.name in timed}
    yardstick = len(timed) > 1 and not all(disturbed.values())

    def pace(member: Member) -> Pace:
        blocks, disturbance = timed[member.name], disturbed[member.name]
        behind = all(min(blocks[name]) >= MARGIN * usual[name] for name in blocks)
        ratio, kernel = max((min(blocks[name]) / best[name], name) for name in blocks)
        known: dict[str, Any] = {
            "kernel": kernel,
            "ratio": round(ratio, 3),
            "seconds": dict(blocks),
        }
        if behind and not disturbance:
            stolen = min(timing.stolen_cores for timing in _sound(member))
            reason = f"the hypervisor took {stolen:.0%} of a core" if stolen >= NOTICEABLE else None
            return Pace(status="slower", reason=reason, **known)
        if ratio < MARGIN and yardstick:
            return Pace(status="on-par", **known)
        unclear = "the times vary too much to tell" if yardstick else NO_QUIET_PEER
        return Pace(status="inconclusive", reason=disturbance or unclear, **known)

    return {m.name: pace(m) if m.name in timed else _untimed(m) for m in peers}
