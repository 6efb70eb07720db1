"""Works on many machines at once, each open only for its own task, and tidies up on Ctrl-C."""

import contextlib
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from typing import TypeVar

from buildcheck.errors import TargetError
from buildcheck.progress import Progress
from buildcheck.targets.machines.channel import all_at_once, uninterrupted
from buildcheck.targets.machines.connections import Machines
from buildcheck.targets.machines.remote import Access

Task = TypeVar("Task")


class NodePool:
    def __init__(self, access: Access, timeout: float, progress: Progress) -> None:
        self._access, self._timeout, self._progress = access, timeout, progress
        self._open: set[Machines] = set()
        self._lock, self._stopped = threading.Lock(), False

    @contextlib.contextmanager
    def machines(self) -> Iterator[Machines]:
        machines = Machines(self._access, self._timeout)
        with self._lock:
            if self._stopped:
                raise TargetError("the run has ended; start it again")
            self._open.add(machines)
        try:
            with machines:
                yield machines
        finally:
            with self._lock:
                self._open.remove(machines)

    def _stop(self) -> None:
        with self._lock:
            self._stopped = True
            closing = [machines.close for machines in self._open]
        all_at_once(closing)

    def run(
        self, step: str, work: Callable[[Task], None], tasks: Sequence[Task], jobs: int
    ) -> None:
        if not tasks:
            return
        self._progress(step, 0, len(tasks))
        pool = ThreadPoolExecutor(jobs)
        try:
            futures = [pool.submit(work, task) for task in tasks]
            for done, future in enumerate(as_completed(futures), 1):
                future.result()
                self._progress(step, done, len(tasks))
        except BaseException:
            with uninterrupted():
                pool.shutdown(wait=False, cancel_futures=True)
                self._stop()
            raise
        finally:
            pool.shutdown()
