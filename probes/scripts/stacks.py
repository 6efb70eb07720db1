"""Picks the lines of a stack that tell the user where their script stood."""
import os
import re

from ..core.hints import Any, List
from ..core.protocol import text

FRAMES_SHOWN = 4


def places(frames):
    # type: (Any) -> List[str]
    """The script's own lines, and the innermost."""
    frames = [frame for frame in frames if not re.search(r"^<|/(runpy|mxnet/base)\.py$", frame[0])]
    own = [frame for frame in frames[:-1] if not any(
        part in frame[0] for part in ("-packages/", "/mxnet/", os.path.dirname(os.__file__)))]
    return [text("%s, line %d: %s" % (path, number, (source or name)[:160]))
            for path, number, name, source in (own + frames[-1:])[-FRAMES_SHOWN:]]
