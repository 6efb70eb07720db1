"""Puts back, in this process only, what old MXNet needs and new NumPy and Python removed."""
import re
import sys
import types
import warnings

MYPY = False
if MYPY:
    from typing import Any, Dict, List

RENAMED = {
    "alltrue": "all", "sometrue": "any", "product": "prod", "cumproduct": "cumprod",
    "round_": "round", "float_": "float64", "complex_": "complex128", "string_": "bytes_",
    "unicode_": "str_", "trapz": "trapezoid", "row_stack": "vstack", "in1d": "isin",
    "bool8": "bool_", "NaN": "nan", "NAN": "nan", "Inf": "inf", "PINF": "inf", "infty": "inf",
    "Infinity": "inf",
}
VALUES = {
    "bool": bool, "int": int, "float": float, "complex": complex, "object": object, "str": str,
    "long": int, "PZERO": 0.0, "NZERO": -0.0, "NINF": float("-inf"),
}  # type: Dict[str, Any]
# MXNet only wraps these at import; it is enough that they exist.
DROPPED = ("msort", "mirr", "npv", "pmt", "ppmt", "pv", "rate", "fv", "ipmt", "irr", "nper",
           "asscalar", "alen", "rank", "set_numeric_ops", "asfarray", "find_common_type", "fix")


def dropped(name):
    # type: (str) -> Any
    def function(*args, **kwargs):
        # type: (*Any, **Any) -> None
        raise NotImplementedError("this NumPy has no " + name)
    function.__name__ = name
    function.__doc__ = ""
    return function


def restore_numpy():
    # type: () -> bool
    import numpy
    names = vars(numpy)
    wanted = dict(VALUES)
    wanted.update((old, names[new]) for old, new in RENAMED.items() if new in names)
    wanted.update((name, dropped(name)) for name in DROPPED)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        missing = [name for name in wanted if not hasattr(numpy, name)]
    names.update((name, wanted[name]) for name in missing)
    if int(numpy.__version__.split(".")[0]) >= 2:
        array = numpy.array

        def array_copying_if_needed(*args, **kwargs):
            # type: (*Any, **Any) -> Any
            if kwargs.get("copy") is False:  # NumPy 2 made this "never copy"
                kwargs["copy"] = None
            return array(*args, **kwargs)
        names["array"] = array_copying_if_needed
    return bool(set(missing) & set(VALUES))


def version_key(version):
    # type: (str) -> List[int]
    return [int(number) for number in re.findall(r"\d+", version)[:3]]


def imitate_distutils():
    # type: () -> None
    """MXNet uses distutils only to compare version numbers."""
    version = sys.modules["distutils.version"] = types.ModuleType("distutils.version")
    vars(version).update(LooseVersion=version_key, StrictVersion=version_key)
    package = sys.modules["distutils"] = types.ModuleType("distutils")
    vars(package).update(version=version, __path__=[])


def restore_distutils():
    # type: () -> bool
    try:
        __import__("distutils.version")
        return False
    except ImportError:
        imitate_distutils()
        return True


class LoaderMender(object):
    """MXNet 1.2 yields inside a list comprehension, which Python 3.8 made a syntax error."""

    def find_spec(self, name, path=None, target=None):
        # type: (str, Any, Any) -> Any
        if name != "mxnet.gluon.data.dataloader":
            return None
        from importlib.machinery import PathFinder
        spec = PathFinder.find_spec(name, path)  # type: Any
        source = spec.loader.get_source(name)
        mended, count = re.subn(r"(?s)lambda: \[\(yield (.*?)\)(\s+for batch in [\w.]+)\]",
                                r"lambda: (\1\2)", source)
        if count:
            spec.loader.get_code = lambda _: compile(mended, spec.origin, "exec")
        return spec


def install():
    # type: () -> List[str]
    if sys.version_info >= (3, 8):
        sys.meta_path.insert(0, LoaderMender())
    steps = (("numpy", restore_numpy), ("distutils", restore_distutils))
    return [name for name, restore in steps if restore()]
