"""buildcheck diagnose"""

import argparse
from pathlib import Path

from buildcheck.cli import options as shared
from buildcheck.model import kernels


def add_parser(commands: shared.Commands) -> None:
    summary = "time a build against a reference, prove each cause, and say what to change"
    families = (f"{family} ({', '.join(kernels.named(family))})" for family in kernels.FAMILIES)
    parser = commands.add_parser(
        "diagnose",
        help=summary,
        description=summary.capitalize() + ".",
        epilog=f"Families and kernels: {'; '.join(families)}.",
    )
    shared.add_sides(parser)
    shared.add_timing(parser)
    shared.add_depth(parser)
    purpose = "save the proven settings, for a shell or docker --env-file"
    parser.add_argument("--write-env", type=Path, metavar="FILE", help=purpose)
    parser.set_defaults(run=run)


def run(options: argparse.Namespace) -> None:
    from buildcheck import files
    from buildcheck.diagnosis.run import diagnose
    from buildcheck.render import documents, terminal
    from buildcheck.render.progress import showing_progress

    if options.write_env:
        files.check_writable(options.write_env, shared.inputs(options))
    with showing_progress() as progress:
        result = diagnose(shared.given(options).request(), progress)
    shared.output(result, options, terminal.show_diagnosis)
    if options.write_env:
        files.write_atomically(options.write_env, documents.env_file(result))
