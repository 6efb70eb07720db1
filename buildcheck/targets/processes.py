"""Inspects a local process that has loaded MXNet. Nothing here signals, pauses or attaches."""

import contextlib
import os
import re
import shutil
import time
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import replace

from buildcheck.errors import TargetError
from buildcheck.model import variables
from buildcheck.model.process import HoldingProcess
from buildcheck.probes.core import host
from buildcheck.probes.native import mapped
from buildcheck.probes.native import variables as live_variables
from buildcheck.targets.wrappers import PYTHON

if TYPE_CHECKING:
    import psutil

# With one of these, OpenMP narrows its threads' affinity itself, and does so in a replica too.
BINDING = ("OMP_PROC_BIND", "OMP_PLACES", "GOMP_CPU_AFFINITY", "KMP_AFFINITY")
LOOK_SECONDS = 0.2
PACKAGES = re.compile(r"(.*)/lib(?:64)?/(python[\d.]+)/(?:site|dist)-packages/")


class MxnetProcess(Struct, frozen=True, kw_only=True):
    """Holds all that is needed to start a replica. Only `process` is ever recorded."""

    process: HoldingProcess
    library: str  # a file with the very bytes that it loaded
    python: str | None
    arguments: tuple[str, ...]
    cwd: str
    at_start: dict[str, str]
    environ: dict[str, str]


def _identity(path: str) -> tuple[int, int] | None:
    """Identify a file by size and modification time. A throwaway layer changes its inode."""
    with contextlib.suppress(OSError):
        status = os.stat(path)
        return status.st_size, int(status.st_mtime)
    return None


def _as_loaded(pid: int, row: mapped.Mapping) -> str:
    if row.deleted:
        return f"/proc/{pid}/map_files/{row.low:x}-{row.high:x}"
    return f"/proc/{pid}/root{row.path}"


def _copy(pid: int, library: mapped.Mapping, scratch: str) -> str:
    """Copy the libmxnet that a process loaded into `scratch`, and return the copy's path."""
    source = _as_loaded(pid, library)
    if not (identity := _identity(source)):
        raise TargetError(
            f"{library.path} was replaced after process {pid} loaded it, and only root may read "
            f"the old one; save it with `sudo cat {source} > libmxnet.so`, and name that file"
        )
    folder = f"{scratch}/loaded-{identity[0]}-{identity[1]}"
    if not os.path.exists(folder):
        os.mkdir(folder)
        # Also copy what it loaded from that folder: a wheel's libraries find each other there.
        rows = (row for row in mapped.of(pid) if "x" in row.modes and row.path != library.path)
        for row in rows:
            if os.path.dirname(row.path) == os.path.dirname(library.path):
                shutil.copyfile(_as_loaded(pid, row), f"{folder}/{os.path.basename(row.path)}")
        shutil.copyfile(source, f"{folder}/libmxnet.so")
    return f"{folder}/libmxnet.so"


def _pythons(process: "psutil.Process", path: str) -> Iterator[str | None]:
    """Yield the interpreters that the process may be running, the likeliest first."""
    program = process.exe()  # this resolves a venv's link, and so loses the venv
    if PYTHON.fullmatch(os.path.basename(program)):
        first = (process.cmdline() or [""])[0]  # a server may have overwritten it with a title
        named = os.path.join(process.cwd(), first) if "/" in first else first
        found = shutil.which(named, path=path)
        if found and os.path.realpath(found) == program:
            yield found
    for row in mapped.of(process.pid):
        if inside := PACKAGES.match(row.path):
            yield shutil.which(f"{inside[1]}/bin/{inside[2]}")
    if PYTHON.fullmatch(os.path.basename(program)):
        yield shutil.which(program)


def _cpus(process: "psutil.Process") -> tuple[int, ...]:
    cpus: set[int] = set()
    for thread in process.threads():
        with contextlib.suppress(ProcessLookupError):
            cpus |= os.sched_getaffinity(thread.id)
    return tuple(sorted(cpus))


def _environs(process: "psutil.Process") -> tuple[dict[str, str], dict[str, str] | None]:
    """Return a process's variables at its start, and now (None if they cannot be read)."""
    now = live_variables.current(process.pid)
    if now is not None:
        now = {os.fsdecode(name): os.fsdecode(value) for name, value in now.items()}
    return process.environ(), now


