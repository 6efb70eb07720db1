"""What of a workload was timed, and what was left out."""

from buildcheck import wording
from buildcheck.model.workload import WorkloadRun


def _duration(seconds: float) -> str:
    return f"{seconds:.1f} s" if seconds >= 1 else f"{seconds * 1000:.{seconds < 0.01:d}f} ms"


def _sides(seconds: list[float | None]) -> str:
    return " against ".join(_duration(each) for each in seconds if each is not None)


def closing(run: WorkloadRun | None) -> list[tuple[str, str]]:
    if run is None:
        return []
    timed = f"timed {run.boundary}"
    left_out = [f"start-up ({_sides([start.start_up for start in run.starts])})"]
    if run.unit != "run":
        timed = f"timed per {run.unit}, which ends at {run.boundary}"
    if first := _sides([start.first_batch for start in run.starts]):
        left_out.append(f"the first {run.unit} ({first})")
    left_out += [f"the next {run.skipped - 1}"] * (run.skipped > 1)
    own = f". It sets {wording.listing(run.own_variables)} itself" if run.own_variables else ""
    return [
        ("Workload", f"{run.title}, started {wording.count(run.runs, 'time')} and {timed}{own}"),
        ("Left out", wording.listing(left_out)),
    ]
