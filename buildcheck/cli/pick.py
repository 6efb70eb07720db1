"""buildcheck pick"""

import argparse
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from buildcheck.cli import INTERRUPTED
from buildcheck.cli import options as shared

if TYPE_CHECKING:
    from buildcheck.model.pick import Pick


def _specifier(text: str) -> str:
    """An unset shell variable must not start the download of every wheel."""
    if not text.strip():
        raise argparse.ArgumentTypeError("it is empty; write it as in '<1.5', or leave it out")
    return text


def add_parser(commands: shared.Commands) -> None:
    summary = "find the fastest wheel and settings for your work on this machine"
    parser = commands.add_parser(
        "pick",
        help=summary,
        description=summary.capitalize() + ". It installs nothing. Ctrl-C prints the standings.",
    )
    parser.add_argument("--versions", type=_specifier, metavar="SPEC",
                        help="only these releases, as in '<1.5' (default: all)")  # fmt: skip
    shared.add_sides(parser, with_reference=False)
    shared.add_timing(parser, with_reference=False)
    shared.add_precision(parser)
    purpose = "merge the winner's variables into this file, for a shell or docker --env-file"
    parser.add_argument("--write-env", type=Path, metavar="FILE", help=purpose)
    parser.set_defaults(run=run)


def _write_env(path: Path, result: "Pick") -> None:
    from buildcheck import wording
    from buildcheck.cli.diagnose import read_env, write_env
    from buildcheck.render import env_file
    from buildcheck.render.pick import SETTINGS

    best = result.best
    installing = result.fix[: len(result.fix) - len(best.env)]  # one line for each variable follows
    write_env(path, best.env, installing)
    timed, saved = result.target.variables | best.env, env_file.assigned(read_env(path))
    if stale := [name for name in SETTINGS if name in saved and saved[name] != timed.get(name)]:
        names = wording.listing(stale)
        print(f"It also sets {names}, which the best did not run with.", file=sys.stderr)


def run(options: argparse.Namespace) -> int:
    from buildcheck import files
    from buildcheck.cli.diagnose import read_env
    from buildcheck.pick.run import pick
    from buildcheck.render import pick_terminal
    from buildcheck.render.progress import showing_progress

    if options.write_env:
        files.check_writable(options.write_env, shared.inputs(options))
        read_env(options.write_env)
    with showing_progress() as progress:
        result = pick(shared.given(options).request(), options.versions or "", progress)
    interrupted = result.verdict == "interrupted"
    try:
        if options.write_env and not interrupted:
            _write_env(options.write_env, result)
    finally:  # a full disk must not cost the answer too
        shared.output(result, options, pick_terminal.show)
    return INTERRUPTED if interrupted else 0
