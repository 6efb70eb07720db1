"""The wire protocol: one JSON request a line on stdin, one marked JSON reply a line on stdout."""
import json
import os
import sys
import traceback

MYPY = False
if MYPY:
    from typing import Any, Callable, Dict

# Login banners and sitecustomize modules print too; only marked lines are replies.
MARK = b"@buildcheck "
# The whole command line: the program itself is the first line of stdin.
STARTER = "import sys;exec(eval(getattr(sys.stdin,'buffer',sys.stdin).readline()))"


def native(value):
    # type: (Any) -> Any
    """Python 2's JSON gives unicode, where MXNet and the environment want str."""
    if isinstance(value, dict):
        return dict((native(key), native(item)) for key, item in value.items())
    if isinstance(value, list):
        return [native(item) for item in value]
    if sys.version_info[0] == 2 and isinstance(value, type(u"")):
        return value.encode("utf-8")
    return value


def text(value):
    # type: (Any) -> str
    return value.decode("utf-8", "replace") if isinstance(value, bytes) else value


def encode(message):
    # type: (Any) -> bytes
    return json.dumps(message).encode("ascii") + b"\n"


def serve(operations):
    # type: (Dict[str, Callable[..., Any]]) -> None
    """Answer requests until the input ends."""
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # whatever MXNet prints goes to the log
    requests = getattr(sys.stdin, "buffer", sys.stdin)  # type: Any
    for line in iter(requests.readline, b""):
        request = native(json.loads(line.decode("ascii")))
        try:
            reply = encode({"value": operations[request["op"]](**request["args"])})
        except (Exception, SystemExit) as error:
            summary = "".join(traceback.format_exception_only(type(error), error))
            reply = encode({"error": text(summary), "trace": text(traceback.format_exc())})
        replies.write(MARK + reply)
        replies.flush()
