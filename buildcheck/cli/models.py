"""The options that name a model."""

import argparse
import os
import re
from typing import TYPE_CHECKING

from buildcheck.cli.places import matching
from buildcheck.errors import TargetError

if TYPE_CHECKING:
    from buildcheck.targets.workloads.model import Model

MODIFIERS = ("shape", "train", "batch", "workers")


def shape(text: str) -> tuple[str, tuple[int, ...]]:
    length = r"\s*[1-9][0-9]{0,8}\s*"
    found = re.fullmatch(rf"(?:([^=]+)=)?[(\[]?({length}(?:[,x]{length})*),?[)\]]?", text.strip())
    if not found:
        raise argparse.ArgumentTypeError("write it as data=1,3,224,224")
    return (found[1] or "data").strip(), tuple(map(int, re.split("[,x]", found[2])))


def add(group: argparse._ArgumentGroup) -> None:
    add = group.add_argument
    add("--model", metavar="FILE|NAME", help="an exported -symbol.json, or a Gluon model zoo "
        "name such as resnet50_v1; nothing is downloaded")  # fmt: skip
    add("--shape", action="append", type=shape, metavar="NAME=N,N",
        help="the shape of one of the model's inputs, as in data=1,3,224,224")  # fmt: skip
    add("--train", action="store_true", help="time the model's training step")
    add("--batch", type=matching("[1-9][0-9]{0,6}", "32"), metavar="N",
        help="the model's batch size, in place of each shape's first number")  # fmt: skip
    add("--workers", type=matching("[1-9][0-9]{0,2}", "4"), metavar="N",
        help="also serve the model in N processes at once, at several thread counts")  # fmt: skip


def model_from(options: argparse.Namespace, seconds: float) -> "Model | None":
    from buildcheck.targets.workloads.model import Model

    if getattr(options, "model", None) is None:
        if stray := [name for name in MODIFIERS if getattr(options, name, None)]:
            raise TargetError(f"--{stray[0]} is for a model; add --model")
        return None
    return Model(
        name=os.path.expanduser(options.model),
        shapes=tuple(options.shape or ()),
        train=options.train,
        batch=options.batch and int(options.batch),
        workers=options.workers and int(options.workers),
        seconds=seconds,
    )
