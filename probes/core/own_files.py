"""The seccomp rules that close Landlock's gaps.

Landlock does not guard a file's mode, owner or dates, nor `truncate` before Linux 6.2. It must
allow all of /dev/shm for a loader's sake. Up to Linux 5.18 it refuses every move between folders.
"""
import errno
import os
import re
import stat

from . import environment, host, landlock, own_processes, trees
from .seccomp import Returned, Rule, number_of
from .system_calls import call

MYPY = False
if MYPY:
    from typing import Any, Dict, List, Optional, Set, Tuple

    # Each path of a call: the argument with its folder or file descriptor, and that with its name.
    Paths = Dict[str, List[Tuple[Optional[int], Optional[int]]]]

SHARED_MEMORY = "/dev/shm"
MADE = "made"  # the file in the run's own folder that lists what it made in /dev/shm
WORKING_FOLDER = -100
FIRST, AT, DESCRIPTOR = [(None, 0)], [(0, 1)], [(0, None)]  # type: Any, Any, Any
OPENING = {"open": FIRST, "creat": FIRST, "openat": AT}  # type: Paths
OPEN_FLAGS = {"open": 1, "creat": None, "openat": 2}
MAKING = {"mkdir": FIRST, "mkdirat": AT, "rmdir": FIRST, "unlink": FIRST, "unlinkat": AT,
          "symlink": [(None, 1)], "symlinkat": [(1, 2)]}  # type: Paths
MOVING = {"rename": FIRST + [(None, 1)], "link": FIRST + [(None, 1)], "renameat": AT + [(2, 3)],
          "renameat2": AT + [(2, 3)], "linkat": AT + [(2, 3)]}  # type: Paths
ALTERING = dict(
    [(name, FIRST) for name in ("truncate", "chmod", "chown", "lchown", "utime", "utimes",
                                "setxattr", "lsetxattr", "removexattr", "lremovexattr")]
    + [(name, AT) for name in ("fchmodat", "fchmodat2", "fchownat", "futimesat", "utimensat")]
    + [(name, DESCRIPTOR) for name in ("fchmod", "fchown", "fsetxattr", "fremovexattr")]
)  # type: Paths


def located(request, name, folder=WORKING_FOLDER):
    # type: (Any, bytes, int) -> str
    """The whole path that a name means to the calling process. Its last part may be a link."""
    process = "/proc/%d/" % request.pid
    start = process + ("cwd" if folder == WORKING_FOLDER else "fd/%d" % folder)
    path = environment.as_native(name.partition(b"\0")[0])
    path = os.path.join(start, re.sub("^/proc/(thread-)?self/", process, path)).rstrip("/")
    return os.path.join(os.path.realpath(os.path.dirname(path)), os.path.basename(path))


def paths_of(request, table):
    # type: (Any, Paths) -> List[str]
    found = []
    for folder, name in table[request.name]:
        pointer = 0 if name is None else request.arguments[name]
        found.append(located(request, request.read(pointer, 4096) if pointer else b"",
                             WORKING_FOLDER if folder is None else request.integer(folder)))
    return found


def made_in_shared_memory(folder):
    # type: (str) -> List[str]
    return host.contents(os.path.join(folder, MADE)).splitlines()


class OwnFiles(object):
    def __init__(self, folder, writable):
        # type: (str, List[str]) -> None
        self.folder, self.writable = folder, writable
        self.shared_memory = os.path.realpath(SHARED_MEMORY)
        self.made = set()  # type: Set[str]
        self.moves_itself = landlock.version() == 1

    def rules(self):
        # type: () -> List[Rule]
        writing = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
        rules = [Rule(name, self.open, OPEN_FLAGS[name], writing) for name in OPENING]
        for table, judge in ((MAKING, self.make), (MOVING, self.move), (ALTERING, self.alter)):
            rules += [Rule(name, judge, None, 0) for name in table]
        return rules

    def is_shared_by_another(self, path):
        # type: (str) -> bool
        """An entry of /dev/shm is the program's own if it was not there when first asked for."""
        if not path.startswith(self.shared_memory + "/"):
            return False
        top = "/".join(path.split("/")[:self.shared_memory.count("/") + 2])
        if top not in self.made and not os.path.lexists(top):
            self.made.add(top)
            with open(os.path.join(self.folder, MADE), "a") as stream:
                stream.write(top + "\n")
        return top not in self.made

    def is_own(self, path):
        # type: (str) -> bool
        if path.startswith(self.shared_memory + "/"):
            return not self.is_shared_by_another(path)
        return any(trees.is_within(path, folder) for folder in self.writable)

    def open(self, request):
        # type: (Any) -> Optional[int]
        path = os.path.realpath(paths_of(request, OPENING)[0])
        disk = os.path.exists(path) and stat.S_ISBLK(os.stat(path).st_mode)
        process = re.match(r"/proc/(\d+)/", path)
        if process:
            return None if own_processes.is_descendant(int(process.group(1))) else errno.EACCES
        if disk or trees.is_within(path, "/proc") or self.is_shared_by_another(path):
            return errno.EACCES
        return None

    def make(self, request):
        # type: (Any) -> Optional[int]
        path = paths_of(request, MAKING)[0]
        if not self.is_shared_by_another(path):
            return None
        return errno.EEXIST if "mkdir" in request.name and os.path.exists(path) else errno.EACCES

    def move(self, request):
        # type: (Any) -> Any
        old, new = paths_of(request, MOVING)
        if self.is_shared_by_another(old) or self.is_shared_by_another(new):
            return errno.EACCES
        if not (self.moves_itself and self.is_own(old) and self.is_own(new)):
            return None
        name = "linkat" if "link" in request.name else "renameat2"
        flags = request.integer(4) if request.name == "renameat2" else 0
        try:
            call("syscall", number_of(name), WORKING_FOLDER, old, WORKING_FOLDER, new, flags)
        except OSError as error:
            return error.errno
        return Returned(0)

    def alter(self, request):
        # type: (Any) -> Optional[int]
        path = os.path.realpath(paths_of(request, ALTERING)[0])
        return errno.EACCES if os.path.exists(path) and not self.is_own(path) else None
