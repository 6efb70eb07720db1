"""python -m benchmarks [SUITE ...]: run on an otherwise idle machine."""

import argparse
import tempfile
from pathlib import Path

from benchmarks import accuracy, cost, fleet, gate, noise, pasting, traces

SUITES = {
    "accuracy": accuracy.run,
    "idle": noise.run_idle,
    "loaded": noise.run_loaded,
    "sensitivity": noise.run_sensitivity,
    "cost": cost.run,
    "cuda-cost": cost.run_cuda,
    "fleet": fleet.run,
    "fleet-alarms": fleet.run_alarms,
    "gate": gate.run,
    "pasting": pasting.run,
    "traces": traces.run,
}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"of: {', '.join(SUITES)}")
for name in parser.parse_args().suites or SUITES:
    suite, _, only = name.partition(":")  # as in accuracy:jpeg, for the faults with that word
    if suite not in SUITES:
        parser.error(f"there is no suite named {suite}")
    print(f"\n## {suite}\n", flush=True)
    with tempfile.TemporaryDirectory(prefix="buildcheck-bench-") as folder:
        SUITES[suite](Path(folder), *filter(None, [only]))
