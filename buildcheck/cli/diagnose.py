"""buildcheck diagnose"""

import argparse
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from buildcheck.cli import options as shared
from buildcheck.errors import BuildcheckError
from buildcheck.model import kernels

ENV_LIMIT = 1 << 20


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
    shared.add_precision(parser)
    purpose = "merge the proven settings into this file, for a shell or docker --env-file"
    parser.add_argument("--write-env", type=Path, metavar="FILE", help=purpose)
    parser.set_defaults(run=run)


def read_env(path: Path) -> bytes:
    from buildcheck import files
    from buildcheck.probes.core.limits import PastLimit

    try:
        data = files.read(path, ENV_LIMIT) if path.exists() else b""
    except PastLimit as problem:
        raise BuildcheckError(f"{path} {problem}; give --write-env another file") from None
    if b"\0" in data:
        raise BuildcheckError(f"{path} is binary or UTF-16; save it as UTF-8, or name another file")
    return data


def write_env(
    path: Path, settings: Mapping[str, str | None], steps: Sequence[str] | None = None
) -> None:
    from buildcheck import files
    from buildcheck.render import env_file
    from buildcheck.render.page import harmless

    existing = read_env(path)  # again, since it may have been edited meanwhile
    merged = env_file.merged(existing, settings)
    if steps is not None:
        merged = env_file.with_steps(merged, steps)
    if merged != existing:
        files.write_atomically(path, merged)
    print(harmless(f"{path} {env_file.summary(settings)}"), file=sys.stderr)


def run(options: argparse.Namespace) -> None:
    from buildcheck import files
    from buildcheck.diagnosis.run import diagnose
    from buildcheck.render import env_file, terminal
    from buildcheck.render.progress import showing_progress

    if options.write_env:
        files.check_writable(options.write_env, shared.inputs(options))
        read_env(options.write_env)
    with showing_progress() as progress:
        result = diagnose(shared.given(options).request(), progress)
    try:
        if options.write_env:
            write_env(options.write_env, env_file.proven(result))
    finally:  # a full disk must not cost the answer too
        shared.output(result, options, terminal.show_diagnosis)
