"""Whether a script that waits is timed as its own stopwatch times it."""

import contextlib
import os
import socketserver
import subprocess
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks.running import BenchmarkError, diagnose, heading, row, working_python
from buildcheck.timing.workloads.profiling import typical_seconds

SCRIPT = Path(__file__).with_name("programs") / "waiting.py"
PERIOD, TOLERANCE = 0.1, 0.1
WAYS = {
    "sleep": "Sleeps",
    "child": "Waits for a child process",
    "queue": "Waits for a queue that filled during its start-up",
    "read": "Reads a slow file",
    "peer": "Waits for a peer",
}


def _tick(write: Callable[[bytes], object]) -> None:
    """Until the reader has gone. It goes on while that reader is paused."""
    with contextlib.suppress(OSError):
        while True:
            time.sleep(PERIOD)
            write(b"\n")


class _Peer(socketserver.BaseRequestHandler):
    def handle(self) -> None:
        _tick(self.request.sendall)


def _feed(fifo: Path) -> None:
    while fifo.exists():
        with fifo.open("wb", buffering=0) as stream:
            _tick(stream.write)


@contextlib.contextmanager
def waiting(way: str, folder: Path) -> Iterator[tuple[list[str], list[str]]]:
    """Start what the script waits for. Gives buildcheck's options, and the script's arguments."""
    if way == "read":
        os.mkfifo(fifo := folder / "slow-file")
        threading.Thread(target=_feed, args=(fifo,), daemon=True).start()
        yield ["--allow-writes"], [way, str(fifo)]  # a layer would show another pipe
    elif way == "peer":
        with socketserver.ThreadingTCPServer(("127.0.0.1", 0), _Peer) as server:
            threading.Thread(target=server.serve_forever, daemon=True).start()
            try:
                yield ["--allow-network"], [way, str(server.server_address[1])]
            finally:
                server.shutdown()
    else:
        yield [], [way]


def run(folder: Path, only: str = "") -> None:
    heading("The script", "Stopwatch, ms", "buildcheck, ms", "Ratio", "Within 10%")
    missed = []
    for way in [way for way in WAYS if only in way]:
        with waiting(way, folder) as (options, arguments):
            alone = float(subprocess.check_output([working_python(), SCRIPT, *arguments]))
            words = [working_python(), "--no-experiments", *options, "--workload", str(SCRIPT)]
            result, _ = diagnose(f"waits-{way}", [*words, "--", *arguments])
        if not result.kernels[0].ratio:
            row(WAYS[way], f"{alone * 1000:.1f}", "no time", "", "NO")
            missed.append(way)
            continue
        said = typical_seconds(result.kernels[0])
        met = abs(said / alone - 1) <= TOLERANCE
        cells = f"{alone * 1000:.1f}", f"{said * 1000:.1f}", f"{said / alone:.3f}"
        row(WAYS[way], *cells, "yes" if met else "NO")
        missed += [] if met else [way]
    if missed:
        raise BenchmarkError(f"not timed within 10% of the stopwatch: {', '.join(missed)}")
