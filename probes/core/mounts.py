"""Reads the mount table, and changes it in a namespace that only this process has."""
import ctypes
import os
import re

from . import host
from .hints import Dict, Optional
from .system_calls import call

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


def make_read_only(folder):
    # type: (str) -> None
    """With every mount beneath it."""
    bind(folder, folder)
    for point in [folder] + [point for point in table() if point.startswith(folder + "/")]:
        try:
            flags = os.statvfs(point).f_flag & LOCKED_FLAGS
            mount(None, point, flags=BIND | REMOUNT | READ_ONLY | flags)
        except OSError:
            pass  # another mount hides it, or this user may not look into it


def become_root(folder):
    # type: (str) -> None
    os.chdir(folder)
    mount(".", "/", flags=MOVE)
    os.chroot(".")
