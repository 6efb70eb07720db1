"""A gunicorn server on a private socket, with a client that keeps asking it."""

import contextlib
import os
import socket
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

EXAMPLES = Path(__file__).parent.parent / "examples"
PAUSE, PATIENCE = 0.25, 120.0


@dataclass
class Server:
    pid: int
    address: str
    answered: int = 0
    failed: int = 0

    def ask(self) -> bool:
        with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX) as client:
            client.settimeout(PATIENCE)
            client.connect(self.address)
            client.sendall(b"GET / HTTP/1.0\r\n\r\n")
            return b" 200 " in client.makefile("rb").readline()
        return False

    def keep_asking(self, stop: threading.Event) -> None:
        while not stop.wait(PAUSE):
            if self.ask():
                self.answered += 1
            else:
                self.failed += 1


@contextlib.contextmanager
def serving(python: str, variables: Mapping[str, str]) -> Iterator[Server]:
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:  # a socket's path must be short
        address = f"{folder}/socket"
        command = [f"{os.path.dirname(python)}/gunicorn", "--workers=2", f"--bind=unix:{address}"]
        command += ["--log-level=warning", "--timeout=120", "model_server:application"]
        environ = {**os.environ, "PYTHONDONTWRITEBYTECODE": "1", **variables}
        with subprocess.Popen(command, cwd=EXAMPLES, env=environ) as process:
            server, stop = Server(process.pid, address), threading.Event()
            client = threading.Thread(target=server.keep_asking, args=[stop])
            try:
                while not server.ask():
                    if process.poll() is not None:
                        raise RuntimeError("gunicorn did not start")
                    time.sleep(PAUSE)
                time.sleep(2)  # for the other worker
                client.start()
                yield server
            finally:
                stop.set()
                if client.is_alive():
                    client.join()
                process.terminate()
