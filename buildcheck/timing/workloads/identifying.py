"""A trial run tells what a side is: which framework a script uses, or what a command loads."""

from dataclasses import replace

from msgspec import structs

from buildcheck.errors import TargetError
from buildcheck.facts.frameworks import Other, Said
from buildcheck.model import variables
from buildcheck.model.facts import Snapshot
from buildcheck.targets import replica
from buildcheck.targets.launch import Launch
from buildcheck.targets.observe import MxnetSide
from buildcheck.targets.processes import Holder
from buildcheck.targets.resolve import Resolver
from buildcheck.targets.workloads.program import Program
from buildcheck.timing.bench.paired import Failed
from buildcheck.timing.workloads.runs import Runs
from buildcheck.timing.workloads.schedule import FirstRun


class NotSteered(TargetError):
    """A command loads its own libmxnet, whichever it is shown."""


def _tried(runs: Runs, launch: Launch, role: str) -> FirstRun | Failed:
    return runs.try_out(MxnetSide(launch, Snapshot(spec=launch.spec)), role)


def of_script(runs: Runs, launch: Launch, resolver: Resolver, role: str) -> Launch:
    """Only where the interpreter has another framework, since the trial takes seconds."""
    installed = resolver.frameworks(launch.python)
    others = tuple(name for name in installed if name != "mxnet")
    if not others:
        return launch
    seen = _tried(runs, replace(launch, frameworks=("mxnet", *others)), role)
    if isinstance(seen, FirstRun) and seen.frameworks:
        # It may import one only for its loader, or for TensorBoard.
        used = [each.framework for each in seen.inputs] or sorted(seen.frameworks)
        other = Other(used[0], seen.frameworks[used[0]])
    elif "mxnet" in installed or launch.package_root or launch.library:
        return launch
    else:
        other = Other(others[0], Said())  # its next run will say how it fails
    if other.framework == "mxnet":
        return launch
    assert other.framework
    return Launch(
        launch.machine,
        str(launch.machine.place or launch.python),
        launch.python,
        changes=launch.changes,
        environment=launch.environment,
        workload=launch.workload,
        frameworks=(other.framework,),
        other=other,
    )


def _holder(runs: Runs, launch: Launch, role: str) -> Holder | None:
    seen = _tried(runs, launch, role)
    return seen.holder if isinstance(seen, FirstRun) else None


def _set_by_launcher(runs: Runs, launch: Launch, holder: Holder, role: str) -> frozenset[str]:
    """One that it sets to the value that the shell has shows only if the shell has none."""
    assert isinstance(launch.workload, Program)
    given = launch.workload.given(launch)
    names = set(variables.changes_between(given, holder.at_start))
    alike = [name for name in given if variables.affects_speed(name) and name not in names]
    if alike and holder.arguments != launch.workload.argv:
        if bare := _holder(runs, launch.changed(dict.fromkeys(alike)), role):
            names |= bare.at_start.keys() & alike
    return frozenset(names)


def _without_mxnet(launch: Launch, seen: FirstRun | Failed, may_lack_it: bool) -> Launch:
    program = launch.workload
    assert isinstance(program, Program)
    if isinstance(seen, Failed):
        if program.steering:  # its build is known, and may be what is broken
            return launch
        ending, *said = seen.failure.message.splitlines()
        raise TargetError(
            f"{program.title} fails ({': '.join([ending, *said[-1:]])}); it must run as it is, "
            "in this folder and with no input"
        )
    if may_lack_it and not program.steering:
        return replace(
            launch, spec=program.title, set_inside=program.assignments, other=Other(None)
        )
    behind = ", and what it had left running was ended" if seen.left_behind else ""
    did = f"ended after {seen.now:.2f} s{behind}" if seen.ended else "ran"
    raise TargetError(
        f"{program.title} {did}, but none of its processes loaded a libmxnet.so; name a command "
        "that runs MXNet in the foreground, or add --against-command to compare any two"
    )


def of_command(
    runs: Runs, launch: Launch, resolver: Resolver, role: str, may_lack_mxnet: bool
) -> Launch:
    """The replica of the process that loads MXNet, with the command as its workload."""
    program = launch.workload
    assert isinstance(program, Program)
    seen = _tried(runs, launch, role)
    if isinstance(seen, Failed) or not (holder := seen.holder):
        return _without_mxnet(launch, seen, may_lack_mxnet)
    program = replace(
        program, holder=holder, launcher_sets=_set_by_launcher(runs, launch, holder, role)
    )
    if program.steering and holder.library != program.steering.library:
        program = replace(program, directly=True)  # its launcher may have undone the steering
        if not (again := _holder(runs, replace(launch, workload=program), role)):
            raise NotSteered(
                f"the command loads {holder.process.library} even when it is shown another "
                "library; link it without an RPATH, or name a second program with --against-command"
            )
        holder = structs.replace(again, at_start=holder.at_start, environ=holder.environ)
    found = replica.of(holder, resolver, launch.inherited, launch.changes)
    found = replace(found, workload=program, device=launch.device)
    if not program.steering:
        return found
    return replace(found, spec=launch.spec, official_wheel=launch.official_wheel)
