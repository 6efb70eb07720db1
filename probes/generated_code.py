"""Spares each timing worker the compiling of MXNet's operator functions, a third of its import.

MXNet generates their source and passes it to exec. The same source gives the same code, so the
first worker of a run compiles it for the later ones.
"""
import contextlib
import hashlib
import marshal
import os
import sys

MYPY = False
if MYPY:
    from typing import Any, Dict, Iterator, Optional


@contextlib.contextmanager
def shared_through(folder):
    # type: (Optional[str]) -> Iterator[None]
    if folder is None or sys.version_info[0] == 2:  # there, exec is a statement
        yield
        return
    import builtins
    path = os.path.join(folder, "code-" + hashlib.sha256(sys.version.encode()).hexdigest())
    try:
        with open(path, "rb") as stream:
            compiled = marshal.loads(stream.read())  # type: Dict[bytes, Any]
    except OSError:
        compiled = {}
    known, real_exec = len(compiled), vars(builtins)["exec"]

    def reusing_exec(code, scope=None, local=None, **options):
        # type: (Any, Any, Any, **Any) -> None
        caller = sys._getframe(1)
        if scope is None:
            scope, local = caller.f_globals, caller.f_locals if local is None else local
        module = caller.f_globals.get("__name__", "")
        if isinstance(code, str) and module.startswith("mxnet.") and module.endswith("register"):
            key = hashlib.sha256(code.encode("utf-8")).digest()
            if key not in compiled:
                compiled[key] = compile(code, "<string>", "exec")
            code = compiled[key]
        real_exec(code, scope, local, **options)

    vars(builtins)["exec"] = reusing_exec
    try:
        yield
    finally:
        vars(builtins)["exec"] = real_exec
    if len(compiled) > known:
        unfinished = "%s.%d" % (path, os.getpid())
        with contextlib.suppress(OSError):  # without room, later workers only start slower
            with open(unfinished, "wb") as output:
                marshal.dump(compiled, output)
            os.rename(unfinished, path)
