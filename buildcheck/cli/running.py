"""Runs a command's work, and removes secrets from its progress, its result and its error."""

import argparse
from collections.abc import Callable

from buildcheck.privacy.secrets import Secrets
from buildcheck.privacy.strings import Record
from buildcheck.progress import Progress
from buildcheck.render.progress import showing_progress


def result(options: argparse.Namespace, work: Callable[[Progress], Record]) -> Record:
    """Run `work` and show its progress. Its request must hold `options.secrets`."""
    secrets: Secrets = options.secrets
    with showing_progress() as progress:
        return secrets.way_out(work, progress)
