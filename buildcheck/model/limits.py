"""The limits that `ulimit` sets on a process, and the errors that show one was reached."""

import re
from collections.abc import Mapping
from typing import NamedTuple


class Limit(NamedTuple):
    option: str
    title: str
    unit: int  # what `ulimit` counts in
    signs: str


NO_MEMORY = (
    r"MemoryError|bad_alloc|(?i:cannot|could not|unable to|failed to) (?:allocate|map )"
    r"|(?i:out of memory|memory allocation)|cannot map zero-fill"
)
NO_THREAD = (
    r"Resource temporarily unavailable|can't start new thread|pthread_create|blas_thread_init"
    r"|[Cc]annot fork|Thread creation failed"
)
# By their names in a snapshot. A thread needs memory for its stack, so the memory comes first.
LIMITS = {
    "address_space": Limit("-v", "virtual memory", 1024, f"{NO_MEMORY}|{NO_THREAD}"),
    "data": Limit("-d", "data memory", 1024, f"{NO_MEMORY}|{NO_THREAD}"),
    "processes": Limit("-u", "processes and threads", 1, NO_THREAD),
    "open_files": Limit("-n", "open files", 1, r"Too many open files(?! in system)|Error 24\b"),
    "file_size": Limit("-f", "the size of a file", 1024, r"File too large|SIGXFSZ"),
}
MEMORY = ("address_space", "data")
USUAL_PROCESSES = 4096  # nearly every system has a limit of this or more


def reached(error: str, limits: Mapping[str, int]) -> list[str]:
    """Those of the `limits` in force that could give this error."""
    names = [n for n, limit in LIMITS.items() if n in limits and re.search(limit.signs, error)]
    if len(names) > 1 and "processes" in names and limits["processes"] >= USUAL_PROCESSES:
        names.remove("processes")
    return names


def described(names: list[str], limits: Mapping[str, int]) -> str:
    return " or ".join(
        f"the limit on {limit.title} (ulimit {limit.option} {limits[name] // limit.unit})"
        for name, limit in LIMITS.items()
        if name in names
    )


def refusal(error: str, limits: Mapping[str, int], where: str = "") -> str | None:
    """The line that ends a command, if a limit stopped buildcheck itself with this error."""
    if not (names := reached(error, limits)):
        return None
    return f"{described(names, limits)} is too low{where}; raise it, then run again"
