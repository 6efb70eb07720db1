"""Surveys a live MXNet on its machine, and gives it as a side that can be timed."""

import re
from dataclasses import dataclass, field
from dataclasses import replace as replace_fields
from typing import Any

import msgspec
from msgspec.structs import replace

from buildcheck.errors import TargetError
from buildcheck.facts.collect import interpret
from buildcheck.facts.failures import wrong_load
from buildcheck.facts.survey import Survey, Timing, questions
from buildcheck.model import variables
from buildcheck.model.facts import Snapshot, VariableSource
from buildcheck.targets.launch import Changes, Launch
from buildcheck.targets.machines.machine import Machine, RemoteError


@dataclass(frozen=True)
class MxnetSide:
    """One MXNet: how to start it, and what it turned out to be."""

    launch: Launch
    snapshot: Snapshot
    environ: dict[str, str] = field(default_factory=dict)  # as its process saw it; never recorded
    host_mark: str | None = None
    sources: dict[str, VariableSource] = field(default_factory=dict)  # of unrecorded variables too

    @property
    def machine(self) -> Machine:
        return self.launch.machine

    @property
    def threads(self) -> int:
        return max(self.snapshot.openmp.threads or 1, self.snapshot.blas.threads or 1)

    def changed(self, variables: Changes) -> "MxnetSide":
        """The same MXNet, started with these variables. It is not surveyed again."""
        return replace_fields(self, launch=self.launch.changed(variables))


def _plan(launch: Launch) -> dict[str, Any]:
    return {
        "python": launch.python,
        "env": launch.command.variables,
        "changes": launch.command.changes,
        "package_root": launch.package_root,
        "fallbacks": launch.fallbacks,
        "library": launch.library,
        "bridged": launch.bridged,
        "cached": launch.cached,
        "quickly": launch.known_to_import,
        "timeout": launch.machine.timeout,
    }


def time_node(launch: Launch) -> Timing:
    return msgspec.convert(launch.machine.call("pace", plan=_plan(launch)), Timing)


def _survey(launch: Launch) -> Survey:
    plan = questions() | _plan(launch)
    if launch.official_wheel:  # verified as it was unpacked; hashing a gigabyte takes seconds
        plan["official_sizes"] = []
    try:
        return msgspec.convert(launch.machine.call("survey", plan=plan), Survey)
    except RemoteError as error:
        raise TargetError(
            f"cannot examine {launch.spec} ({error}); check that its files can be read"
        ) from error


def observe(launch: Launch) -> MxnetSide:
    survey = _survey(launch)
    sources = {}
    if python := survey.python:
        launch = replace_fields(launch, set_inside={**launch.set_inside, **python.set_inside})
        sources = {name: by for name, by in python.set_by.items() if name not in launch.changes}
    named = Snapshot(
        spec=launch.spec,
        official_wheel=launch.official_wheel,
        python=launch.python,
        variables=variables.recorded(launch.environ),
        changed_variables=variables.described(launch.changes),
    )
    seen = interpret(survey, named, launch.borrows_package, overridden=launch.changes)
    run = survey.run
    if run.loaded and (wrong := wrong_load(launch.wanted_library, run.loaded.library)):
        seen = replace(seen, failure=wrong)
    if launch.library and re.search(r"\.so[\d.]*$", launch.spec):  # the user chose this very file
        seen = replace(seen, shadow=None)
    if not seen.failure:  # an experiment's survey need not find these out again
        launch = replace_fields(launch, known_to_import=True, official_wheel=seen.official_wheel)
    launch = replace_fields(launch, bridged=run.bridged, expected_library=seen.library)
    environ = run.process.environ if run.process else {}
    return MxnetSide(launch, seen, environ, survey.host_mark, sources)
