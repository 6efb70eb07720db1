"""The seccomp rules that let a program signal or change only the processes that it has started."""
import errno
import os

from . import host, leftovers
from .hints import Any, List, Optional
from .seccomp import ANY, Rule

# The argument that names a process. Zero means the caller, or its group.
TARGETS = {"kill": 0, "tkill": 0, "tgkill": 0, "rt_sigqueueinfo": 0, "prlimit64": 0,
           "sched_setaffinity": 0, "setpriority": 1, "ptrace": 1}


def is_descendant(pid):
    # type: (int) -> bool
    while pid > 1:
        pid = int(host.fields("/proc/%d/status" % pid).get("PPid", 0))
        if pid == os.getpid():
            return True
    return False


def judge(request):
    # type: (Any) -> Optional[int]
    """Another's process seems not to exist, as in a namespace."""
    pid = request.integer(TARGETS[request.name])
    named = [pid]
    if pid < -1:
        named = [member for member, _, group in leftovers.processes() if group == -pid]
    return None if any(map(is_descendant, named)) else errno.ESRCH


def rules():
    # type: () -> List[Rule]
    return [Rule(name, judge, argument, ANY) for name, argument in TARGETS.items()]
