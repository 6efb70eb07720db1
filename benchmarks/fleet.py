"""`fleet` on saved results at 10, 100 and 1,000 nodes, and the false alarms of --measure."""

import contextlib
import io
import json
import shlex
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

from buildcheck.probes.core import framing

from benchmarks.running import BUILDCHECK, heading, row
from buildcheck import cli
from buildcheck.facts import collected, collected_lines
from buildcheck.targets.machines.machine import Machine
from buildcheck.targets.resolve import Resolver
from buildcheck.targets.spec import parse_requirement
from buildcheck.targets.wheels.cache import Cache, default_root
from buildcheck.targets.wheels.store import Store

SIZES, REPEATS, TRIALS = (10, 100, 1000), 3, 10
LOG = Path(__file__).parent.parent / "tests/samples/format-1-collector/mpirun.log"
WHEEL = "pip:mxnet==1.8.0.post0"


def _printed(*arguments: str) -> str:
    with contextlib.redirect_stdout(io.StringIO()) as out:
        cli.main(arguments)
    return out.getvalue()


def _lines(number: int, record: dict[str, Any]) -> list[bytes]:
    node = f"{number:08x}"
    return [framing.name_line(node, f"node{number}"), *framing.data_lines(node, record)]


def _records(count: int) -> list[dict[str, Any]]:
    """One node in ten lacks MKLDNN."""
    kept = {
        p.name: json.loads(collected.unpacked(p)) for p in collected_lines.read(LOG.read_bytes())
    }
    return [kept["node1" if number % 10 else "node3"] for number in range(count)]


def _one_log(folder: Path, count: int, cut: bool = False) -> list[str]:
    with (folder / "job.log").open("wb") as log:
        for number, record in enumerate(_records(count)):
            label = b"%d: " % number
            for line in _lines(number, record):
                log.write(label + (line[:150] + b"\n" + label + line[150:] if cut else line))
    return [str(folder / "job.log")]


def _saved(folder: Path, count: int, unique: bool = False) -> list[str]:
    results = []
    for record in _records(2):
        (folder / "one.log").write_bytes(b"".join(_lines(0, record)))
        results.append(json.loads(_printed("inspect", str(folder / "one.log"), "--json")))
    for number in range(count):
        result = results[bool(number % 10)]
        result["target"]["host"]["cpu_model"] = f"CPU {number * unique}"
        (folder / f"{number}.json").write_text(json.dumps(result))
    return [str(folder / f"{number}.json") for number in range(count)]


INPUTS: dict[str, Callable[[Path, int], list[str]]] = {
    "saved results, two kinds": _saved,
    "saved results, no two alike": lambda folder, count: _saved(folder, count, unique=True),
    "one log of collectors": _one_log,
    "one log, every line cut in two": lambda folder, count: _one_log(folder, count, cut=True),
}


def _seconds(targets: list[str]) -> float:
    started = time.process_time()
    shown = _printed("fleet", *targets)
    spent = time.process_time() - started
    assert shown.startswith("Not alike") and "Not examined" not in shown, shown
    return spent


def run(folder: Path) -> None:
    """Linear cost gives a ratio of 10. Start-up is left out, since it would flatter the ratio."""
    heading("Input", *(f"CPU seconds, {size:,} nodes" for size in SIZES), "1,000 over 100")
    for title, make in INPUTS.items():
        made = (make(folder, size) for size in SIZES)
        times = [min(_seconds(targets) for _ in range(REPEATS)) for targets in made]
        row(title, *(f"{seconds:.3f}" for seconds in times), f"{times[2] / times[1]:.1f}")


def run_alarms(folder: Path) -> None:
    """Three nodes that are one and the same build on this machine: none should be `slower`."""
    wheel, cache = parse_requirement(WHEEL), Cache(default_root())
    with Machine.local(timeout=60) as machine:
        supplied = Resolver(machine, Store(cache)).dependencies(sys.executable)
    path = ":".join([str(Store(cache).wheel(wheel)), *supplied.values()])
    start = shlex.join([f"PYTHONPATH={path}", sys.executable])
    nodes = [f"exec:env NODE={number} {start}" for number in range(3)]
    seen: Counter[str] = Counter()
    for _ in range(TRIALS):
        command = [*BUILDCHECK, "fleet", *nodes, "--measure", "--json"]
        done = subprocess.run(command, capture_output=True)
        seen.update(node["pace"]["status"] for node in json.loads(done.stdout)["nodes"])
    heading("Timings of healthy nodes", "On a par", "Inconclusive", "Slower (false alarms)")
    row(seen.total(), seen["on-par"], seen["inconclusive"], seen["slower"])
