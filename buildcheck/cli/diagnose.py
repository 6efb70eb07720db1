"""buildcheck diagnose"""

import argparse
from dataclasses import replace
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
    add = parser.add_argument
    add("--kernels", action="extend", type=shared.comma_list, default=[], metavar="A,B",
        help="time only these kernels or families")  # fmt: skip
    add("--thorough", action="store_true", help="time ResNet-50 too")
    add("--no-experiments", action="store_true", help="compare only; prove nothing")
    add("--write-env", type=Path, metavar="FILE",
        help="save the proven settings, for a shell or docker --env-file")  # fmt: skip
    parser.set_defaults(run=run)


def run(options: argparse.Namespace) -> None:
    from buildcheck import diagnosis, files
    from buildcheck.render import documents, terminal
    from buildcheck.render.progress import showing_progress

    request = replace(
        shared.request_from(options),
        kernels=options.kernels,
        thorough=options.thorough,
        experiments=not options.no_experiments,
    )
    if options.write_env:
        files.check_writable(options.write_env)
    with showing_progress() as progress:
        result = diagnosis.diagnose(request, progress)
    shared.output(result, options, terminal.show_diagnosis)
    if options.write_env:
        files.write_atomically(options.write_env, documents.env_file(result))
