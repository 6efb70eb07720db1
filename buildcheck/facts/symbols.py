"""Makes a symbol's name readable, and tells which library it belongs to."""

import ctypes
import re
from functools import cache
from typing import Any

from buildcheck import tables

MXNET = "MXNet"
OWNERS = tables.beside(__file__, dict[str, str])
WITH_ARTICLE = ("BLAS", "OpenMP runtime", "NVIDIA driver", "CUDA toolkit", "C++ library")
NAMESPACES = re.compile(r"^(mxnet::(op::)?(mxnet_op::)?|mshadow::(expr::)?)")
LONGEST_SHOWN = 80
MAX_MANGLED = 4000  # the demangler recurses, and has no limit of its own in every release


@cache
def _runtime() -> Any:
    for name in ("libstdc++.so.6", "libc++.1.dylib"):
        try:
            return ctypes.CDLL(name)
        except OSError:
            continue
    return None


def demangled(name: str) -> str:
    """Demangle a C++ name, if it is one and this system has a C++ library to ask."""
    if not re.fullmatch(rf"_Z[\w.$]{{1,{MAX_MANGLED}}}", name, re.ASCII) or not _runtime():
        return name
    demangle = getattr(_runtime(), "__cxa_demangle")
    demangle.restype = ctypes.c_void_p
    address = demangle(name.encode(), None, None, None)
    if not address:
        return name
    readable = ctypes.string_at(address).decode(errors="replace")
    ctypes.CDLL(None).free(ctypes.c_void_p(address))
    return readable


def _without_brackets(text: str) -> str:
    while (shorter := re.sub(r"<[^<>()]*>|\([^<>()]*\)|\[[^][]*\]", "", text)) != text:
        text = shorter
    return text


@cache
def shortened(name: str) -> str:
    """Strip a function's name of its types, MXNet's namespaces and the compiler's suffixes."""
    readable = demangled(name).replace("(anonymous namespace)::", "")
    if readable == name:
        return name.partition("@")[0].partition(".")[0][:LONGEST_SHOWN] or name
    operator = re.search(r"\boperator(\(\)|\[\]|[^\w\s(]+| new| delete)", readable)
    # Every elementwise loop is a Kernel<OP>::Launch, so OP is what tells them apart.
    launched = re.search(r"mxnet_op::Kernel<(?:[\w:]*op_with_req<)?([\w:]+)", readable)
    plain = _without_brackets(
        re.sub(r"\boperator\b(\(\)|\[\]|[^\w\s(]+| \w+)", "operator", readable)
    )
    words = [word for word in plain.split() if word not in ("const", "volatile", "&", "&&")]
    short = NAMESPACES.sub("", words[-1]) if words else name
    if launched and short.startswith("Kernel::"):
        short = f"Kernel<{launched[1].rpartition('::')[2]}>{short.removeprefix('Kernel')}"
    if operator and short.endswith("operator"):
        short += operator[1]
    return short[:LONGEST_SHOWN]


def _outermost(name: str) -> str:
    found = re.match(r"_Z(?:T[VIST]|GV|Z)?(?:N[rVKRO]*)?(?:(S[tabsiod])|(\d{1,4})(\w+))", name)
    if found is None:
        return name.partition("::")[0].rpartition(" ")[2]
    return "std" if found[1] else found[3][: int(found[2])]


def owner(name: str) -> str | None:
    outermost = _outermost(name)
    return next((who for who, pattern in OWNERS.items() if re.match(pattern, outermost)), None)
