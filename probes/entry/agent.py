"""The one process per machine that starts, pauses and ends workers, and reads files.

It never loads MXNet, so it outlives any crash or hang, and ends every worker when its input ends.
"""
import os
import select
import shutil
import signal
import subprocess
import tempfile
import time
from functools import partial

from ..core import files, host, leftovers, protocol, scratch
from . import node_timing, pythons, survey

MYPY = False
if MYPY:
    from typing import Any, Dict, List, Optional

LOG_TAIL = 256 * 1024


class InputEnded(BaseException):
    """Nobody is waiting for an answer any more."""


class OutOfMemory(Exception):
    """On a borrowed machine, this says nothing about the build."""


def isolate():
    # type: () -> None
    """Give a worker its own process group, no core file, and death with the agent."""
    import resource
    os.setpgid(0, 0)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    leftovers.die_with_parent()
    try:
        with open("/proc/self/oom_score_adj", "w") as stream:
            stream.write("1000")  # if memory runs out, it goes before the user's own processes
    except (IOError, OSError):
        pass


class Worker(object):
    def __init__(self, argv, env, program, folder):
        # type: (List[str], Dict[str, str], bytes, str) -> None
        self.log = tempfile.TemporaryFile(dir=folder)
        self.process = subprocess.Popen(
            argv, env=env, bufsize=0, close_fds=True,
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=self.log, preexec_fn=isolate,
        )  # type: Any
        self.unsent = program
        self.received = b""

    def signal(self, number):
        # type: (int) -> None
        try:
            os.killpg(self.process.pid, number)
        except OSError:
            pass  # already gone

    def begin(self, request):
        # type: (Any) -> None
        self.unsent += protocol.encode(request)
        self.signal(signal.SIGCONT)

    def send_some(self):
        # type: () -> None
        try:
            count = os.write(self.process.stdin.fileno(), self.unsent[:select.PIPE_BUF])
        except OSError:
            count = len(self.unsent)  # it died; reading will tell how
        self.unsent = self.unsent[count:]

    def receive_some(self):
        # type: () -> Optional[Dict[str, Any]]
        chunk = os.read(self.process.stdout.fileno(), 1 << 16)
        if not chunk:
            return {"exit": self.end(grace=1.0)}
        lines = (self.received + chunk).split(b"\n")
        self.received = lines.pop()
        for line in lines:
            if protocol.MARK in line:
                self.signal(signal.SIGSTOP)  # idle OpenMP threads would spin
                return protocol.decode(line.split(protocol.MARK, 1)[1])
        return None

    def take_log(self):
        # type: () -> str
        descriptor = self.log.fileno()
        os.lseek(descriptor, max(0, os.fstat(descriptor).st_size - LOG_TAIL), 0)
        tail = os.read(descriptor, LOG_TAIL)
        os.ftruncate(descriptor, 0)
        os.lseek(descriptor, 0, 0)  # the worker shares this offset
        return protocol.text(tail)

    def end(self, grace=0.0):
        # type: (float) -> int
        if self.process.stdin.closed:
            return self.process.returncode
        deadline = time.time() + grace
        while time.time() < deadline and self.process.poll() is None:
            time.sleep(0.005)
        self.signal(signal.SIGKILL)
        self.process.stdin.close()
        self.process.stdout.close()
        return self.process.wait()


class Agent(object):
    def __init__(self):
        # type: () -> None
        self.workers = {}  # type: Dict[int, Worker]
        self.program = b""
        self.scratch = ""
        self.remote = False
        self.watched = [0]  # a request cannot come before the last one's reply; only the end can
        self.guardian = leftovers.Guardian()
        self.memory_kills = host.memory_kills()

    def hello(self, worker_program, remote=False):
        # type: (str, bool) -> Dict[str, Any]
        self.program, self.remote = worker_program.encode("ascii"), remote
        self.scratch = scratch.make(for_libraries=remote)
        return {"environ": dict(os.environ), "scratch": self.scratch,
                "boot": host.contents("/proc/sys/kernel/random/boot_id"),
                "inflates": scratch.inflates()}

    def spawn(self, argv, env):
        # type: (List[str], Dict[str, str]) -> int
        worker = Worker(argv, env, self.program, self.scratch)
        self.workers[worker.process.pid] = worker
        return worker.process.pid

    def ask(self, requests, timeout):
        # type: (List[Any], float) -> List[Dict[str, Any]]
        """Run one request in each of some workers at once; each is paused as it answers."""
        asked = [self.workers[pid] for pid, _ in requests]
        for worker, (_, request) in zip(asked, requests):
            worker.begin(request)
        replies = {}  # type: Dict[Worker, Dict[str, Any]]
        deadline = time.time() + timeout
        while len(replies) < len(asked):
            waiting = [worker for worker in asked if worker not in replies]
            readable, writable, _ = select.select(
                self.watched + [worker.process.stdout for worker in waiting],
                [worker.process.stdin for worker in waiting if worker.unsent],
                [], max(0.0, deadline - time.time()))
            if 0 in readable:
                raise InputEnded()
            for worker in waiting:
                if worker.process.stdin in writable:
                    worker.send_some()
                reply = worker.receive_some() if worker.process.stdout in readable else None
                if reply is None and time.time() >= deadline:
                    worker.end()
                    reply = {"timeout": timeout}
                if reply is not None:
                    replies[worker] = dict(reply, log=worker.take_log())
        return [self.with_cause(replies[worker]) for worker in asked]

    def with_cause(self, reply):
        # type: (Dict[str, Any]) -> Dict[str, Any]
        killed = reply.get("exit") in (-signal.SIGKILL, 128 + signal.SIGKILL)
        if not killed or host.memory_kills() <= self.memory_kills:
            return reply
        if not self.remote:
            return dict(reply, out_of_memory=True)
        limit = host.memory_limit()
        raise OutOfMemory(
            "MXNet was killed for lack of memory%s; give it more: a comparison keeps two MXNet "
            "processes" % (" (the limit is %d MiB)" % (limit >> 20) if limit else ""))

    def end(self, pid):
        # type: (int) -> None
        worker = self.workers.pop(pid)
        worker.end()
        worker.log.close()
        self.guardian.end_leftovers(self.workers)

    def close(self):
        # type: () -> None
        for pid in list(self.workers):
            self.end(pid)
        if self.scratch:
            shutil.rmtree(self.scratch, ignore_errors=True)


def stop(number, frame):
    # type: (int, Any) -> None
    raise InputEnded()


def error_details(error):
    # type: (BaseException) -> Dict[str, Any]
    return {"reason": protocol.text(str(error)), "out_of_memory": isinstance(error, OutOfMemory)}


def main():
    # type: () -> None
    signal.signal(signal.SIGTERM, stop)
    signal.signal(signal.SIGHUP, stop)
    agent = Agent()
    try:
        protocol.serve({
            "hello": agent.hello, "spawn": agent.spawn, "ask": agent.ask, "end": agent.end,
            "survey": lambda plan: survey.take(agent, plan), "host": host.describe,
            "cpu_seconds": host.cpu_seconds, "put": scratch.put, "stat": files.stat,
            "pace": partial(node_timing.take, agent),
            "named_python": pythons.named, "usual_python": partial(pythons.usual, agent),
        }, error_details)
    except (InputEnded, IOError, ValueError):  # the last: a request that was cut short
        pass
    finally:
        for number in (signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, signal.SIG_IGN)
        agent.close()
