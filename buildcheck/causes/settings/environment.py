"""Any variable, known or not: those that differ between the sides, and those that both inherit."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import groupby

from buildcheck import wording
from buildcheck.causes.base import (
    SENTINELS,
    Change,
    Explanation,
    Family,
    Search,
    Suspect,
    variables_arrived,
    worth_proving,
)
from buildcheck.causes.settings import harmful
from buildcheck.causes.settings.thread_sweep import LIMITS
from buildcheck.model import kernels, variables
from buildcheck.model.facts import Failure, Snapshot
from buildcheck.targets import shell
from buildcheck.targets.machines.remote import Docker
from buildcheck.targets.workloads.program import Program

ALONE_UP_TO = 6  # beyond this many inherited variables, those of one prefix are tried together
PROBE_KERNELS = 4
ATTEMPTS = 3  # noise can hide a gain from one short trial, and a harmless variable be blamed
OF_THE_PLACE = ("HOSTNAME", "HOME", "PATH", "PYTHONHOME", "SSH_CLIENT", "SSH_CONNECTION")


def bisect(
    names: Sequence[str], helps: Callable[[Sequence[str]], bool], applied: Sequence[str] = ()
) -> list[str]:
    """A smallest part of `names` that helps, given that all of them, with `applied`, do."""
    if len(names) == 1:
        return list(names)
    left, right = names[: len(names) // 2], names[len(names) // 2 :]
    for half in (left, right) * ATTEMPTS:
        if helps([*applied, *half]):
            return bisect(half, helps, applied)
    # Neither half helps alone, so something in each is needed.
    needed = bisect(left, helps, [*applied, *right])
    return needed + bisect(right, helps, [*applied, *needed])


def _shown(build: Snapshot, name: str, is_set: bool) -> str:
    if not is_set:
        return f"the lack of {name}"
    value = build.variables.get(name)
    return name if value is None else f"{name}={value}"


def _in_the_image(search: Search, names: Iterable[str]) -> tuple[str, ...]:
    launch = search.original.launch
    own = [name for name in names if name in launch.machine.environ and name not in launch.changes]
    own = [name for name in own if name not in launch.set_inside]
    if not own or not isinstance(launch.machine.place, Docker):
        return ()
    return (f"for good: change the ENV line of the image that sets {wording.listing(own)}",)


def _suspect(
    search: Search, changes: Mapping[str, str | None], predicts: Sequence[str], differs: bool
) -> Suspect:
    environ = search.target.launch.environ
    shown = wording.listing(_shown(search.target.snapshot, n, n in environ) for n in changes)
    cleared = all(value is None for value in changes.values())
    names = wording.listing(changes)
    hidden = "Both sides inherit it, so the comparison between them does not show it."
    return Suspect(
        code="env-slowdown",
        summary=f"Slowed by {shown}",
        subjects=tuple(changes),
        details=(hidden,) if search.reference and not differs else (),
        predicts=tuple(predicts),
        change=Change(
            "target",
            f"clearing {names}" if cleared else f"setting {names} as on the other side",
            changes,
            variables_arrived(changes),
        ),
        fix=shell.applying(changes, search.original.sources) + _in_the_image(search, changes),
        differs=differs,
        alone=None if differs else "slowdown",
    )


def _helper(
    search: Search, wanted: Mapping[str, str | None], trial: Sequence[str], enough: float
) -> Callable[[Sequence[str]], bool]:
    def helps(names: Sequence[str]) -> bool:
        gains = search.screen({name: wanted[name] for name in names}, trial, enough)
        return isinstance(gains, dict) and max(gains.values(), default=0) >= enough

    return helps


def _probes(search: Search, slow: Sequence[str]) -> list[str]:
    """The slowest kernel of each of a few families."""
    by_family = {kernels.KERNELS[name].family: name for name in sorted(slow, key=search.gap)}
    return sorted(by_family.values(), key=search.gap)[-PROBE_KERNELS:]


def _portable(search: Search, wanted: Mapping[str, str | None]) -> dict[str, str | None]:
    """The other side's paths mean nothing here, and one that broke MXNet would spoil the search."""
    bound = {
        name
        for name, value in wanted.items()
        if "/" in (value or "") or name in variables.SEARCH_PATHS or name in OF_THE_PLACE
    }
    if untested := sorted(n for n in bound if variables.affects_speed(n) or n == "LD_LIBRARY_PATH"):
        search.untested(f"{wording.listing(untested)}, whose paths belong to one side")
    return {name: value for name, value in wanted.items() if name not in bound}


