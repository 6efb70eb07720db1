"""Lets a script import MXNet itself, after its own set-up, and still get the intended one."""
import contextlib
import functools
import os
import random
import sys

from ..core import environment, overrides, protocol
from . import bridge, lazy_operators, loading

MYPY = False
if MYPY:
    from typing import Any, Callable, Dict, Iterator, Optional

MODULES = {"tensorflow": "tensorflow", "pytorch": "torch"}
SEED = 0  # both sides should shuffle alike; seeding MXNet would start its engine too early
IN_CHILDREN = """
CHANGES = %s
restart(CHANGES)
run_customizers(os.path.dirname(os.path.abspath(__file__)))
apply(CHANGES)
"""


class Around(object):
    """Runs the first import of one top-level module inside a context manager."""

    def __init__(self, name, context, folder=None):
        # type: (str, Callable[[], Any], Optional[str]) -> None
        self.name, self.context, self.first = name, context, [folder] if folder else []
        if name in sys.modules:
            with context():
                return
        sys.meta_path.insert(0, self)

    def find_spec(self, name, path=None, target=None):
        # type: (str, Any, Any) -> Any
        if name != self.name:
            return None
        from importlib.machinery import PathFinder
        spec = PathFinder.find_spec(name, self.first + sys.path)  # type: Any
        if spec is None or spec.loader is None:
            return None
        execute = spec.loader.exec_module

        def execute_inside(module):
            # type: (Any) -> None
            sys.meta_path.remove(self)
            with self.context():
                execute(module)
        spec.loader.exec_module = execute_inside
        return spec

    if sys.version_info[0] == 2:
        def find_module(self, name, path=None):
            # type: (str, Any) -> Any
            return self if name == self.name else None

        def load_module(self, name):
            # type: (str) -> Any
            import imp
            sys.meta_path.remove(self)
            with self.context():
                return imp.load_module(name, *imp.find_module(name, self.first + sys.path))


def steer_children(launch, folder):
    # type: (Dict[str, Any], str) -> None
    """A Python that the script starts, such as a loader, needs the same MXNet and variables."""
    first = [launch["package_root"]] if launch["package_root"] else []
    if launch["bridged"] or environment.CONTESTED:
        first.append(os.path.join(folder, "site"))
        os.mkdir(first[-1])
        # Only those that would be set again: the script may give its children values of its own.
        contested = dict(environment.CONTESTED)
        contested.pop(b"PYTHONPATH", None)  # it leads them here
        with open(os.path.join(first[-1], "sitecustomize.py"), "w") as stream:
            stream.write(protocol.source_of(overrides))
            stream.write(IN_CHILDREN % environment.literal(contested))
            if launch["bridged"]:
                stream.write(protocol.source_of(bridge))
                stream.write("try:\n    install()\nexcept ImportError:\n    pass\n")
    own = os.getenv("PYTHONPATH")
    if first or launch["fallbacks"]:
        os.environ["PYTHONPATH"] = os.pathsep.join(
            first + ([own] if own else []) + launch["fallbacks"])


def expect(launch, package, imported):
    # type: (Dict[str, Any], str, Callable[[str], Any]) -> None
    """`imported` is a context manager around the import of each framework that is followed."""
    @contextlib.contextmanager
    def numpy():
        # type: () -> Iterator[None]
        yield
        if launch["bridged"]:
            bridge.install()
        __import__("numpy").random.seed(SEED)

    @contextlib.contextmanager
    def mxnet():
        # type: () -> Iterator[None]
        with imported("mxnet"):
            __import__("numpy")
            if launch["quickly"]:
                lazy_operators.install()
            with loading.pointed_at(launch["library"]):
                yield
            if launch["library"]:
                os.environ["MXNET_LIBRARY_PATH"] = launch["library"]  # for its children

    random.seed(SEED)
    Around("numpy", numpy)
    for framework in launch["frameworks"]:
        if framework == "mxnet":
            Around("mxnet", mxnet, os.path.dirname(package))
        else:
            Around(MODULES[framework], functools.partial(imported, framework))
