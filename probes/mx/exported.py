"""Checks the files of an exported model. It needs no MXNet, so either machine can do it."""
import io
import json
import os
import re

from ..core import limits
from ..core.hints import Any, Dict, Iterable, List, Optional

MAX_BYTES, MAX_VALUES = 32 << 20, 2000000
PARAMETER = re.compile(r"(weight|bias|gamma|beta|mean|var|label|parameters|min|max)$")


class BadModel(Exception):
    """The model or its options are at fault, not the build."""

    __module__ = "builtins"  # so that a traceback names it without the probes' package


def graph_in(path):
    # type: (str) -> Dict[str, Any]
    with io.open(path, "rb") as file:
        try:
            graph = limits.json_within(lambda data: json.loads(data.decode("utf-8-sig", "replace")),
                                       file.read(MAX_BYTES + 1), MAX_BYTES, MAX_VALUES)
            texts = [node[key] for node in graph["nodes"] for key in ("op", "name")]
            if graph["heads"] and all(hasattr(text, "strip") for text in texts):
                return graph
        except limits.PastLimit as problem:
            raise BadModel("%s %s for a model; load it in a script, and give that with --workload"
                           % (path, problem))
        except (ValueError, KeyError, TypeError):
            pass
    raise BadModel("%s is no MXNet graph; give the -symbol.json that export() or "
                   "save_checkpoint() wrote" % path)


def variables(graph):
    # type: (Dict[str, Any]) -> List[str]
    return [node["name"] for node in graph["nodes"] if node["op"] == "null"]


def check_inputs(graph, shaped):
    # type: (Dict[str, Any], Iterable[str]) -> None
    known = variables(graph)
    likely = ", ".join([name for name in known if not PARAMETER.search(name)][:5] or known[:1])
    for name in shaped:
        if name not in known:
            raise BadModel("the model has no input named %s; give --shape for %s" % (name, likely))
    if not shaped:
        raise BadModel("the model's input has no shape; give one for %s, as in "
                       "--shape %s=1,3,224,224" % (likely, likely.split(",")[0]))


def parameters_of(path):
    # type: (str) -> Optional[str]
    """Find the .params file of the latest epoch."""
    folder, name = os.path.split(os.path.abspath(path))
    pattern = re.escape(re.sub(r"(-symbol)?\.json$", "", name)) + r"(?:-(\d+))?\.params$"
    found = [re.match(pattern, other) for other in os.listdir(folder)]
    epochs = [(int(match.group(1) or -1), match.group(0)) for match in found if match]
    return os.path.join(folder, max(epochs)[1]) if epochs else None