def search_gap(search: Search) -> Iterator[Suspect]:
    assert search.reference
    ours, theirs = search.target.launch.environ, search.reference.launch.environ
    differing = {name for name in {*ours, *theirs} if ours.get(name) != theirs.get(name)}
    differing = {name for name in differing if not name.startswith(variables.CLUSTER_PREFIXES)}
    differing -= {*search.touched, variables.CPUS}
    wanted = {name: theirs.get(name) for name in sorted(differing)}
    if not search.one_file_system:
        wanted = _portable(search, wanted)
    elif search.target.launch.original or search.reference.launch.original:
        # A server or a launcher finds its own programs and libraries by these.
        paths = [name for name in wanted if name in variables.SEARCH_PATHS or name in OF_THE_PLACE]
        _portable(search, {name: wanted.pop(name) for name in paths})
        wanted = {n: value for n, value in wanted.items() if not variables.BOOKKEEPING.fullmatch(n)}
    elif search.target.launch.python != search.reference.launch.python:
        # A wrapper's paths lead to its own Python.
        inside = {*search.target.launch.set_inside, *search.reference.launch.set_inside}
        own = {name: wanted.pop(name) for name in sorted(inside & set(wanted))}
        wanted |= _portable(search, own)
    if kept := sorted(set(wanted) & search.kept):
        search.untested(f"{wording.listing(kept)}, which the sides differ in (--keep-env)")
    wanted = {name: value for name, value in wanted.items() if name not in kept}
    while wanted and (slow := search.slow(kernels.EVERYTHING)):
        names = list(wanted)
        if len(names) > 1:
            trial = _probes(search, slow)
            enough = max(worth_proving(search.margin), min(map(search.gap, trial)) / 3)
            helps = _helper(search, wanted, trial, enough)
            if not any(helps(names) for _ in range(ATTEMPTS)):
                search.rule_out(
                    "env-slowdown", names, "The variables that differ do not close the gap"
                )
                return
            names = bisect(names, helps)
        yield _suspect(search, {name: wanted.pop(name) for name in names}, slow, differs=True)


def _inherited(search: Search) -> list[str]:
    target = search.target
    ours = target.launch.environ
    theirs = search.reference.launch.environ if search.reference else ours
    names = {n for n in ours if variables.affects_speed(n) and ours[n] == theirs.get(n)}
    folders = tuple(filter(None, ours.get("LD_LIBRARY_PATH", "").split(":")))
    steered = [target.snapshot.blas.library or "", *target.snapshot.openmp.runtimes]
    finds_libmxnet = isinstance(target.launch.workload, Program)
    if any(path.startswith(folders) for path in steered) and not finds_libmxnet:
        names.add("LD_LIBRARY_PATH")
    if not target.launch.other:  # MXNet's thread counts have a sweep of their own
        names -= {"OMP_NUM_THREADS", *LIMITS}
    return sorted(names - search.touched - search.kept)


def _needed(name: str, failure: Failure) -> Suspect:
    return Suspect(
        code="env-needed",
        summary=f"{name} is needed: without it, MXNet "
        + ("computes wrongly" if failure.kind == "wrong-result" else "fails"),
        subjects=(name,),
        details=(failure.message,),
        fix=(f"keep it set; --keep-env {name} skips this test",),
        untimed="note",
    )


def search_gain(search: Search) -> Iterator[Suspect]:
    # One at a time where that is affordable: a helpful variable can mask a harmful one.
    names, trial = _inherited(search), search.among(SENTINELS, kernels.EVERYTHING)
    groups = [[name] for name in names]
    if len(names) > ALONE_UP_TO:
        groups = [list(group) for _, group in groupby(names, lambda name: name.split("_")[0])]
    harmless: list[str] = []
    enough = worth_proving(search.margin)
    while groups and trial:
        group = groups.pop(0)
        cleared = dict.fromkeys(group)
        gains = search.screen(cleared, trial, enough)
        if isinstance(gains, Failure):
            if len(group) > 1:
                groups += [[name] for name in group]
            else:
                yield _needed(group[0], gains)
        elif helped := [name for name, gain in gains.items() if gain >= enough]:
            costly = bisect(group, _helper(search, cleared, helped, enough))
            yield _suspect(search, dict.fromkeys(costly), trial, differs=False)
            groups += filter(None, [[name for name in group if name not in costly]])
        else:
            harmless += group
    if harmless:
        search.rule_out("env-slowdown", harmless, "Clearing these gained nothing in a short trial")


FAMILY = Family(
    detect=harmful.detect,
    search_gap=search_gap,
    search_gain=search_gain,
    any_framework=True,
    explanations=(
        Explanation(
            "env-slowdown",
            "An environment variable costs speed",
            "Variables steer MXNet, its BLAS, OpenMP, the allocator and the loader. One that both "
            "sides inherit slows both, and so hides in a comparison.",
            "Variables that differ between the sides, whatever their names, are bisected down to "
            "those that close the gap. Inherited ones that can affect speed are cleared, and the "
            "target is timed against itself. --keep-env NAME exempts one.",
            "Remove it where it is set: a shell profile, a Dockerfile, a job script. If a wrapper "
            "script, a .pth file or sitecustomize sets it, the fix names that file.",
        ),
        Explanation(
            "env-needed",
            "A variable that MXNet cannot do without",
            "With this variable cleared, the target failed to load, loaded another library, "
            "crashed or gave a wrong result.",
            "It was cleared in a separate process, to see whether it costs speed.",
            "Keep it, and set it wherever this build is deployed.",
        ),
    ),
)
