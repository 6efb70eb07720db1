"""Runs `buildcheck pick`, and saves the winner's variables for --write-env."""

import argparse
import sys
from pathlib import Path

from buildcheck import files, wording
from buildcheck.cli import INTERRUPTED, running
from buildcheck.cli import options as shared
from buildcheck.cli.diagnose import read_env, write_env
from buildcheck.model.pick import Pick
from buildcheck.pick.run import pick
from buildcheck.render import env_file, pick_terminal
from buildcheck.render.pick import SETTINGS


def _write_env(path: Path, result: Pick) -> None:
    best = result.best
    installing = result.fix[: len(result.fix) - len(best.env)]  # one line for each variable follows
    write_env(path, best.env, installing)
    timed, saved = result.target.variables | best.env, env_file.assigned(read_env(path))
    if stale := [name for name in SETTINGS if name in saved and saved[name] != timed.get(name)]:
        names = wording.listing(stale)
        print(f"It also sets {names}, which the best did not run with.", file=sys.stderr)


def run(options: argparse.Namespace) -> int:
    if options.write_env:
        files.check_writable(options.write_env, shared.inputs(options))
        read_env(options.write_env)
    request = shared.request(options)
    result = running.result(
        options, lambda progress: pick(request, options.versions or "", progress)
    )
    interrupted = result.verdict == "interrupted"
    try:
        if options.write_env and not interrupted:
            _write_env(options.write_env, result)
    finally:  # a full disk must not cost the answer too
        shared.output(result, options, pick_terminal.show)
    return INTERRUPTED if interrupted else 0
