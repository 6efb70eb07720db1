"""What the workload's own causes share: an experiment that runs the script another way."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from buildcheck.causes.base import Change
from buildcheck.workloads import study

if TYPE_CHECKING:
    from buildcheck.facts.collect import Side
    from buildcheck.proof.scene import Scene


def another_way(
    scene: "Scene", variable: str, description: str, took: Callable[[study.Contents], str | None]
) -> Change:
    """`probes/rewrites.py` reads the variable. `took` finds the change in a scan of such a run."""

    def confirm(side: "Side") -> str | None:
        seen = study.contents(scene.lab.rehearsals, side)
        return took(seen) if seen else None

    # None lasts, so that each is measured by its cost to the script as it is.
    return Change("target", description, {variable: "1"}, confirm, lasting=False, rewrites=True)
