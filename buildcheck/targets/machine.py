"""The channel to the agent (`probes/agent.py`) on the machine under examination."""

import contextlib
import subprocess
import sys
from collections.abc import Sequence
from functools import cache, cached_property
from importlib import resources
from typing import Any

import msgspec

from buildcheck.errors import TargetError
from buildcheck.model.facts import Host
from buildcheck.probes import protocol


class RemoteError(OSError):
    """The agent could not do what was asked, such as read a file."""


@cache
def _program(role: str) -> str:
    """One line that makes a bare Python into an agent or a worker."""
    sources = {
        entry.name.removesuffix(".py"): entry.read_text("utf-8")
        for entry in resources.files("buildcheck.probes").iterdir()
        if entry.name.endswith(".py")
    }
    return ascii(f"{sources.pop('bootstrap')}\nmain({sources!a}, {role!r})") + "\n"


class Machine:
    """`command` is any command line that ends in a Python and passes stdin and stdout through."""

    def __init__(self, command: Sequence[str], timeout: float) -> None:
        self.timeout = timeout
        # In its own session the agent never sees Ctrl-C; it tidies up when its input ends.
        self._agent = subprocess.Popen(
            [*command, "-c", protocol.STARTER],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        assert self._agent.stdin and self._agent.stdout
        self._requests, self._replies = self._agent.stdin, self._agent.stdout
        self._answer_pending = False
        self._send(_program("agent").encode("ascii"))
        greeting = self.call("hello", worker_program=_program("worker"))
        self.environ: dict[str, str] = greeting["environ"]
        self.scratch: str = greeting["scratch"]

    @classmethod
    def local(cls, timeout: float) -> "Machine":
        if sys.platform != "linux":
            raise TargetError("a live MXNet can be examined on Linux only; run buildcheck there")
        return cls([sys.executable, "-I", "-S"], timeout)

    def __enter__(self) -> "Machine":
        return self

    def __exit__(self, *exception: object) -> None:
        with contextlib.suppress(OSError):
            self._requests.close()
        self._replies.close()
        self._agent.wait()

    def _send(self, data: bytes) -> None:
        with contextlib.suppress(BrokenPipeError):  # the missing reply reports it
            self._requests.write(data)
            self._requests.flush()

    def call(self, op: str, **args: Any) -> Any:
        self._answer_pending = True
        self._send(protocol.encode({"op": op, "args": args}))
        for line in self._replies:
            if protocol.MARK in line:
                self._answer_pending = False
                reply = protocol.decode(line.split(protocol.MARK, 1)[1])
                if "error" in reply:
                    raise RemoteError(reply["error"].strip())
                return reply["value"]
        raise TargetError(
            "buildcheck's helper process ended unexpectedly; check that the temporary folder is "
            "writable and memory is free, then run again"
        )

    def end_worker(self, pid: int) -> None:
        # After Ctrl-C in mid-call the channel is out of step; closing it ends every worker.
        if not self._answer_pending:
            self.call("end", pid=pid)

    @cached_property
    def host(self) -> Host:
        return msgspec.convert(self.call("host"), Host)
