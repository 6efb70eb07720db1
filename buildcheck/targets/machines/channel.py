"""The two-way stream to a Python that runs somewhere, and the plainest one: a command's pipes."""

import contextlib
import os
import queue
import signal
import subprocess
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import IO

from buildcheck.errors import TargetError
from buildcheck.model import limits
from buildcheck.probes.core import host, protocol
from buildcheck.progress import Progress

ENDINGS = [getattr(signal, n) for n in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, n)]
KEPT_CHATTER = 4096
GRACE_SECONDS = 10  # for the far side to tidy up


@contextlib.contextmanager
def uninterrupted() -> Iterator[None]:
    """Holds Ctrl-C back while something is made or removed, so that it is never half done."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    arrived: list[int] = []
    before = {
        number: signal.signal(number, lambda number, _: arrived.append(number))
        for number in ENDINGS
        if signal.getsignal(number) is not None  # one that C code installed could not be put back
    }
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
        if arrived:
            signal.raise_signal(arrived[0])


def in_background(work: Callable[[], None]) -> threading.Thread:
    thread = threading.Thread(target=work, daemon=True)
    try:
        thread.start()
    except RuntimeError as error:
        usual = "cannot start a thread; end some processes or free some memory, then run again"
        raise TargetError(limits.refusal(str(error), host.limits()) or usual) from error
    return thread


def all_at_once(works: Iterable[Callable[[], None]]) -> None:
    """For tidying up, which must be done even where no thread can be started."""
    threads = []
    for work in works:
        try:
            threads.append(in_background(work))
        except TargetError:
            work()
    for thread in threads:
        thread.join()


class Channel(ABC):
    """Threads do the reading and writing, so that every wait has a limit on every system."""

    def __init__(self) -> None:
        self._replies: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self._requests: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self._unfinished = bytearray()
        self._chatter = b""
        self._answered = False

    def start(self, python: str | None, progress: Progress) -> list[str]:
        """Any slow part of opening. Gives the Pythons that the far side itself would run."""
        return []

    def send(self, data: bytes) -> None:
        self._requests.put(data)

    def reply(self, seconds: float) -> bytes | None:
        """None once the far side has ended. Raises `queue.Empty` if it stays silent."""
        line = self._replies.get(timeout=min(seconds, threading.TIMEOUT_MAX))
        if line is None:
            self._replies.put(None)
        return line

    @abstractmethod
    def close(self) -> None:
        """End the far side, and wait until it has gone. Any thread may call it, and again."""

    @abstractmethod
    def why_ended(self) -> TargetError: ...

    def last_words(self) -> str:
        lines = self._chatter.decode(errors="replace").splitlines()
        return next((line.strip()[:300] for line in reversed(lines) if line.strip()), "")

    def _overhear(self, data: bytes) -> None:
        self._chatter = (self._chatter + data)[-KEPT_CHATTER:]

    def _receive(self, data: bytes) -> None:
        *lines, rest = data.split(b"\n")
        for line in lines:
            _, mark, reply = bytes(self._unfinished + line).partition(protocol.MARK)
            # An echo of the program holds the mark too.
            if mark and reply.startswith(b"{"):
                self._answered = True
                self._replies.put(reply)
            else:
                self._overhear(line + b"\n")
            self._unfinished.clear()
        self._unfinished += rest
        if len(self._unfinished) > KEPT_CHATTER and protocol.MARK not in self._unfinished:
            del self._unfinished[:-KEPT_CHATTER]

    def _write_all(self, write: Callable[[bytes], object]) -> None:
        with contextlib.suppress(OSError, ValueError):  # the missing reply reports it
            for data in iter(self._requests.get, None):
                write(data)


class CommandChannel(Channel):
    """`explain` makes the error from the exit status, the last words and whether it ever spoke."""

    def __init__(
        self,
        command: Sequence[str],
        explain: Callable[[int | None, str, bool], TargetError],
        environ: Mapping[str, str] | None = None,
    ) -> None:
        super().__init__()
        self._explain, self._closing = explain, threading.Lock()
        # In its own session it never sees Ctrl-C, and has no terminal to prompt on.
        self._process = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env=environ,
            start_new_session=True,
        )
        try:
            in_background(self._write)
            in_background(self._read)
            self._listener = in_background(lambda: _pour(self._process.stderr, self._overhear))
        except TargetError:
            self.close()
            raise

    def _write(self) -> None:
        stream = self._process.stdin
        assert stream
        with contextlib.suppress(OSError), stream:
            self._write_all(lambda data: (stream.write(data), stream.flush()))

    def _read(self) -> None:
        _pour(self._process.stdout, self._receive)
        self._replies.put(None)

    def _ended_within(self, seconds: float) -> bool:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(seconds)
        return self._process.returncode is not None

    def _signal(self, name: str) -> None:
        with contextlib.suppress(OSError):
            if hasattr(os, "killpg"):
                os.killpg(self._process.pid, getattr(signal, name))
            else:
                self._process.kill()

    def close(self) -> None:
        with uninterrupted(), self._closing:
            self._requests.put(None)  # the agent tidies up when its input ends
            grace = GRACE_SECONDS if self._answered else 0.5
            for name, patience in (("SIGTERM", grace), ("SIGKILL", 2)):
                if not self._ended_within(patience):
                    self._signal(name)
            self._process.wait()
            self._replies.put(None)

    def why_ended(self) -> TargetError:
        self._ended_within(2)
        self._listener.join(1)
        return self._explain(self._process.returncode, self.last_words(), self._answered)


def _pour(stream: IO[bytes] | None, into: Callable[[bytes], None]) -> None:
    assert stream
    with stream:
        while data := os.read(stream.fileno(), 1 << 16):
            into(data)
