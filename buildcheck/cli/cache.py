"""buildcheck cache"""

import argparse

from buildcheck.cli import options as shared


def add_parser(commands: shared.Commands) -> None:
    parser = commands.add_parser(
        "cache",
        help="show or empty the folder of downloaded wheels",
        description="Show or empty the folder of downloaded wheels. BUILDCHECK_CACHE moves it.",
    )
    parser.add_argument("action", choices=("dir", "clean"))
    parser.set_defaults(run=run)


def run(options: argparse.Namespace) -> None:
    from buildcheck.targets.wheels.cache import Cache, default_root

    cache = Cache(default_root())
    if options.action == "dir":
        print(cache.root)
    else:
        print(f"Freed {cache.clean() / 1e6:.0f} MB in {cache.root}")
