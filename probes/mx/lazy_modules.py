"""Leaves out of MXNet's import the modules that no kernel uses, until one is asked for.

A script gets none of this: it may count on what they import, such as `urllib.request`.
"""
import contextlib
import importlib
import sys
import types

from ..core.hints import Any, Iterator
from . import bridge

UNUSED = ("requests", "mxnet.test_utils", "mxnet.gluon", "mxnet.contrib.onnx", "mxnet.contrib.text")


class Deferred(types.ModuleType):
    def __getattr__(self, name):
        # type: (str) -> Any
        if sys.modules.get(self.__name__) is self:
            del sys.modules[self.__name__]
        return getattr(importlib.import_module(self.__name__), name)


@contextlib.contextmanager
def deferred():
    # type: () -> Iterator[None]
    """Defer the unused modules while MXNet is imported. The imitation of distutils stays."""
    if sys.version_info < (3, 5):  # there, `from . import name` does not look in sys.modules
        yield
        return
    sys.modules.update((name, Deferred(name)) for name in UNUSED if name not in sys.modules)
    if "distutils" not in sys.modules:
        bridge.imitate_distutils()  # the real one may bring in all of setuptools
    try:
        yield
    finally:
        for name in UNUSED:
            if isinstance(sys.modules.get(name), Deferred):
                del sys.modules[name]
