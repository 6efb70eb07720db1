"""Has MXNet generate each operator's Python function on first use, not all of them at import.

Generating thousands is over half of the import, which every timing worker pays, and the kernels
call a few dozen. The library itself loads and tunes itself as ever.
"""
import sys

from ..core.hints import Any, Callable, List

REGISTRARS = ("_init_op_module", "_init_np_op_module")


def on_first_use(make):
    # type: (Callable[..., Any]) -> Callable[..., Any]
    def make_later(handle, name, function_name):
        # type: (Any, str, str) -> Callable[..., Any]
        made = []  # type: List[Any]

        def operator(*args, **kwargs):
            # type: (*Any, **Any) -> Any
            if not made:
                made.append(make(handle, name, function_name))
            return made[0](*args, **kwargs)
        operator.__name__, operator.__doc__ = function_name, ""
        return operator
    return make_later


def deferring(register):
    # type: (Callable[..., Any]) -> Callable[..., Any]
    def register_lazily(*args, **kwargs):
        # type: (*Any, **Any) -> Any
        if "make_op_func" in kwargs:
            kwargs["make_op_func"] = on_first_use(kwargs["make_op_func"])
        elif args and callable(args[-1]):
            args = args[:-1] + (on_first_use(args[-1]),)
        return register(*args, **kwargs)
    return register_lazily


class Deferrer(object):
    """Acts once, when the first module that registers operators is sought."""

    done = False

    def find_spec(self, name, path=None, target=None):
        # type: (str, Any, Any) -> None
        if not self.done and name.endswith("register") and "mxnet.base" in sys.modules:
            base = vars(sys.modules["mxnet.base"])
            base.update([(key, deferring(base[key])) for key in REGISTRARS if key in base])
            self.done = True


def install():
    # type: () -> None
    if sys.version_info[0] > 2:
        sys.meta_path.insert(0, Deferrer())
