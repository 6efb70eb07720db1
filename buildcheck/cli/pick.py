"""buildcheck pick"""

import argparse
from pathlib import Path

from buildcheck.cli import INTERRUPTED
from buildcheck.cli import options as shared


def add_parser(commands: shared.Commands) -> None:
    summary = "find the fastest wheel and settings for your work on this machine"
    parser = commands.add_parser(
        "pick",
        help=summary,
        description=summary.capitalize() + ". It installs nothing. Ctrl-C prints the standings.",
    )
    parser.add_argument("--versions", default="", metavar="SPEC",
                        help="only these releases, as in '<1.5' (default: all)")  # fmt: skip
    shared.add_sides(parser, with_reference=False)
    shared.add_timing(parser, with_reference=False)
    shared.add_precision(parser)
    purpose = "merge the winner's variables into this file, for a shell or docker --env-file"
    parser.add_argument("--write-env", type=Path, metavar="FILE", help=purpose)
    parser.set_defaults(run=run)


def run(options: argparse.Namespace) -> int:
    from buildcheck import files
    from buildcheck.cli.diagnose import read_env, write_env
    from buildcheck.pick.run import pick
    from buildcheck.render import pick_terminal
    from buildcheck.render.progress import showing_progress

    if options.write_env:
        files.check_writable(options.write_env, shared.inputs(options))
        read_env(options.write_env)
    with showing_progress() as progress:
        result = pick(shared.given(options).request(), options.versions, progress)
    interrupted = result.verdict == "interrupted"
    try:
        if options.write_env and not interrupted:
            write_env(options.write_env, result.best.env)
    finally:  # a full disk must not cost the answer too
        shared.output(result, options, pick_terminal.show)
    return INTERRUPTED if interrupted else 0
