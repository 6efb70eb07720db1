"""The user's own script or model, timed in place of the built-in kernels."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from buildcheck.request import Request


def timed_kernels(request: "Request") -> tuple[str, ...]:
    """A workload replaces the usual kernels; those that are asked for are timed beside it."""
    from buildcheck.model.kernels import WORKLOAD
    from buildcheck.request import chosen_kernels, parse_sides

    chosen = chosen_kernels(request)
    if request.workload is None:
        return chosen
    if not any(side.place for side in parse_sides(request)):
        request.workload.check_here()
    return (WORKLOAD, *(chosen if request.kernels else ()))
