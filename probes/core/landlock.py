"""Forbids this process and its children to write outside some folders, with Linux's Landlock."""
import os
import struct

from .hints import List
from .system_calls import O_PATH, PR_SET_NO_NEW_PRIVS, call

CREATE_RULESET, ADD_RULE, RESTRICT_SELF = 444, 445, 446  # the same on x86 and ARM
ASK_VERSION, PATH_BENEATH = 1, 1
WRITE_FILE, MAKE_AND_REMOVE, RENAME, TRUNCATE = 1 << 1, 0x1FF0, 1 << 13, 1 << 14
SINCE_VERSION = {WRITE_FILE: 1, MAKE_AND_REMOVE: 1, RENAME: 2, TRUNCATE: 3}
# Devices, a process's own settings, and the log that /dev/stdout leads to.
EXISTING_FILES = ("/dev", "/proc", "/proc/self/fd/2")


def version():
    # type: () -> int
    """0 where the kernel lacks Landlock, or a sandbox refuses it."""
    try:
        return call("syscall", CREATE_RULESET, None, None, ASK_VERSION)
    except OSError:
        return 0


def allow_only(folders):
    # type: (List[str]) -> None
    known = version()
    handled = sum(right for right, since in SINCE_VERSION.items() if since <= known)
    ruleset = call("syscall", CREATE_RULESET, struct.pack("=Q", handled), 8, 0)
    rules = [(path, handled & (WRITE_FILE | TRUNCATE)) for path in EXISTING_FILES]
    for path, rights in rules + [(folder, handled) for folder in folders]:
        if os.path.exists(path):
            opened = os.open(path, O_PATH)
            call("syscall", ADD_RULE, ruleset, PATH_BENEATH, struct.pack("=Qi", rights, opened), 0)
            os.close(opened)
    call("prctl", PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
    call("syscall", RESTRICT_SELF, ruleset, 0)
    os.close(ruleset)
