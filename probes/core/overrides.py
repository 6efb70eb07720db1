"""Makes a change to a variable hold, although a wrapper script or Python's start-up sets it too.

This file's text also runs by itself, ahead of the probes and in the Pythons that a script starts.
So it imports no sibling, and no module that a stray file could replace. Variables are bytes here.
"""
import os
import sys

MYPY = False
if MYPY:
    from typing import Dict, List, Optional

    Changes = Dict[bytes, Optional[bytes]]  # None unsets the variable

RESTARTED_FOR = b"BUILDCHECK_RESTARTED_FOR"


def own_list(name):
    # type: (str) -> List[bytes]
    with open("/proc/self/" + name, "rb") as stream:
        # The loader cuts GLIBC_TUNABLES apart where it lies.
        return stream.read().replace(b"\0glibc.", b":glibc.").split(b"\0")[:-1]


def current():
    # type: () -> Dict[bytes, bytes]
    return getattr(os, "environb", os.environ)  # type: ignore[arg-type]


def parsed(entries):
    # type: (List[bytes]) -> Dict[bytes, bytes]
    pairs = [entry.partition(b"=") for entry in reversed(entries)]  # getenv takes the first
    return dict((name, value) for name, equals, value in pairs if name and equals)


def at_start():
    # type: () -> Dict[bytes, bytes]
    """The variables that this process began with: after any wrapper, and before any Python code."""
    try:
        return parsed(own_list("environ"))
    except (IOError, OSError):
        return dict(current())


def restart(changes):
    # type: (Changes) -> None
    """Start the real interpreter again if a wrapper undid a change: the loader reads only once."""
    began = at_start()
    undone = [name for name, value in changes.items() if began.get(name) != value]
    if not undone or RESTARTED_FOR in began:
        return
    wanted = dict(began)  # type: Changes
    wanted.update(changes)
    wanted[RESTARTED_FOR] = b"=".join(undone)  # no name holds that character
    sys.stdout.flush()
    try:
        os.execve(os.readlink("/proc/self/exe"), own_list("cmdline"),
                  dict((name, value) for name, value in wanted.items() if value is not None))
    except (IOError, OSError):
        pass  # `apply` still reaches whatever is read later


def apply(changes):
    # type: (Changes) -> List[bytes]
    """Gives the names that a wrapper had set otherwise."""
    environ = current()
    for name, value in changes.items():
        if value is None:
            environ.pop(name, None)
            os.unsetenv(name)  # os.putenv sets a variable that os.environ knows nothing of
        else:
            environ[name] = value
    return [name for name in environ.pop(RESTARTED_FOR, b"").split(b"=") if name]


def run_customizers(folder):
    # type: (str) -> None
    """From our sitecustomize in `folder`: run the one that it hides, and then usercustomize."""
    sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != folder]
    # Python 2 empties a module that nothing refers to.
    ours = sys.modules["_buildcheck_sitecustomize"] = sys.modules.pop("sitecustomize")
    names = ["sitecustomize"]
    if getattr(sys.modules.get("site"), "ENABLE_USER_SITE", False):
        names.append("usercustomize")
    for name in names:
        try:
            __import__(name)
        except Exception:
            continue  # as Python does
    sys.modules.setdefault("sitecustomize", ours)
