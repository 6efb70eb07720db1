"""Kernel ratios as sentences, bars and a table."""

import math
from collections.abc import Sequence
from statistics import median

from buildcheck import wording
from buildcheck.model import kernels
from buildcheck.model.results import KernelResult, Samples, ThroughputRow
from buildcheck.render.page import Page

TITLE_WIDTH, BAR_WIDTH = 24, 24
COLOURS = {"slower": "red", "faster": "green", "inconclusive": "yellow", "failed": "red"}


def size(result: KernelResult) -> float:
    """How many times apart the two sides are, whichever is ahead."""
    return max(result.ratio or 1, 1 / (result.ratio or 1))


def interval(result: KernelResult, inverted: bool = False) -> str:
    ends = sorted(1 / end if inverted else end for end in (result.low or 1, result.high or 1))
    return "-".join(map(wording.figure, ends))


def sentence(result: KernelResult) -> str:
    title, times = kernels.title(result.name), wording.times(size(result))
    if result.status == "faster":
        return f"{title} runs {times} as fast ({interval(result, inverted=True)})"
    return f"{title} takes {times} as long ({interval(result)})"


def bars(page: Page, results: Sequence[KernelResult], indent: int) -> None:
    """On a log scale, so that a 2x beside a 20x still shows."""
    longest = math.log(max([4.0, *map(size, results)]))
    for result in results:
        cells = max(1, round(BAR_WIDTH * math.log(size(result)) / longest))
        page.line(
            f"{'':{indent}}{kernels.title(result.name):{TITLE_WIDTH}}",
            f"{wording.times(size(result)):>6} ",
            (page.bar_cell * cells, COLOURS.get(result.status, "")),
        )


def _milliseconds(samples: Samples) -> str:
    if not samples.seconds:
        return f"{'-':>8}"
    return f"{median(map(median, samples.seconds)) * 1000:8.2f}"


def table(page: Page, results: Sequence[KernelResult]) -> None:
    titles = f"{'ms':>8}{'ref ms':>8}{'cores':>9} ratio interval"
    page.line(("kernel".ljust(TITLE_WIDTH) + titles, "bold"))
    for result in results:
        sides = (result.target_samples, result.reference_samples)
        cores = "/".join(f"{side.busy_cores:.1f}" for side in sides if side.busy_cores)
        ratio = f"{wording.figure(result.ratio):>5} {interval(result):11}" if result.ratio else ""
        times = "".join(map(_milliseconds, sides))
        page.line(
            f"{result.name:{TITLE_WIDTH}}{times}{cores:>9} {ratio:17} ",
            (result.status, COLOURS.get(result.status, "dim")),
        )


def throughput(rows: Sequence[ThroughputRow]) -> str:
    def figures(row: ThroughputRow) -> str:
        threads = f" on {wording.count(row.threads, 'thread')}" if row.threads else ""
        numpy = f" (NumPy {row.numpy_gflops:.0f})" if row.numpy_gflops else ""
        return f"{row.mxnet_gflops:.0f}{' GFLOP/s' if row is rows[0] else ''}{threads}{numpy}"

    text = ", ".join(map(figures, rows))
    if len(rows) > 1:
        text += f"; scales {rows[-1].mxnet_gflops / rows[0].mxnet_gflops:.1f}x"
    return text
