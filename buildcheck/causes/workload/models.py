"""Words what only a model can show: outputs that differ, and the threads of several workers."""

from buildcheck import wording
from buildcheck.causes.base import Change, Suspect
from buildcheck.model.serving import Outputs
from buildcheck.targets import shell
from buildcheck.targets.observe import Side


def outputs_differ(outputs: Outputs) -> Suspect:
    return Suspect(
        code="outputs-differ",
        summary="The two builds give different outputs for this model",
        details=(f"With the same weights and input, {outputs.reason}.",),
        fix=(
            "find out which one is right before you deploy: `buildcheck diagnose` without "
            "--model checks each against NumPy",
        ),
    )


def worker_threads(
    target: Side, workers: int, crowded: bool, better: int, change: Change
) -> Suspect:
    """Blame the workers' thread count. `change` gives each of them the `better` one."""
    present, cpus = target.threads, wording.count(target.machine.host.usable_cpus, "usable CPU")
    each = f"{wording.count(workers, 'worker')} with {wording.count(present, 'thread')} each"
    if crowded:
        code, summary = "threads-oversubscribed", f"{each} compete for {cpus}"
    elif better > present:
        code, summary = "threads-underused", f"{each} leave some of {cpus} idle"
    else:
        code, summary = "threads-oversubscribed", f"{each} serve less than with {better}"
    return Suspect(
        code=code,
        summary=summary,
        subjects=tuple(change.variables),
        fix=shell.applying(change.variables, target.sources),
        change=change,
        alone="slowdown" if crowded else "tuning",
    )
