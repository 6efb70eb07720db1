"""Keeps NumPy's results for a kernel, which every experiment checks against again."""
import os

import numpy as np

from ..core.hints import Any, List, Optional


def write(path, arrays):
    # type: (str, List[Any]) -> None
    unfinished = "%s.%d" % (path, os.getpid())
    try:
        with open(unfinished, "wb") as output:
            for array in [len(arrays)] + arrays:
                np.save(output, array)
        os.rename(unfinished, path)
    except (IOError, OSError):
        pass  # with no room for them, they are computed again


def read(path):
    # type: (str) -> Optional[List[Any]]
    if not os.path.exists(path):
        return None
    with open(path, "rb") as stream:
        return [np.load(stream) for _ in range(int(np.load(stream)))]
