"""Checks the values of options, for the command line and the Python API alike.

Each check takes text, and returns the value or raises a ValueError that says what to write.
`--help` loads this module, so it imports nothing slow.
"""

import contextlib
import re
from collections.abc import Callable

Check = Callable[[str], object]
POSITIVE_NUMBER = r"(?=.*[1-9])[0-9]{0,4}\.?[0-9]{1,3}"


def matching(pattern: str, example: str, convert: Check = str) -> Check:
    def check(text: str) -> object:
        if not re.fullmatch(pattern, text):
            raise ValueError(f"write it as in {example}")
        return convert(text)

    return check


def set_variable(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals or not re.fullmatch(r"\S+", name):
        raise ValueError("write it as NAME=VALUE")
    return name, value


def unset_variable(text: str) -> tuple[str, None]:
    if not re.fullmatch(r"[^=\s]+", text):
        raise ValueError("give a variable's name alone")
    return text, None


def seconds(text: str) -> float:
    with contextlib.suppress(ValueError):
        if 0 < float(text) < 1e6:
            return float(text)
    raise ValueError("give a positive number of seconds")


def margin(text: str) -> float:
    with contextlib.suppress(ValueError):
        if 0.001 <= float(text) < 1:
            return float(text)
    raise ValueError("give a fraction from 0.001 to under 1, as in 0.03 for 3%")


def capability(text: str) -> str:
    found = re.fullmatch(r"(?:sm_?|compute_)?([1-9][0-9]?)\.?([0-9])", text.lower())
    if not found:
        raise ValueError("give a compute capability, as in 8.6 or sm_86")
    return f"{found[1]}.{found[2]}"


def comma_list(text: str) -> list[str]:
    items = [item.strip() for item in text.split(",") if item.strip()]
    if not items:
        raise ValueError("give at least one name")
    return items


def shape(text: str) -> tuple[str, tuple[int, ...]]:
    length = r"\s*[1-9][0-9]{0,8}\s*"
    found = re.fullmatch(rf"(?:([^=]+)=)?[(\[]?({length}(?:[,x]{length})*),?[)\]]?", text.strip())
    if not found:
        raise ValueError("write it as data=1,3,224,224")
    return (found[1] or "data").strip(), tuple(map(int, re.split("[,x]", found[2])))


def pattern(text: str) -> str:
    try:
        re.compile(text)
    except (re.error, OverflowError) as error:
        raise ValueError(
            f"it is no regular expression ({error}); put \\ before a bracket"
        ) from None
    if not text:
        raise ValueError("give some words of the line that ends a step, or . for every line")
    return text


# By the fields of `options.Options`. The others take any text.
CHECKS: dict[str, Check] = {
    "timeout": seconds,
    "margin": margin,
    "budget": seconds,
    "mxnet_version": matching(r"[0-9]+\.[0-9]+(\.[0-9][\w.]*)?", "1.5.0"),
    "gpu_arch": capability,
    "keep_env": comma_list,
    "kernels": comma_list,
    "device": matching(r"cpu|gpu(:[0-9]{1,3})?", "cpu, gpu or gpu:1"),
    "cpus": matching(POSITIVE_NUMBER, "2 or 1.5", float),
    "cpuset": matching(r"[0-9]+(-[0-9]+)?(,[0-9]+(-[0-9]+)?)*", "0-3,8"),
    "memory": matching(r"[1-9][0-9]{0,8}[mgMG]", "512m or 4g"),
    "shm_size": matching(r"[1-9][0-9]{0,8}[mgMG]", "64m or 8g"),
    "gpus": matching(r"all|[1-9][0-9]?|device=[\w:,-]+", "all, 1 or device=0"),
    "workload_seconds": matching(POSITIVE_NUMBER, "2 or 0.5", float),
    "module": matching(r"(?!.*\.py$)\w+(\.\w+)*", "package.train, without .py"),
    "step": pattern,
    "shape": shape,
    "batch": matching("[1-9][0-9]{0,6}", "32", int),
    "workers": matching("[1-9][0-9]{0,2}", "4", int),
}
