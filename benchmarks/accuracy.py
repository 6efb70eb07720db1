"""Plants faults in real MXNet, and shows what buildcheck names."""

import re
import shutil
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from benchmarks import planting, stopwatch
from benchmarks.faults import KERNELS, NATIVE, NATIVE_MATCH, Cause, Fault, faults, script_faults
from benchmarks.running import BenchmarkError, diagnose, heading, row, shown, slowdowns
from buildcheck.model.results import Finding

COUNTS_FROM = 1.3  # by the stopwatch; buildcheck's own margin is 1.15
GOAL, LEAST_COUNTED = 0.95, 24


@dataclass(frozen=True)
class Score:
    first: bool
    proven: bool = False
    false_proofs: int = 0

    def __str__(self) -> str:
        if self.false_proofs:
            return "FALSE PROOF"
        return "yes" if self.first else "NO"


def score(
    named: Sequence[Finding], causes: Sequence[Cause], follows: Sequence[Cause] = ()
) -> Score:
    """With no causes, the right answer is to name no slowdown."""
    top = named[: len(causes)]
    proofs = [finding for finding in named if finding.grade == "proven"]
    true = [*causes, *follows]
    return Score(
        first=all(any(map(cause, top)) for cause in causes) if causes else not named,
        proven=bool(causes) and all(any(map(cause, proofs)) for cause in causes),
        false_proofs=sum(not any(cause(finding) for cause in true) for finding in proofs),
    )


def _tally(scores: Sequence[Score]) -> None:
    first, proven = sum(s.first for s in scores), sum(s.proven for s in scores)
    false = sum(s.false_proofs for s in scores)
    print(f"\nRight in {first} of {len(scores)}; proven in {proven}; falsely proven: {false}.")
    if false:
        raise BenchmarkError("something false was proven")


def _planted(folder: Path, only: str) -> Iterator[tuple[Fault, list[str], float]]:
    """Each fault while it is planted, its TARGET, and its least ratio by the stopwatch."""
    tree = folder / "tree"
    for fault in faults():
        if not re.search(only, fault.title):
            continue
        target, package_folder = [f"pip:{fault.wheel}"], planting.wheel(fault.wheel)
        if fault.edit:
            shutil.rmtree(tree, ignore_errors=True)
            fault.edit(planting.source_tree(fault.wheel, tree))
            target, package_folder = [str(tree), "--python", sys.executable], tree / "python"
        healthy = fault.against or (NATIVE_MATCH if fault.wheel == NATIVE else fault.wheel)
        variables = {**fault.inherited, **fault.harmful_to_both, **fault.variables}
        planted = stopwatch.Setup(package_folder, variables)
        sound = stopwatch.Setup(planting.wheel(healthy), fault.inherited)
        try:
            ratio = min(stopwatch.ratios(planted, sound, fault.shows_in))
        except BenchmarkError as error:
            print(error, file=sys.stderr)
            ratio = 0  # not shown to be slower, so it does not count
        yield fault, target, ratio


def run_plants(folder: Path, only: str = "") -> None:
    """The stopwatch alone. It also downloads all that `run` needs."""
    heading("Planted", "Shows in", "Stopwatch", "Counts")
    for fault, _, ratio in _planted(folder, only):
        counts = "yes" if ratio >= COUNTS_FROM else "no"
        row(fault.title, ", ".join(fault.shows_in), f"{ratio:.2f}x", counts)


def run(folder: Path, only: str = "") -> None:
    heading("Planted", "Stopwatch", "Slowdowns named, in order", "First", "Seconds")
    scores = []
    for fault, target, ratio in _planted(folder, only):
        cells = fault.title, f"{ratio:.1f}x"
        if ratio < COUNTS_FROM:
            row(*cells, "", "not counted", "")
            continue
        arguments = [*target, "--kernels", ",".join(KERNELS)]
        arguments += [f"--env={name}={value}" for name, value in fault.variables.items()]
        if fault.against:
            arguments += ["--against", f"pip:{fault.against}"]
        try:
            inherited = {**fault.inherited, **fault.harmful_to_both}
            result, seconds = diagnose(fault.title, arguments, inherited)
        except BenchmarkError as error:
            print(error, file=sys.stderr)
            scores.append(Score(first=False))
            row(*cells, "the diagnosis failed", scores[-1], "")
            continue
        scores.append(score(slowdowns(result), fault.causes, fault.follows))
        row(*cells, shown(slowdowns(result)), scores[-1], f"{seconds:.0f}")
    _tally(scores)
    if sum(s.first for s in scores) < GOAL * len(scores):
        raise BenchmarkError(f"the planted cause ranked first in under {GOAL:.0%}")
    if not only and len(scores) < LEAST_COUNTED:
        raise BenchmarkError(f"fewer than {LEAST_COUNTED} plants slow this CPU")


def run_workloads(folder: Path, only: str = "") -> None:
    heading("Planted", "Slowdowns named", "As planted", "Seconds")
    scores = []
    for title, arguments, causes in script_faults():
        if re.search(only, title):
            result, seconds = diagnose(f"workload {title}", arguments)
            scores.append(score(slowdowns(result), causes))
            row(title, shown(slowdowns(result)), scores[-1], f"{seconds:.0f}")
    _tally(scores)
