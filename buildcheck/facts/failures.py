"""From what a worker said, or how it ended, to a `Failure`."""

import re
from collections.abc import Mapping
from typing import Any

from buildcheck.model.facts import Failure

# Linux's numbers, whichever system buildcheck itself runs on.
SIGNALS = dict(
    enumerate("HUP INT QUIT ILL TRAP ABRT BUS FPE KILL USR1 SEGV USR2 PIPE ALRM TERM".split(), 1)
) | {24: "XCPU", 25: "XFSZ", 31: "SYS"}
UNUSABLE_ERROR = 1e20  # what the worker reports for NaN or a wrong shape


def _telling_line(text: str) -> str:
    """The line with the error. MXNet follows it with a native stack trace, NumPy with advice."""
    noise = ("[bt]", "Stack trace", "File ", "Traceback", "terminate called", "^")
    lines = [line.strip() for line in text.splitlines()]
    telling = [line for line in lines if line and not line.startswith(noise)]
    errors = [line for line in telling if re.match(r"[\w.]*(Error|Exception): (?!Traceback)", line)]
    errors = errors or [line for line in telling[:1] if re.match(r"\w*Warning: ", line)]
    return (errors or telling)[-1][:400] if telling else ""


def _signal(status: int, by_shell: bool = True) -> str | None:
    """Name the signal behind an exit status. A shell reports one as 128 plus its number."""
    name = SIGNALS.get(-status) or (by_shell and SIGNALS.get(status - 128))
    return f"SIG{name}" if name else None


def ending(status: int, by_shell: bool = True) -> str:
    signal = _signal(status, by_shell)
    return f"killed by {signal}" if signal else f"exited with status {status}"


def failure_of(reply: Mapping[str, Any]) -> Failure:
    if "error" in reply:
        return Failure("error", _telling_line(reply["error"]), tuple(reply.get("frames", ())))
    if "timeout" in reply:
        return Failure("hang", f"no answer in {reply['timeout']:g} s", quoted=())
    if reply.get("out_of_memory"):
        why = "killed by SIGKILL: the kernel ended it for lack of memory"
        return Failure("crash", why, signal="SIGKILL", quoted=())
    log = re.sub(r"(?m)^(Core: \w+|\w+_verbose,.*)$", "", reply["log"])  # what we asked to be told
    said = (line,) if (line := _telling_line(log)) else ()
    message = ": ".join([ending(reply["exit"]), *said])
    return Failure("crash", message, signal=_signal(reply["exit"]), quoted=said)


def miscomputed(answer: Mapping[str, Any]) -> Failure | None:
    """A failure if the kernel's result was wrong, going by the worker's reply to `prepare`."""
    if "error" in answer and (error := answer["error"]) > answer["tolerance"]:
        size = "unusable" if error > UNUSABLE_ERROR else f"off by {error:.1%}"
        return Failure("wrong-result", f"its result is {size} against NumPy's", quoted=())
    return None


def wrong_load(wanted: str | None, loaded: str) -> Failure | None:
    if wanted and loaded != wanted:
        return Failure("wrong-load", f"the process loaded {loaded} in place of {wanted}", quoted=())
    return None
