"""Runs `buildcheck cache`, which shows or empties the folder of downloaded wheels."""

import argparse

from buildcheck.targets.wheels.cache import Cache, default_root


def run(options: argparse.Namespace) -> None:
    cache = Cache(default_root())
    if options.action == "dir":
        print(cache.root)
    else:
        print(f"Freed {cache.clean() / 1e6:.0f} MB in {cache.root}")
