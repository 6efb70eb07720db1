"""buildcheck check"""

import argparse
import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from buildcheck.cli import options as shared
from buildcheck.model.facts import FEATURE_TITLES
from buildcheck.targets import values

if TYPE_CHECKING:
    from buildcheck.model.results import Diagnosis

EXIT_STATUS = {"pass": 0, "fail": 1, "undecided": 3}


def _ratio(text: str) -> float:
    try:
        return float(text.removesuffix("x"))
    except ValueError:
        raise argparse.ArgumentTypeError("give a ratio, as in 1.25 for 25% more time") from None


def add_parser(commands: shared.Commands) -> None:
    summary = "stop a broken or slow build before it ships"
    parser = commands.add_parser(
        "check",
        help=summary,
        description=summary.capitalize() + ". Exits 0 on a pass, 1 if a rule fails, "
        "and 3 if one cannot be decided.",
        epilog=f"Features: {', '.join(FEATURE_TITLES)}, blas=VENDOR.",
    )
    shared.add_sides(parser)
    add = parser.add_argument
    names = shared.argument_type(values.comma_list)
    for option, metavar, purpose in (
        ("--require", "FEATURE,...", "fail without these features"),
        ("--forbid", "FEATURE,...", "fail with any of these features"),
        ("--ignore", "CODE,...", "waive these finding codes or rules"),
    ):
        add(option, action="extend", type=names, metavar=metavar, help=purpose)
    add("--max-slowdown", type=_ratio, metavar="RATIO",
        help="time it, and fail if it takes over RATIO times as long as the reference")  # fmt: skip
    shared.add_timing(parser)
    add("--baseline", metavar="FILE", help="fail on drift from this saved result")
    add("--policy", metavar="FILE", help="default: buildcheck.toml, else pyproject.toml")
    add("--junit", type=Path, metavar="FILE", help="write the rules as JUnit XML too")
    parser.set_defaults(run=run)


def _in_github_actions() -> bool:
    return os.environ.get("GITHUB_ACTIONS") == "true"


def _append_summary(result: "Diagnosis") -> None:
    from buildcheck.render import gate_github

    if _in_github_actions() and (path := os.environ.get("GITHUB_STEP_SUMMARY")):
        try:
            with open(path, "a", encoding="utf-8") as summary:
                summary.write(gate_github.step_summary(result))
        except OSError as error:
            print(f"buildcheck: no step summary was written ({error.strerror})", file=sys.stderr)


def _print(result: "Diagnosis", options: argparse.Namespace) -> None:
    from buildcheck.render import documents, gate, gate_github

    assert result.gate is not None
    if options.json:
        sys.stdout.write(gate_github.inert_json(documents.to_json(result)))
    else:
        shared.output(result, options, gate.show)
    if _in_github_actions():  # the runner reads both streams
        (sys.stderr if options.json else sys.stdout).write(gate_github.annotations(result.gate))


def run(options: argparse.Namespace) -> int:
    from buildcheck import files
    from buildcheck.gate import policy
    from buildcheck.gate.run import check
    from buildcheck.render.progress import showing_progress

    flags = {key: getattr(options, key.replace("-", "_")) for key in policy.READERS}
    wanted = policy.resolve(flags | {"kernels": options.kernels or None}, options.policy)
    if options.junit:
        inputs = [*shared.inputs(options), wanted.against, wanted.baseline, wanted.file]
        files.check_writable(options.junit, inputs)
    with showing_progress() as progress:
        result = check(shared.given(options).request(), wanted, progress)
    assert result.gate is not None
    if options.junit:
        from buildcheck.render import gate_junit

        files.write_atomically(options.junit, gate_junit.document(result))
    _append_summary(result)
    _print(result, options)
    return EXIT_STATUS[result.gate.outcome]
