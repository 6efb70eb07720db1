"""A worker's variables: how it gets the changes that were asked for, and who set the others."""
import ctypes
import json
import os
import sys

from . import overrides, protocol
from .hints import Any, Dict, List, Optional

# With DMLC_ROLE=server, merely importing MXNet joins the user's training cluster.
CLUSTER_PREFIXES = ("DMLC_", "PS_")
HOOKS = {"addpackage": "pth", "execsitecustomize": "sitecustomize",
         "execusercustomize": "usercustomize"}  # the functions of `site` that run them

# What `settle` found.
SET_BY = {}  # type: Dict[bytes, str]
CLUSTER = {}  # type: Dict[bytes, bytes]
CONTESTED = {}  # type: overrides.Changes


def as_bytes(string):
    # type: (Any) -> bytes
    return string if isinstance(string, bytes) else os.fsencode(string)


def as_native(data):
    # type: (Any) -> str
    return data if isinstance(data, str) else os.fsdecode(data)


def inherited():
    # type: () -> Dict[str, str]
    """What to hand on to a worker: not what this Python's own .pth files have added."""
    return dict((as_native(name), as_native(value)) for name, value in overrides.at_start().items())


def literal(changes):
    # type: (Dict[Any, Any]) -> str
    """Source text that Python 2 and 3 both read as bytes."""
    def one(value):
        # type: (Any) -> str
        return "None" if value is None else "b" + repr(as_bytes(value)).lstrip("b")
    return "{%s}" % ", ".join("%s: %s" % (one(name), one(changes[name])) for name in changes)


def preamble(changes):
    # type: (Dict[str, Optional[str]]) -> bytes
    """The lines that a worker reads before its program. A command line would show the values."""
    steps = ["CHANGES = %s\n%s" % (literal(changes), protocol.STARTER)]
    if changes:  # restarted or not, it goes on to the next line
        steps.insert(0, "%s\nrestart(%s)\n%s" % (
            protocol.source_of(overrides), literal(changes), protocol.WORKER_STARTER))
    return "".join(json.dumps(step) + "\n" for step in steps).encode("ascii")


def in_libc():
    # type: () -> Dict[bytes, bytes]
    """What native code sees. os.environ misses whatever was set by os.putenv or from C."""
    table = ctypes.POINTER(ctypes.c_char_p).in_dll(ctypes.CDLL(None), "environ")
    entries = []  # type: List[Any]
    while table and table[len(entries)] is not None:
        entries.append(table[len(entries)])
    return overrides.parsed(entries)


def differences(before, after):
    # type: (Dict[Any, Any], Dict[Any, Any]) -> Dict[Any, Any]
    return dict((name, after.get(name)) for name in set(before) | set(after)
                if before.get(name) != after.get(name))


def settle(changes):
    # type: (overrides.Changes) -> None
    """Give the changes the last word, and keep this process out of the user's cluster."""
    found = in_libc()
    at_start_up = differences(overrides.at_start(), found)
    SET_BY.update(dict.fromkeys(overrides.apply(at_start_up), "wrapper"))
    SET_BY.update(dict.fromkeys(at_start_up, "start-up"))
    CLUSTER.update(item for item in found.items()
                   if as_native(item[0]).startswith(CLUSTER_PREFIXES))
    CONTESTED.update(item for item in changes.items() if item[0] in SET_BY)
    CONTESTED.update(dict.fromkeys(CLUSTER))
    overrides.apply(changes)
    overrides.apply(CONTESTED)


def describe():
    # type: () -> Dict[str, Any]
    """As MXNet would get them, with the cluster's variables still among them."""
    found = list(overrides.current().items()) + list(CLUSTER.items())
    return {
        "environ": dict((as_native(name), as_native(value)) for name, value in found),
        "set_by": dict((as_native(name), {"by": by}) for name, by in SET_BY.items()),
    }


def trace_start_up():
    # type: () -> Dict[str, Dict[str, Optional[str]]]
    """In a Python started with -S: run what that left out, and see which file sets what."""
    set_by = {}  # type: Dict[str, Dict[str, Optional[str]]]
    seen = [in_libc()]

    def note(frame, event, argument):
        # type: (Any, str, Any) -> None
        by = HOOKS.get(frame.f_code.co_name)
        if event != "return" or not by:
            return
        if by == "pth":
            path = os.path.join(frame.f_locals["sitedir"], frame.f_locals["name"])
        else:
            path = getattr(sys.modules.get(by), "__file__", "")
        if path.endswith(".pyc") and os.path.exists(path[:-1]):
            path = path[:-1]
        seen.append(in_libc())
        for name in differences(seen[-2], seen[-1]):
            set_by[as_native(name)] = {"by": by, "path": os.path.abspath(path) if path else None}

    sys.path[:] = protocol.package().PATH
    sys.setprofile(note)
    try:
        import site
        if sys.version_info[0] > 2:  # on Python 2, the import has done it
            site.main()
    finally:
        sys.setprofile(None)
    return set_by
