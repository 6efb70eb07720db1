"""Finds the interpreter to examine, on a machine that has several."""
import glob
import os
import re
import sys

from ..core import environment
from ..core.files import literally
from ..core.hints import Any, Dict, List, Optional
from ..core.programs import PYTHON_NAMES, is_program, refusal
from . import survey

# Environments that only an entry point or a login script would activate.
ENVIRONMENTS = ("/opt/*", "/opt/*/envs/*", "/*venv", "/app/.venv", "/app/venv", "~/*conda*",
                "~/*conda*/envs/*", "~/miniforge*/envs/*", "~/*venv", "~/.venv")


class NotRunnable(Exception):
    pass


def search_path():
    # type: () -> List[str]
    return list(filter(None, os.getenv("PATH", os.defpath).split(":")))


def places_of(name):
    # type: (str) -> List[str]
    path = os.path.expanduser(name)
    places = [os.path.join(folder, name) for folder in search_path()] if "/" not in path else [path]
    return places + [os.path.join(path, "bin", base) for base in PYTHON_NAMES]


def named(name):
    # type: (str) -> Optional[str]
    """Find an interpreter by its command, its path, or its environment's folder."""
    return next((os.path.abspath(place) for place in places_of(name) if is_program(place)), None)


def required(name):
    # type: (str) -> Optional[str]
    """Find it as `named` does, but raise an error if it is there and may not be run."""
    python = named(name)
    if not python and refusal(places_of(name)):
        raise NotRunnable(refusal(places_of(name)))
    return python


def candidates(preferred):
    # type: (List[str]) -> List[str]
    """List the interpreters, best first. A link counts too, since it may be a venv's."""
    found = [named(name) for name in preferred + list(PYTHON_NAMES)]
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
    plan = {"python": python, "env": environment.inherited(), "timeout": timeout}
    try:
        located = survey.aside(agent, plan, "locate", package_root=None, fallbacks=[])
    except OSError:
        return False
    return bool(located and located["package"])


def usual(agent, preferred, search, timeout):
    # type: (Any, List[str], bool, float) -> str
    """Choose the first interpreter that has an MXNet, or else the one that runs this."""
    found = (python for python in (candidates(preferred) if search else [])
             if has_mxnet(agent, python, timeout))
    return next(found, sys.executable)
