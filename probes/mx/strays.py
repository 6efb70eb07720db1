"""Finds files in the working folder or on PYTHONPATH that are imported in a module's place."""
import contextlib
import functools
import os
import re
import sys

from ..core import protocol
from ..core.hints import Any, Dict, Iterator, List
from . import importing

MODULE_FILE = re.compile(r"(\w+)\.(?:pyc?|(?:[\w-]+\.)?so)$")
KEPT = ("importlib", "encodings", protocol.package().__name__)
WOULD_RUN = 97  # the exit status of a worker that is not protected from a stray
FORGOTTEN = {}  # type: Dict[str, Any]
PASSED_OVER = []  # type: List[str]


def modules_in(folder):
    # type: (str) -> Dict[str, str]
    try:
        names = sorted(os.listdir(folder), reverse=True)  # so that x.py wins over x.pyc
    except OSError:
        return {}
    found = {}
    for name in names:
        path, named = os.path.join(folder, name), MODULE_FILE.match(name)
        if named:
            found[named.group(1)] = path
        elif "." not in name and os.path.isfile(os.path.join(path, "__init__.py")):
            found[name] = path
    return found


def find():
    # type: () -> Dict[str, Dict[str, Any]]
    """Map each hidden module's name to the user's file, and to the module's own folder."""
    users = protocol.package().USERS_FOLDERS
    folders = [os.path.abspath(entry) for entry in sys.path]
    first = {}  # type: Dict[str, str]
    strays = {}  # type: Dict[str, Dict[str, Any]]
    for folder in folders:
        if folder not in users and not first:
            continue
        for name, path in modules_in(folder).items():
            if name in first and path != first[name]:
                strays[name] = {"path": first[name], "behind": folder}
            elif folder in users:
                first[name] = path
    if first.get("numpy", "").endswith(".py"):  # NumPy is a package, installed or not
        strays.setdefault("numpy", {"path": first["numpy"], "behind": None})
    strays.pop("mxnet", None)  # `loading.locate` looks behind that one
    return strays


@contextlib.contextmanager
def noting(path):
    # type: (str) -> Iterator[None]
    PASSED_OVER.append(path)
    yield


def expose(pass_over, protected):
    # type: (List[str], bool) -> Dict[str, str]
    """Let strays take effect as in a fresh Python, but for those named. Gives the paths of all."""
    strays = find()
    ours = set(sys.modules) - protocol.package().MODULES_AT_START
    if ours & set(strays):  # what the probes have imported already would hide them
        for name in ours:
            in_python = (getattr(sys.modules[name], "__file__", "") or "").endswith((".py", ".pyc"))
            if name in strays or (in_python and not name.startswith(KEPT)):
                FORGOTTEN[name] = sys.modules.pop(name)
    for name in pass_over:
        if name in strays and name not in sys.modules and strays[name]["behind"]:
            note = functools.partial(noting, strays[name]["path"])
            importing.Around(name, note, strays[name]["behind"])
    for name in set(strays) - set(pass_over) - set(sys.modules) if not protected else ():
        importing.Around(name, functools.partial(os._exit, WOULD_RUN))
    return dict((name, stray["path"]) for name, stray in strays.items())


def conclude():
    # type: () -> List[str]
    """List the strays that the import would have run, had they not been passed over."""
    for name, module in FORGOTTEN.items():
        sys.modules.setdefault(name, module)  # the kernels need the real ones
    return list(PASSED_OVER)
