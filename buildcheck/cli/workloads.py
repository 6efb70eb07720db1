"""The options that name the user's own script or model."""

import argparse
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from buildcheck.workloads.spec import Workload


def add(parser: argparse.ArgumentParser) -> None:
    pass


def workload_from(options: argparse.Namespace) -> "Workload | None":
    """`options.passed_on` holds the words after `--`."""
    return None
