"""Reads MKLDNN's verbose log, in the layouts of versions 0.x, 1.x and 2.x."""

import re
from collections import defaultdict
from dataclasses import dataclass

SWITCHES = {"MKLDNN_VERBOSE": "1", "DNNL_VERBOSE": "1", "ONEDNN_VERBOSE": "1"}
PREFIX = r"^(?:mkldnn|dnnl|onednn)_verbose,(?:[\d.]+,)?"


@dataclass(frozen=True)
class Primitive:
    operator: str
    implementation: str

    @property
    def generic(self) -> bool:
        """Plain C++ loops: what MKLDNN falls back on when it has no generated code for a case."""
        if self.operator == "rnn":  # its one implementation is called "ref", and is not slow
            return False
        return bool(re.match(r"ref|simple_nchw|nchw_pooling|ncsp_", self.implementation))


@dataclass(frozen=True)
class Log:
    version: str | None
    isa: str | None
    costliest: Primitive | None  # None: MKLDNN executed nothing


def parse(text: str) -> Log:
    spent: dict[Primitive, float] = defaultdict(float)
    executed = PREFIX + r"exec,(?:cpu,)?(\w+?)(?:_v2)?,([^,]+),.*,(\d[\d.]*(?:e[+-]?\d+)?)\s*$"
    for operator, implementation, milliseconds in re.findall(executed, text, re.MULTILINE):
        spent[Primitive(operator, implementation)] += float(milliseconds)
    version = re.search(PREFIX + r"info,.*DNN\w* v(\d[\d.]*)", text, re.MULTILINE)
    isa = re.search(
        PREFIX + r"info,(?:cpu,isa:|Detected ISA is |.*Git Hash \w+\),)(.+)", text, re.MULTILINE
    )
    computing = [primitive for primitive in spent if primitive.operator != "reorder"] or spent
    return Log(
        version[1] if version else None,
        isa[1].strip() if isa else None,
        max(computing, key=lambda primitive: spent[primitive], default=None),
    )
