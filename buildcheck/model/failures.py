"""Reads what MXNet and Python say in a failure's message."""

import re
from typing import NamedTuple

from buildcheck.model.facts import Failure


class Raised(NamedTuple):
    name: str | None  # the exception's class, if the message starts with one
    text: str


def signal_of(failure: Failure) -> str | None:
    if "Segmentation fault" in failure.message:  # MXNet's own handler says so, and exits
        return "SIGSEGV"
    return failure.signal


def exception_of(failure: Failure) -> Raised:
    line = failure.message.partition("\n")[0]
    found = re.match(r"([\w.]+): (.*)", line)
    return Raised(found[1], found[2]) if found else Raised(None, line)
