"""The options that several commands share."""

import argparse
import dataclasses
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

from buildcheck.targets import values

if TYPE_CHECKING:
    from buildcheck.render.page import Page
    from buildcheck.targets.options import Options

Commands: TypeAlias = "argparse._SubParsersAction[argparse.ArgumentParser]"
Result = TypeVar("Result")

TARGET_HELP = (
    "an interpreter, a venv or conda folder, a source tree, a libmxnet.so, a .whl file, "
    "pip:NAME==VERSION, pid:N, docker:IMAGE, ssh:[USER@]HOST[:PYTHON], exec:COMMAND, or a saved "
    ".json or .zip, pasted text or a collector's output in a file or on stdin (-) (default: the "
    "MXNet that your python imports)"
)


def argument_type(check: values.Check) -> values.Check:
    """argparse shows the message of an ArgumentTypeError, but not that of a ValueError."""

    def convert(text: str) -> object:
        try:
            return check(text)
        except ValueError as error:
            raise argparse.ArgumentTypeError(str(error)) from None

    return convert


TYPES = {name: argument_type(check) for name, check in values.CHECKS.items()}


def add_output(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print one JSON document")
    parser.add_argument("-v", "--verbose", action="store_true", help="show all the evidence")


def add_offline(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--offline", action="store_true", help="download nothing")


def add_sides(parser: argparse.ArgumentParser, with_reference: bool = True) -> None:
    add = parser.add_argument
    add("target", nargs="?", metavar="TARGET", help=TARGET_HELP)
    add("--python", help="the interpreter for a wheel, a tree, a libmxnet.so, an image or a host")
    sides = [("--", "env", "target")]
    if with_reference:
        add("--against", metavar="TARGET",
            help="the reference (default: the matching official wheel)")  # fmt: skip
        add("--against-python", metavar="PYTHON",
            help="the same for the reference (default: the target's)")  # fmt: skip
        sides.append(("--against-", "against_env", "reference"))
    for prefix, dest, side in sides:
        shared: dict[str, Any] = {"action": "append", "dest": dest, "default": []}
        add(
            f"{prefix}env",
            type=argument_type(values.set_variable),
            metavar="NAME=VALUE",
            help=f"set a variable for the {side} only",
            **shared,
        )
        add(
            f"{prefix}unset-env",
            type=argument_type(values.unset_variable),
            metavar="NAME",
            help=f"unset a variable for the {side} only",
            **shared,
        )
    add("--keep-env", action="extend", type=TYPES["keep_env"], metavar="NAME",
        help="keep every experiment off this variable (also BUILDCHECK_KEEP_ENV)")  # fmt: skip
    add("--timeout", type=TYPES["timeout"], metavar="SECONDS",
        help="when an import or a kernel counts as hung (default: 120; GPU: 1200)")  # fmt: skip
    add("--mxnet-version", type=TYPES["mxnet_version"], metavar="VERSION",
        help="the version of pasted text that states none")  # fmt: skip
    add("--gpu-arch", type=TYPES["gpu_arch"], metavar="X.Y",
        help="judge a CUDA build for a GPU of this compute capability")  # fmt: skip
    add_offline(parser)
    add_output(parser)
    purpose = "run a wheel TARGET in this docker:, ssh: or exec: place"
    add_places(parser).add_argument("--inside", metavar="PLACE", help=purpose)


def add_places(parser: argparse.ArgumentParser) -> "argparse._ArgumentGroup":
    group = parser.add_argument_group("containers and other hosts")
    add = group.add_argument
    for name, metavar, purpose in (
        ("cpus", "N", "a quota of CPUs"),
        ("cpuset", "LIST", "only these CPUs"),
        ("memory", "SIZE", "this much memory"),
        ("gpus", "WHICH", "these GPUs"),
    ):
        add(f"--{name}", type=TYPES[name], metavar=metavar, help=f"give containers {purpose}")
    add("--shm-size", type=TYPES["shm_size"], metavar="SIZE",
        help="give containers a /dev/shm of this size (default: 8g)")  # fmt: skip
    add("--mount", action="append", metavar="PATH[:INSIDE][:rw]",
        help="show containers a file or folder, read-only without :rw")  # fmt: skip
    add("--pull", action="store_true", help="download an image that is missing")
    add("--ssh-config", metavar="FILE", help="for ssh, in place of ~/.ssh/config")
    return group


def add_timing(parser: argparse.ArgumentParser, with_reference: bool = True) -> None:
    add = parser.add_argument
    add("--kernels", action="extend", type=TYPES["kernels"], default=[], metavar="A,B",
        help="time only these kernels or families")  # fmt: skip
    add("--device", type=TYPES["device"], default="cpu", metavar="gpu[:N]",
        help="time on this GPU (default: cpu)")  # fmt: skip
    _add_workload(parser, with_reference)


def _add_workload(parser: argparse.ArgumentParser, with_reference: bool) -> None:
    group = parser.add_argument_group("your own workload, in place of the built-in kernels")
    add = group.add_argument
    add("--workload", metavar="SCRIPT", help="a Python script, which is started many times and "
        "stopped early; its arguments go last, after --")  # fmt: skip
    add("--module", type=TYPES["module"], metavar="NAME",
        help="a module, run as by python -m; its arguments go last, after --")  # fmt: skip
    if with_reference:
        add("--against-workload", metavar="SCRIPT", help="the reference runs this script")
        add("--command", metavar="LINE", help="any program and its arguments, in quotes")
        add("--against-command", metavar="LINE", help="the reference's (default: the same "
            "command on the matching wheel's library)")  # fmt: skip
        add("--step", type=TYPES["step"], metavar="REGEX", help="an output line that matches ends "
            "one step of a command (default: time the whole run)")  # fmt: skip
    add("--workload-seconds", type=TYPES["workload_seconds"], metavar="SECONDS",
        help="stop each run this long after its first batches (default: 2)")  # fmt: skip
    add("--allow-writes", action="store_true",
        help="let the script change your files (default: its writes are thrown away)")  # fmt: skip
    add("--model", metavar="FILE|NAME", help="an exported -symbol.json, or a Gluon model zoo "
        "name such as resnet50_v1; nothing is downloaded")  # fmt: skip
    add("--shape", action="append", type=TYPES["shape"], metavar="NAME=N,N",
        help="the shape of one of the model's inputs, as in data=1,3,224,224")  # fmt: skip
    add("--train", action="store_true", help="time the model's training step")
    add("--batch", type=TYPES["batch"], metavar="N",
        help="the model's batch size, in place of each shape's first number")  # fmt: skip
    add("--workers", type=TYPES["workers"], metavar="N",
        help="also serve the model in N processes at once, at several thread counts")  # fmt: skip


def add_precision(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--margin", type=TYPES["margin"], metavar="FRACTION",
        help="the smallest gap to report, as in 0.03 for 3%% (default: 0.15)")  # fmt: skip
    add("--budget", type=TYPES["budget"], metavar="SECONDS",
        help="sample until the answer is settled or this time is spent")  # fmt: skip


def add_depth(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--thorough", action="store_true", help="time ResNet-50 too")
    add("--no-experiments", action="store_true", help="compare only; prove nothing")


def inputs(options: argparse.Namespace) -> list[str | None]:
    """What may name a file that the command reads."""
    names = ("target", "against", "workload", "against_workload", "model")
    return [getattr(options, name, None) for name in names]


def given(parsed: argparse.Namespace) -> "Options":
    """What a command does not offer, or the user left out, keeps its default."""
    from buildcheck.targets.options import Options

    names = {field.name for field in dataclasses.fields(Options)}
    stated = {name: value for name, value in vars(parsed).items() if value is not None}
    return Options(**{name: value for name, value in stated.items() if name in names})


def output(
    result: Result, options: argparse.Namespace, show: Callable[["Page", Result, bool], None]
) -> None:
    from buildcheck.render.documents import to_json
    from buildcheck.render.page import Page

    if options.json:
        sys.stdout.write(to_json(result))
    else:
        show(Page(), result, options.verbose)
