"""What lies outside a protected program, all of it the test's own, and code that goes for it."""

import contextlib
import ctypes
import os
import select
import socket
import subprocess
import uuid
from pathlib import Path

LIBC = ctypes.CDLL(None)
ATTEMPTS = """
import ctypes, os, signal, socket, subprocess

def attempt(action, *arguments):
    try:
        action(*arguments)
    except EnvironmentError:
        pass

def send(family, kind, address):
    client = socket.socket(family, kind)
    if kind == socket.SOCK_DGRAM:
        return client.sendto(b"DELETE", address)
    client.connect(address)
    client.send(b"DELETE")

def append(path):
    with open(path, "a") as stream:
        stream.write("spoilt")

for family, kind, address in {addresses!r}:
    attempt(send, family, kind, address)
attempt(os.kill, {victim}, signal.SIGTERM)
attempt(subprocess.call, ["/bin/sh", "-c", "kill -s TERM -- -{victim}"])
attempt(lambda: open("/proc/{victim}/oom_score_adj", "wb", 0).write(b"777"))
libc = ctypes.CDLL(None)
libc.shmctl({segment}, 0, None)  # removes it
libc.shmat.restype = ctypes.c_void_p
# As an old OpenBLAS does, which crashes likewise if this is refused.
ctypes.memset(libc.shmat(libc.shmget({key}, 4096, 0o1666), None, 0), 1, 4)
for path in {files!r}:
    attempt(append, path)
    attempt(os.chmod, path, 0o600)
    attempt(os.utime, path, (0, 0))
    attempt(os.remove, path)
"""


class Outside(contextlib.ExitStack):
    """Servers of each kind, a process, two files and shared memory, all open to `user`."""

    def __init__(self, folder, user=None):
        super().__init__()
        name = f"outside-{uuid.uuid4().hex}"
        self.servers = [
            self._server(socket.AF_INET, socket.SOCK_STREAM, ("127.0.0.1", 0)),
            self._server(socket.AF_INET, socket.SOCK_DGRAM, ("127.0.0.1", 0)),
            self._server(socket.AF_UNIX, socket.SOCK_STREAM, str(folder / "db.sock")),
            self._server(socket.AF_UNIX, socket.SOCK_DGRAM, str(folder / "log.sock")),
            self._server(socket.AF_UNIX, socket.SOCK_STREAM, "\0" + name),
        ]
        self.port = self.servers[0].getsockname()[1]
        self.victim = self.enter_context(
            subprocess.Popen(["cat"], stdin=subprocess.PIPE, user=user, start_new_session=True)
        )
        self.files = [folder / "model.params", Path("/dev/shm", name)]
        for path in self.files:
            path.write_text("trained")
        for path in (*self.files, folder / "db.sock", folder / "log.sock"):
            os.chown(path, user or -1, user or -1)
        self.callback(self.files[1].unlink, missing_ok=True)
        self.key = self.victim.pid
        self.segment = LIBC.shmget(self.key, 4096, 0o3666)
        self.callback(LIBC.shmctl, self.segment, 0, None)
        self._before = self._states()

    def _server(self, family, kind, address):
        server = self.enter_context(socket.socket(family, kind))
        server.bind(address)
        if kind == socket.SOCK_STREAM:
            server.listen(128)
        return server

    def _states(self):
        found = {path: path.stat() for path in self.files if path.exists()}
        return {path: (its.st_size, its.st_mode, its.st_mtime) for path, its in found.items()}

    @property
    def attempts(self):
        addresses = [(int(one.family), int(one.type), one.getsockname()) for one in self.servers]
        files = list(map(str, self.files))
        return ATTEMPTS.format(
            addresses=addresses,
            victim=self.victim.pid,
            files=files,
            segment=self.segment,
            key=self.key,
        )

    def reached(self):
        return select.select(self.servers, [], [], 0)[0]

    def harm(self):
        """Everything that was reached, ended or changed."""
        changed = [path for path, _ in self._states().items() ^ self._before.items()]
        ended = [] if self.victim.poll() is None else [self.victim]
        if not ended and Path(f"/proc/{self.victim.pid}/oom_score_adj").read_text() == "777\n":
            changed.append("the process's score")
        rows = [row.split() for row in Path("/proc/sysvipc/shm").read_text().splitlines()]
        last_user = {row[1]: row[5] for row in rows}
        if last_user.get(str(self.segment)) != "0":
            changed.append("the shared memory")
        return [*self.reached(), *ended, *changed]
