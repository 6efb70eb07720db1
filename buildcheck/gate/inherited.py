"""Times the reference without inherited variables: one that slows both sides shows no gap."""

import math
from collections.abc import Collection, Iterator, Sequence

from buildcheck import wording
from buildcheck.causes.base import worth_proving
from buildcheck.causes.settings import environment
from buildcheck.model.remedies import as_remedies, written
from buildcheck.model.results import Inherited, KernelResult
from buildcheck.targets.observe import Side
from buildcheck.timing.bench import paired
from buildcheck.timing.bench.statistics import MAX_PAIRS_FOR_LIMIT
from buildcheck.timing.lab import Lab


def exceeds(results: Collection[KernelResult], limit: float) -> bool:
    return "above" in paired.standings(results, limit, MAX_PAIRS_FOR_LIMIT).values()


def _shared(target: Side, reference: Side) -> set[str]:
    """Give the reference's speed variables that the target has or inherited too."""
    ours = {*target.launch.inherited, *target.launch.environ}
    # Leave out those from --against-env or the reference's own wrapper: the user chose them.
    return (environment.speed_variables(reference) & ours) - set(reference.launch.changes)


def _groups(
    lab: Lab, reference: Side, names: Sequence[str], kernels: Sequence[str]
) -> list[Sequence[str]]:
    """List the groups of variables to clear in turn: the costly ones, then all that can go."""
    if len(names) < 2:
        return [names]
    # Try each alone first, since a helpful or a needed variable can mask a harmful one.
    costly, spare = [], []
    for name in names:
        sides = [reference, reference.changed({name: None})]
        looks = lab.compare(sides, kernels, f"Trying without {name}", max_pairs=1).values()
        if any(math.log(look.ratio or 1) >= worth_proving(lab.margin) for look in looks):
            costly.append(name)
        if not any(look.reference_samples.failure for look in looks):
            spare.append(name)
    return list(dict.fromkeys(map(tuple, [costly, spare])))


def measure(
    lab: Lab,
    target: Side,
    reference: Side,
    timed: Sequence[KernelResult],
    limit: float,
    kept: frozenset[str],
) -> Iterator[Inherited]:
    """Time the target against the reference without the variables that both inherit."""
    kernels = [result.name for result in timed if result.ratio]
    # `timed` is the comparison under equal variables.
    if not kernels or exceeds(timed, limit):
        return
    shared = _shared(target, reference)
    if held := shared & (kept | lab.workload_runs.own_variables):
        yield Inherited(variables=tuple(sorted(held)))
    for group in filter(None, _groups(lab, reference, sorted(shared - held), kernels)):
        cleared, title = dict.fromkeys(group), f"Timing without {wording.listing(group, 1)}"
        sides = [target, reference.changed(cleared)]
        results = lab.compare(sides, kernels, title, limit=limit, max_pairs=MAX_PAIRS_FOR_LIMIT)
        fix = as_remedies(environment.fix(target, cleared))
        yield Inherited(
            variables=tuple(group), kernels=tuple(results.values()), fix=written(fix), remedies=fix
        )
        if exceeds(results.values(), limit):
            return
