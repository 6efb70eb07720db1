"""The options that name the user's own script or model."""

import argparse
import os
from typing import TYPE_CHECKING

from buildcheck.cli import models
from buildcheck.cli.places import matching
from buildcheck.errors import TargetError

if TYPE_CHECKING:
    from buildcheck.targets.workloads.spec import Workload


def add(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("your own workload, in place of the built-in kernels")
    group.add_argument(
        "--workload",
        metavar="SCRIPT",
        help="a Python script, which is started many times and stopped early; "
        "its arguments go last, after --",
    )
    group.add_argument(
        "--workload-seconds",
        type=matching(r"(?=.*[1-9])[0-9]{0,4}\.?[0-9]{1,3}", "2 or 0.5"),
        metavar="SECONDS",
        help="stop each run this long after its first batches (default: 2)",
    )
    models.add(group)


def workload_from(options: argparse.Namespace) -> "Workload | None":
    """`options.passed_on` holds the words after `--`."""
    from buildcheck.targets.workloads.script import Script
    from buildcheck.targets.workloads.spec import DEFAULT_SECONDS

    script, given = getattr(options, "workload", None), getattr(options, "workload_seconds", None)
    seconds = float(given) if given else DEFAULT_SECONDS
    model = models.model_from(options, seconds)
    if model and script is not None:
        raise TargetError("--workload and --model each name what to time; give only one")
    if model:
        return model
    if script is not None:
        arguments = tuple(getattr(options, "passed_on", ()))
        return Script(path=os.path.expanduser(script), arguments=arguments, seconds=seconds)
    if given:
        raise TargetError("--workload-seconds needs a workload; add --workload SCRIPT or --model")
    return None
