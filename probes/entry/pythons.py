"""Finds the interpreter to examine, on a machine that has several."""
import glob
import os
import re
import sys

from ..core.files import literally
from . import survey

MYPY = False
if MYPY:
    from typing import Any, Dict, List, Optional

# Environments that only an entry point or a login script would activate.
ENVIRONMENTS = ("/opt/*", "/opt/*/envs/*", "/*venv", "/app/.venv", "/app/venv", "~/*conda*",
                "~/*conda*/envs/*", "~/miniforge*/envs/*", "~/*venv", "~/.venv")


def is_program(path):
    # type: (str) -> bool
    return os.path.isfile(path) and os.access(path, os.X_OK)


def search_path():
    # type: () -> List[str]
    return list(filter(None, os.getenv("PATH", os.defpath).split(":")))


def named(name):
    # type: (str) -> Optional[str]
    """An interpreter by its command, its path, or its environment's folder."""
    path = os.path.expanduser(name)
    places = [os.path.join(folder, name) for folder in search_path()] if "/" not in path else [path]
    places += [os.path.join(path, "bin", base) for base in ("python", "python3", "python2")]
    return next((os.path.abspath(place) for place in places if is_program(place)), None)


def candidates(preferred):
    # type: (List[str]) -> List[str]
    """Best first. A link counts apart from its file, since it may be a venv's."""
    found = [named(name) for name in preferred + ["python", "python3", "python2"]]
    for folder in search_path():
        versioned = sorted(glob.glob(os.path.join(literally(folder), "python*")))
        found += [path for path in versioned if re.search(r"/python[\d.]*$", path)]
    for pattern in ENVIRONMENTS:
        found += map(named, sorted(glob.glob(os.path.expanduser(pattern))))
    distinct = {}  # type: Dict[Any, str]
    for path in filter(None, found):
        distinct.setdefault((os.path.realpath(os.path.dirname(path)), os.path.realpath(path)), path)
    return sorted(filter(is_program, distinct.values()), key=found.index)


def has_mxnet(agent, python, timeout):
    # type: (Any, str, float) -> bool
    plan = {"python": python, "env": dict(os.environ), "timeout": timeout}
    try:
        located = survey.aside(agent, plan, "locate", package_root=None, fallbacks=[])
    except OSError:
        return False
    return bool(located and located["package"])


def usual(agent, preferred, search, timeout):
    # type: (Any, List[str], bool, float) -> str
    """The first that has an MXNet, or else the one that runs this."""
    found = (python for python in (candidates(preferred) if search else [])
             if has_mxnet(agent, python, timeout))
    return next(found, sys.executable)
