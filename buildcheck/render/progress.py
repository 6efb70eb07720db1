"""Progress on stderr: one live line on a terminal, and a plain line per step elsewhere."""

import contextlib
import sys
from collections.abc import Iterator

from buildcheck.progress import Progress
from buildcheck.render.page import harmless


def _plain() -> Progress:
    shown = ""

    def report(step: str, done: int = 0, total: int = 0) -> None:
        nonlocal shown
        step = step.partition(", round ")[0]
        if step != shown:
            shown = step
            print(harmless(step), file=sys.stderr, flush=True)

    return report


@contextlib.contextmanager
def showing_progress() -> Iterator[Progress]:
    if not sys.stderr.isatty():
        yield _plain()
        return
    from rich import progress as rich
    from rich.console import Console

    # Drawn only between steps: a refresh thread would take CPU time from the kernels.
    with rich.Progress(
        rich.TextColumn("{task.description}", markup=False),
        rich.BarColumn(20),
        rich.TaskProgressColumn(),
        rich.TimeElapsedColumn(),
        console=Console(stderr=True),
        auto_refresh=False,
        transient=True,
        redirect_stdout=False,
    ) as display:
        task = display.add_task("Starting", total=1)

        def report(step: str, done: int = 0, total: int = 0) -> None:
            # Short of the total, so that the clock runs on through the next step.
            whole = (total or 1) + 1e-6
            display.update(
                task, description=harmless(step), completed=done, total=whole, refresh=True
            )

        yield report
