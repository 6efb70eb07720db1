"""Lists the thread settings worth timing on a host. `diagnose` and `pick` try the same ones."""

import math
from collections.abc import Collection
from dataclasses import dataclass
from itertools import groupby

from buildcheck import wording
from buildcheck.model.facts import Host, NumaNode

LIMITS = ("MXNET_OMP_MAX_THREADS", "OMP_THREAD_LIMIT")
# OMP_PLACES alone binds, unless one of these overrules it.
OTHER_BINDINGS = ("OMP_PROC_BIND", "GOMP_CPU_AFFINITY", "KMP_AFFINITY", "KMP_HW_SUBSET")


@dataclass(frozen=True)
class ThreadSetting:
    threads: int
    node: NumaNode | None = None  # the one that the process is bound to

    @property
    def title(self) -> str:
        where = f" on NUMA node {self.node.number}" if self.node else ""
        return wording.count(self.threads, "thread") + where

    def variables(self, present: Collection[str]) -> dict[str, str | None]:
        """Give the variables to set, with None for each `present` one that would overrule them."""
        wanted = {"OMP_NUM_THREADS": str(self.threads)}
        rivals: tuple[str, ...] = LIMITS
        if self.node:
            wanted["OMP_PLACES"] = _one_place(self.node)
            rivals += OTHER_BINDINGS
        return {**wanted, **dict.fromkeys(name for name in rivals if name in present)}


def _one_place(node: NumaNode) -> str:
    """Write the whole node as one place for OMP_PLACES.

    With a place for each core, the main thread would be bound to one core, and MXNet's engine
    threads and loader processes would all inherit that.
    """
    runs = groupby(enumerate(node.cpus), key=lambda pair: pair[1] - pair[0])
    spans = ([cpu for _, cpu in run] for _, run in runs)
    return "{" + ",".join(f"{s[0]}:{len(s)}" if len(s) > 1 else str(s[0]) for s in spans) + "}"


def _cores(node: NumaNode) -> int:
    return node.cores or len(node.cpus)


def _node_to_bind(host: Host) -> NumaNode | None:
    """Choose the largest NUMA node with its own memory, if the process may run on several."""
    with_memory = [node for node in host.numa_nodes if node.memory_bytes != 0]
    return max(with_memory, key=_cores, default=None) if len(host.numa_nodes) > 1 else None


def worth_trying(host: Host) -> list[ThreadSetting]:
    """List the settings that fit the affinity and quota: most threads first, a bound one last."""
    cores, node = host.usable_cores, _node_to_bind(host)
    a_socket = (host.allowed_cores or host.allowed_cpus) // (host.allowed_sockets or 1)
    a_node = min(cores, _cores(node)) if node else cores
    halvings = {math.ceil(cores / 2**times) for times in range(cores.bit_length() + 1)}
    counts = halvings | {host.usable_cpus, min(cores, a_socket), a_node}
    if host.usable_cpus // 2 > cores:  # with four or eight threads to a core
        counts.add(host.usable_cpus // 2)
    settings = [ThreadSetting(count) for count in sorted(counts, reverse=True)]
    return [*settings, ThreadSetting(a_node, node)] if node else settings


def left_out(host: Host) -> list[str]:
    """List what may be faster on this host, and is not among the settings tried."""
    if len(host.numa_nodes) > 1:
        return ["one process for each NUMA node"]
    if not host.numa_nodes and (host.allowed_sockets or 1) > 1:
        return ["binding to one socket (the system shows no NUMA nodes)"]
    return []
