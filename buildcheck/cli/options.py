"""The options that several commands share."""

import argparse
import math
import os
import re
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeAlias

from buildcheck.cli import places, workloads
from buildcheck.cli.places import matching

if TYPE_CHECKING:
    from buildcheck.model.results import Diagnosis
    from buildcheck.render.page import Page
    from buildcheck.targets.request import Request

Commands: TypeAlias = "argparse._SubParsersAction[argparse.ArgumentParser]"

TARGET_HELP = (
    "an interpreter, a venv or conda folder, a source tree, a libmxnet.so, a .whl file, "
    "pip:NAME==VERSION, docker:IMAGE, ssh:[USER@]HOST[:PYTHON], exec:COMMAND, a saved .json or "
    ".zip, or pasted text or a collector's output in a file or on stdin (-) (default: the MXNet "
    "that your python imports)"
)


def _name(text: str) -> str:
    if not re.fullmatch(r"[^=\s]+", text):
        raise argparse.ArgumentTypeError("give a variable's name alone")
    return text


def _setting(text: str) -> tuple[str, str | None]:
    name, equals, value = text.partition("=")
    if not equals or not re.fullmatch(r"\S+", name):
        raise argparse.ArgumentTypeError("write it as NAME=VALUE")
    return name, value


def seconds(text: str) -> float:
    try:
        if 0 < float(text) < 1e6 and math.isfinite(float(text)):
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError("give a positive number of seconds")


def _capability(text: str) -> str:
    found = re.fullmatch(r"(?:sm_?|compute_)?([1-9][0-9]?)\.?([0-9])", text.lower())
    if not found:
        raise argparse.ArgumentTypeError("give a compute capability, as in 8.6 or sm_86")
    return f"{found[1]}.{found[2]}"


def comma_list(text: str) -> list[str]:
    items = [item.strip() for item in text.split(",") if item.strip()]
    if not items:
        raise argparse.ArgumentTypeError("give at least one name")
    return items


def add_output(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print one JSON document")
    parser.add_argument("-v", "--verbose", action="store_true", help="show all the evidence")


def add_offline(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--offline", action="store_true", help="download nothing")


def add_sides(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("target", nargs="?", metavar="TARGET", help=TARGET_HELP)
    add("--against", metavar="TARGET", help="the reference (default: the matching official wheel)")
    add("--python", help="the interpreter for a wheel, a tree, a libmxnet.so, an image or a host")
    add(
        "--against-python",
        metavar="PYTHON",
        help="the same for the reference (default: the target's)",
    )
    for prefix, dest, side in (("--", "env", "target"), ("--against-", "against_env", "reference")):
        shared: dict[str, Any] = {"action": "append", "dest": dest, "default": []}
        add(
            f"{prefix}env",
            type=_setting,
            metavar="NAME=VALUE",
            help=f"set a variable for the {side} only",
            **shared,
        )
        add(
            f"{prefix}unset-env",
            type=lambda text: (_name(text), None),
            metavar="NAME",
            help=f"unset a variable for the {side} only",
            **shared,
        )
    add("--keep-env", action="extend", type=comma_list, default=[], metavar="NAME",
        help="keep every experiment off this variable (also BUILDCHECK_KEEP_ENV)")  # fmt: skip
    add("--timeout", type=seconds, metavar="SECONDS",
        help="when an import or a kernel counts as hung (default: 120; GPU: 1200)")  # fmt: skip
    add("--mxnet-version", type=matching(r"[0-9]+\.[0-9]+(\.[0-9][\w.]*)?", "1.5.0"),
        metavar="VERSION", help="the version of pasted text that states none")  # fmt: skip
    add("--gpu-arch", type=_capability, metavar="X.Y",
        help="judge a CUDA build for a GPU of this compute capability")  # fmt: skip
    add_offline(parser)
    add_output(parser)
    purpose = "run a wheel TARGET in this docker:, ssh: or exec: place"
    places.add(parser).add_argument("--inside", metavar="PLACE", help=purpose)


def add_timing(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--kernels", action="extend", type=comma_list, default=[], metavar="A,B",
        help="time only these kernels or families")  # fmt: skip
    add("--device", type=matching(r"cpu|gpu(:[0-9]{1,3})?", "cpu, gpu or gpu:1"), default="cpu",
        metavar="gpu[:N]", help="time on this GPU (default: cpu)")  # fmt: skip
    workloads.add(parser)


def add_depth(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--thorough", action="store_true", help="time ResNet-50 too")
    add("--no-experiments", action="store_true", help="compare only; prove nothing")


def inputs(options: argparse.Namespace) -> list[str | None]:
    """What may name a file that the command reads."""
    return [getattr(options, name, None) for name in ("target", "against", "workload", "model")]


def kept_variables(named: list[str]) -> frozenset[str]:
    inherited = os.environ.get("BUILDCHECK_KEEP_ENV", "").replace(",", " ").split()
    return frozenset([*named, *inherited])


def request_from(options: argparse.Namespace) -> "Request":
    from buildcheck.targets.request import DEFAULT_TIMEOUT, GPU_TIMEOUT, Request

    device = getattr(options, "device", "cpu")
    return Request(
        target=options.target,
        against=options.against,
        python=options.python,
        against_python=options.against_python,
        env=dict(options.env),
        against_env=dict(options.against_env),
        keep_env=kept_variables(options.keep_env),
        offline=options.offline,
        timeout=options.timeout or (DEFAULT_TIMEOUT if device == "cpu" else GPU_TIMEOUT),
        mxnet_version=options.mxnet_version,
        gpu_arch=options.gpu_arch,
        kernels=getattr(options, "kernels", ()),
        device=device,
        thorough=getattr(options, "thorough", False),
        experiments=not getattr(options, "no_experiments", False),
        inside=options.inside,
        access=places.access_from(options),
        workload=workloads.workload_from(options),
    )


def output(
    diagnosis: "Diagnosis",
    options: argparse.Namespace,
    show: Callable[["Page", "Diagnosis", bool], None],
) -> None:
    from buildcheck.render.documents import to_json
    from buildcheck.render.page import Page

    if options.json:
        sys.stdout.write(to_json(diagnosis))
    else:
        show(Page(), diagnosis, options.verbose)
