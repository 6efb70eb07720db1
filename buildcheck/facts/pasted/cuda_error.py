"""CUDA's error, passed on by MXNet, that the build has no code for the GPU."""

import re

from buildcheck.facts.pasted import prose
from buildcheck.facts.pasted.reading import Reading
from buildcheck.facts.pasted.tracebacks import LOOK_BACK
from buildcheck.model.facts import Feature

_NO_KERNEL = re.compile(r"no\skernel\simage\sis\savailable")


def read(text: str) -> Reading | None:
    position = 0
    for found in _NO_KERNEL.finditer(text):
        above = text[max(position, found.start() - LOOK_BACK) : found.start()]
        position = found.end()
        if prose.last_named(above) == "mxnet" and prose.is_stated(text, *found.span()):
            cuda = Feature("on", "it fails with an error of CUDA's")
            return Reading("CUDA error", {"cuda": cuda}, {"lacks_gpu_code": True})
    return None
