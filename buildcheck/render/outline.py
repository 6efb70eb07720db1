"""Lists the tables that follow the answer. One that is listed here appears in every format.

Add a table to `of_the_workload` if it is part of the answer, and to `details` if it is evidence.
"""

from dataclasses import replace

from buildcheck.model.facts import Snapshot
from buildcheck.model.gate import Gate
from buildcheck.model.results import Diagnosis, Experiment
from buildcheck.render import (
    builds,
    hotspots,
    machines,
    operators,
    own_wheel,
    processes,
    ratios,
    serving,
)
from buildcheck.render.tables import Row, Table


def experiments(diagnosis: Diagnosis) -> list[Experiment]:
    """List the experiments that timed something, each once, those on ruled-out suspects too."""
    tried = (finding.experiment for finding in (*diagnosis.findings, *diagnosis.ruled_out))
    return list(dict.fromkeys(each for each in tried if each and each.kernels))


def of_the_workload(diagnosis: Diagnosis) -> list[Table]:
    """List the tables that come straight after the findings, in the terminal even without -v."""
    timed = diagnosis.operators
    if timed and own_wheel.is_compared_with_itself(diagnosis):
        timed = own_wheel.own_time(timed)
    tables = [operators.table(timed, whole=False)] if timed else []
    if diagnosis.serving:
        tables.append(serving.table(diagnosis.serving))
    others = [processes.sides(diagnosis), processes.process("The process", diagnosis.target)]
    reference, own = diagnosis.reference, diagnosis.target.process
    if reference and reference.process and reference.process.pid != (own and own.pid):
        others.append(processes.process("The reference's process", reference))
    others += map(processes.framework, filter(None, [diagnosis.target, reference]))
    return [*tables, *(table for table in others if table.rows)]


def _every_operator(diagnosis: Diagnosis) -> list[Table]:
    if diagnosis.operators is None:
        return []
    whole = replace(operators.table(diagnosis.operators, whole=True), title="Every operator")
    return [whole, operators.groupings(diagnosis.operators, ("this build", "the reference"))]


def features(diagnosis: Diagnosis) -> Table:
    return builds.comparison(diagnosis.target, diagnosis.reference)


def _identity(build: Snapshot) -> object:
    """Return what tells machines apart, even in a result that was saved without host names."""
    host = build.host
    return host and (host.name, host.cpu_model, host.usable_cpus, host.memory_limit_bytes)


def _gate(gate: Gate | None) -> Table:
    rows = [Row((r.name, r.status, r.summary)) for r in gate.rules] if gate is not None else []
    return Table("The gate", rows, ("rule", "status", "why"))


def _of_the_reference(diagnosis: Diagnosis, told: str) -> list[Table]:
    target, reference = diagnosis.target, diagnosis.reference
    if reference is None:
        return []
    system = machines.system("The reference's machine", reference, with_overview=True)
    same = machines.system("", target, with_overview=True).rows
    elsewhere = _identity(target) != _identity(reference)
    if target.host and not elsewhere:
        same = [*same, *(row for row in system.rows if row.cells[0] == "Machine")]  # load drifts
    tables = [
        builds.installation("The reference", reference),
        builds.loading("Why the reference does not load", reference, told),
        Table("Where the reference's setting differs", [r for r in system.rows if r not in same]),
    ]
    if elsewhere:
        tables.append(machines.processor("The reference's processor", reference))
    return tables


def details(
    diagnosis: Diagnosis, with_overview: bool = True, with_hotspots: bool = True
) -> list[Table]:
    """List the tables of evidence, the most important first. Markdown may drop the last ones."""
    target, reference = diagnosis.target, diagnosis.reference
    told = " ".join(text for f in diagnosis.findings for text in (f.summary, *f.details))
    tables = [
        _gate(diagnosis.gate),
        builds.loading("Why this build does not load", target, told),
        ratios.timing_table(diagnosis.kernels),
        *([hotspots.all_of(diagnosis)] if with_hotspots else []),
        *_every_operator(diagnosis),
        builds.installation("This build", target, with_versions=not features(diagnosis).rows),
        machines.system("Machine", target, with_overview),
        *_of_the_reference(diagnosis, told),
        machines.processor("Processor", target),
        builds.evidence("Evidence for this build", target),
        *([builds.evidence("Evidence for the reference", reference)] if reference else []),
    ]
    return [table for table in tables if table.rows]
