"""Reads the mount table, and changes it in a namespace that only this process has."""
import ctypes
import os
import re

from . import host
from .system_calls import call

MYPY = False
if MYPY:
    from typing import Dict, Optional

CLONE_NEWNS, CLONE_NEWUSER = 0x20000, 0x10000000
READ_ONLY, REMOUNT, BIND, MOVE, RECURSIVE, PRIVATE = 1, 32, 4096, 8192, 16384, 1 << 18
LOCKED_FLAGS = 2 | 4 | 8  # nosuid, nodev and noexec, which statvfs and mount number alike


def table():
    # type: () -> Dict[str, str]
    """The type of the file system at each mount point."""
    found = {}
    for line in host.contents("/proc/self/mounts").splitlines():
        _, point, kind = line.split(" ")[:3]
        found[re.sub(r"\\([0-7]{3})", lambda code: chr(int(code.group(1), 8)), point)] = kind
    return found


def mount(source, point, kind=None, flags=0, options=None):
    # type: (Optional[str], str, Optional[str], int, Optional[str]) -> None
    call("mount", source, point, kind, ctypes.c_ulong(flags), options)


def enter_namespace(as_root):
    # type: (bool) -> None
    """Without root's powers, a user namespace lends them until the next exec."""
    maps = [("setgroups", "deny"), ("uid_map", "{0} {0} 1".format(os.geteuid())),
            ("gid_map", "{0} {0} 1".format(os.getegid()))]
    if as_root:
        call("unshare", CLONE_NEWNS)
    else:
        call("unshare", CLONE_NEWNS | CLONE_NEWUSER)
        for name, line in maps:
            with open("/proc/self/" + name, "w") as stream:
                stream.write(line)
    mount(None, "/", flags=RECURSIVE | PRIVATE)  # or our mounts would show outside


def bind(source, point):
    # type: (str, str) -> None
    mount(source, point, flags=BIND | RECURSIVE)


def bind_read_only(source, point):
    # type: (str, str) -> None
    flags = os.statvfs(source).f_flag & LOCKED_FLAGS
    mount(source, point, flags=BIND)
    try:
        mount(None, point, flags=BIND | REMOUNT | READ_ONLY | flags)
    except OSError:
        call("umount", point)  # it must never stay writable
        raise


def become_root(folder):
    # type: (str) -> None
    os.chdir(folder)
    mount(".", "/", flags=MOVE)
    os.chroot(".")
