"""What of a workload was timed, and what was left out."""

from buildcheck import wording
from buildcheck.model.kernels import WORKLOAD
from buildcheck.model.results import Diagnosis
from buildcheck.model.workload import REACH, WRITES, WorkloadRun
from buildcheck.render import operators, ratios


def _duration(seconds: float) -> str:
    return f"{seconds:.1f} s" if seconds >= 1 else f"{operators.milliseconds(seconds)} ms"


def _sides(seconds: list[float | None]) -> str:
    return " against ".join(_duration(each) for each in seconds if each is not None)


def pace(diagnosis: Diagnosis) -> str:
    """Its time on this build, for when there is no ratio."""
    run = diagnosis.workload
    for result in diagnosis.kernels:
        if run and result.name == WORKLOAD and (seconds := ratios.seconds(result.target_samples)):
            return f"{run.title} takes {_duration(seconds)} per {run.unit}"
    return ""


def closing(run: WorkloadRun | None) -> list[tuple[str, str]]:
    if run is None:
        return []
    timed = f"timed {run.boundary}"
    left_out = [f"start-up ({_sides([start.start_up for start in run.starts])})"]
    if run.unit != "run":
        timed = f"timed per {run.unit}, which ends at {run.boundary}"
    if first := _sides([start.first_batch for start in run.starts]):
        left_out.append(f"the first {run.unit} ({first})")
    if run.skipped > 1:
        left_out.append(f"the next {run.skipped - 1}")
    own = f". It sets {wording.listing(run.own_variables)} itself" if run.own_variables else ""
    files = []
    if run.protection:
        changed = f". Changed: {wording.listing(run.changed_files)}" if run.changed_files else ""
        files.append(("Your files", WRITES[run.protection] + changed))
    if run.isolation:
        tried = f". It ran without {wording.listing(run.refused, 3)}, which it tried to reach"
        files.append(("Network", REACH[run.isolation] + (tried if run.refused else "")))
    title = " against ".join(dict.fromkeys(filter(None, [run.title, run.against_title])))
    return [
        ("Workload", f"{title}, started {wording.count(run.runs, 'time')} and {timed}{own}"),
        ("Left out", wording.listing(left_out)),
        *files,
    ]
