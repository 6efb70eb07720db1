"""Reads a failure's signal and exception. A saved result holds only its message."""

import re
from typing import NamedTuple

from buildcheck.model.facts import Failure


class Raised(NamedTuple):
    name: str | None  # the exception's class, if the message starts with one
    text: str


def signal_of(failure: Failure) -> str | None:
    if "Segmentation fault" in failure.message:  # MXNet's own handler says so, and exits
        return "SIGSEGV"
    found = re.match(r"killed by (SIG\w+)", failure.message)
    return found[1] if found else None


def exception_of(failure: Failure) -> Raised:
    line = failure.message.partition("\n")[0]
    found = re.match(r"([\w.]+): (.*)", line)
    return Raised(found[1], found[2]) if found else Raised(None, line)