def mxnet_process(pid: int, scratch: str) -> MxnetProcess | None:
    """Describe a process that has loaded MXNet. Return None if it has not, or has ended."""
    import psutil

    if not (library := mapped.libmxnet(pid)):
        return None
    try:
        process = psutil.Process(pid)
        at_start, now = _environs(process)
        environ, cpus = at_start if now is None else now, _cpus(process)
        confined = cpus != tuple(sorted(os.sched_getaffinity(0)))
        affinity = {}
        if confined and environ.keys().isdisjoint(BINDING):
            affinity[variables.CPUS] = ",".join(map(str, cpus))
        copied = library.deleted or _identity(_as_loaded(pid, library)) != _identity(library.path)
        return MxnetProcess(
            process=HoldingProcess(
                pid=pid,
                program=process.exe(),
                library=library.path,
                copied=copied,
                threads=process.num_threads(),
                cpus=cpus,
                cpu_quota=host.cpu_quota(pid=pid),
                memory_limit_bytes=host.memory_limit(pid=pid),
                limits=host.limits(pid),
                variables_at_start=now is None,
            ),
            library=_copy(pid, library, scratch) if copied else library.path,
            python=next(filter(None, _pythons(process, environ.get("PATH", os.defpath))), None),
            arguments=tuple(process.cmdline()),
            cwd=process.cwd(),
            at_start=at_start | affinity,
            environ=environ | affinity,
        )
    except psutil.Error:
        return None


def _is_ours(process: "psutil.Process") -> bool:
    return set(process.uids()) == {os.geteuid()}


def _family(pid: int) -> list[int]:
    """List a process and its descendants that we own. Raise if the target is another user's."""
    import psutil

    try:
        named = psutil.Process(pid)
        family, theirs = [], []
        for process in (named, *named.children(recursive=True)):
            with contextlib.suppress(psutil.NoSuchProcess):
                if _is_ours(process):
                    family.append(process.pid)
                elif process is named or mapped.libmxnet(process.pid):
                    theirs.append((process.pid, process.username()))
        # Even root is refused: a replica would run that user's programs with our rights.
        if theirs and (theirs[0][0] == pid or not any(map(mapped.libmxnet, family))):
            raise TargetError(
                f"process {theirs[0][0]} belongs to the user {theirs[0][1]}; "
                "run buildcheck as that user, as with sudo -u"
            )
        named.environ()
    except psutil.AccessDenied:
        raise TargetError(
            f"the system does not let this user read process {pid}; "
            "run buildcheck as the user who owns it, in its container if it has one"
        ) from None
    except psutil.NoSuchProcess:
        raise TargetError(
            f"no process {pid} is running; `grep -l libmxnet /proc/*/maps` finds those with MXNet"
        ) from None
    return family


def _set_up(one: MxnetProcess) -> object:
    speed = {name: value for name, value in one.environ.items() if variables.affects_speed(name)}
    return one.library, speed


def running(pid: int, scratch: str) -> MxnetProcess:
    """Choose the busiest MXNet process among `pid` and its descendants, or else the last."""
    found = list(filter(None, (mxnet_process(each, scratch) for each in _family(pid))))
    if not found:
        raise TargetError(
            f"neither process {pid} nor any of its children has loaded MXNet; name the server's "
            "parent or a worker, after its first request if it loads its model only then"
        )
    # A server's parent only forks, and a training script computes more than its loaders do.
    before = [cpu_seconds([one.process.pid or 0]) for one in found]
    time.sleep(LOOK_SECONDS if len(found) > 1 else 0)
    worked = [
        cpu_seconds([one.process.pid or 0]) - was for one, was in zip(found, before, strict=True)
    ]
    chosen = found[worked.index(max(worked))] if any(worked) else found[-1]
    others = [one for one in found if _set_up(one) != _set_up(chosen)]
    process = replace(
        chosen.process,
        workers=tuple(sorted(one.process.pid or 0 for one in found)),
        other_workers=tuple(one.process.pid or 0 for one in others),
    )
    return replace(chosen, process=process)


def cpu_seconds(pids: Iterable[int]) -> float:
    """Sum the CPU time of those of these processes that still run."""
    import psutil

    total = 0.0
    for pid in pids:
        with contextlib.suppress(psutil.Error):
            total += sum(psutil.Process(pid).cpu_times()[:2])
    return total
