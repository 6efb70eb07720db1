"""Shows a process the real files through overlay mounts, which send its writes to a layer.

Root can lay an overlay over each mount. An ordinary user cannot lay one over a folder that has a
mount beneath it, such as /. Such a folder is rebuilt, and each of its subfolders gets an overlay.
"""
import os
import stat

from . import mounts, namespaces, trees
from .hints import List, Optional, Set, Tuple
from .own_files import SHARED_MEMORY
from .system_calls import O_PATH

SYSTEM = ("/proc", "/sys", "/dev")  # these are shown as they are
# The best first. `volatile` spares the disk a sync as each run ends, and needs Linux 5.10.
OPTIONS_AS_ROOT, OPTIONS_AS_USER = (",redirect_dir=on,volatile", ""), (",userxattr,volatile",)


def placeholder(real, path):
    # type: (str, str) -> None
    """Something to mount `real` on."""
    if os.path.isdir(real):
        trees.make_folder(path)
    else:
        open(path, "a").close()


def guard_system():
    # type: () -> None
    """No layer takes what is written to a disk's device, or to the kernel's settings."""
    devices = filter(os.path.exists, trees.children("/dev") or [])
    namespaces.hide(path for path in devices
                    if stat.S_ISBLK(os.lstat(path).st_mode) and os.access(path, os.W_OK))
    for folder in filter(os.path.isdir, ("/sys", "/proc/sys")):
        mounts.make_read_only(folder)


def written(layer):
    # type: (str) -> bool
    return any(trees.children(upper) for upper in trees.children(layer + "/upper") or [])


class Overlay(object):
    """Planned once, so that every layer has the same parts: one for each path in `covered`.

    Beneath the layers lies `folder`/common, with what had to be rebuilt for an ordinary user.
    """

    def __init__(self, folder, named, as_root):
        # type: (str, List[str], bool) -> None
        self.folder, self.as_root, self.copier = folder, as_root, trees.Copier()
        self.shared_memory = os.path.realpath(SHARED_MEMORY)
        apart = SYSTEM + (self.shared_memory,)
        points = [point for point in mounts.table()
                  if not any(trees.is_within(point, other) for other in apart)]
        self.covered = ["/"]
        self.rebuilt = set()  # type: Set[str]
        if as_root:
            self.covered = sorted(set(points + ["/"]))
        else:
            self.rebuilt = set(up for point in points + list(apart) for up in trees.ancestors(point)
                               if not any(trees.is_within(up, other) for other in apart))
            self.rebuild("/", points + named, apart)
        self.covered += trees.children(self.shared_memory) or []
        if not as_root:
            self.take_ownership(named)

    def common(self, path):
        # type: (str) -> str
        """Where a path lies in the common layer of the overlay that covers it."""
        top = max((top for top in self.covered if trees.is_within(path, top)), key=len)
        part = "%s/common/%d" % (self.folder, self.covered.index(top))
        return os.path.normpath(os.path.join(part, os.path.relpath(path, top)))

    def rebuild(self, folder, known, apart):
        # type: (str, List[str], Tuple[str, ...]) -> None
        """`known` paths tell some entries of a folder that may be entered, but not listed."""
        home = self.folder + "/common/0"
        trees.make_folder(home + folder)
        entries = set(trees.children(folder) or [])
        entries.update(up for path in known for up in trees.ancestors(path) + [path]
                       if up != "/" and os.path.dirname(up) == folder)
        for path in sorted(filter(os.path.lexists, entries)):
            changeable = os.path.islink(path) or os.access(path, os.W_OK)
            if path in self.rebuilt:
                self.rebuild(path, known, apart)
            elif not (changeable and self.copier.copy(path, home + path)):
                placeholder(path, home + path)
                if path not in apart:
                    self.covered.append(path)

    def take_ownership(self, named):
        # type: (List[str]) -> None
        """An overlay cannot write beneath a folder of another user or group, which a user
        namespace does not know. So the folders that a script is likely to use become ours."""
        ours = (os.geteuid(), os.getegid())
        folders = [up for path in named for up in trees.ancestors(path)]
        for path, status, _ in trees.walk(named, trees.MOST_COPIED_ENTRIES, [self.folder]):
            if (status.st_uid, status.st_gid) == ours or not os.access(path, os.W_OK):
                continue
            if stat.S_ISDIR(status.st_mode):
                folders.append(path)
            elif path not in self.covered and not os.path.lexists(self.common(path)):
                trees.make_folder(os.path.dirname(self.common(path)))
                self.copier.copy(path, self.common(path))
        for path in filter(os.path.isdir, folders):
            trees.make_folder(self.common(path))

    def lay_over(self, index, point, layer, base):
        # type: (int, str, str, Optional[str]) -> None
        """Paths in the options are relative to `self.folder`, so that none needs escaping."""
        path = self.covered[index]
        upper = trees.make_folder("%s/upper/%d" % (layer, index))
        work = trees.make_folder("%s/work/%d" % (layer, index))
        lower = ["%s/upper/%d" % (base, index)] if base else []
        lower = list(filter(os.path.isdir, lower + ["common/%d" % index]))
        real = os.open(path, O_PATH)
        try:
            status, source = os.fstat(real), "/proc/self/fd/%d" % real
            os.chmod(upper, stat.S_IMODE(status.st_mode) | stat.S_IRWXU)
            if self.as_root:
                os.chown(upper, status.st_uid, status.st_gid)
            if path in self.rebuilt:
                pass
            elif lower and trees.is_within(self.folder, path):
                # One lower layer may not lie within another, unless an overlay stands between.
                between = trees.make_folder("%s/between/%d" % (layer, index))
                mounts.mount("overlay", between, "overlay", 0, "lowerdir=empty:" + source)
                lower.append(between)
            else:
                lower.append(source)
            flags = os.statvfs(path).f_flag & mounts.LOCKED_FLAGS  # noexec must stay noexec
            self.mount_overlay(point, flags, "lowerdir=%s,upperdir=%s,workdir=%s" % (
                ":".join(lower), upper, work))
        finally:
            os.close(real)

    def mount_overlay(self, point, flags, layers):
        # type: (str, int, str) -> None
        choices = OPTIONS_AS_ROOT if self.as_root else OPTIONS_AS_USER
        for options in choices:
            try:
                return mounts.mount("overlay", point, "overlay", flags, layers + options)
            except OSError:
                if options == choices[-1]:
                    raise

    def show(self, index, point, layer, base):
        # type: (int, str, str, Optional[str]) -> None
        """Read-only where it is so already, or where an overlay will not go."""
        path = self.covered[index]
        if path in self.rebuilt:
            return self.lay_over(index, point, layer, base)
        if os.path.isdir(path) and not os.statvfs(path).f_flag & mounts.READ_ONLY:
            try:
                return self.lay_over(index, point, layer, base)
            except OSError:
                pass
        mounts.bind_read_only(path, point)

    def show_all(self, indexes, root, layer, base, working):
        # type: (List[int], str, str, Optional[str], str) -> None
        for index in indexes:
            try:
                self.show(index, root + self.covered[index], layer, base)
            except OSError:  # it has gone since, or this user may not look into it
                if trees.is_within(working, self.covered[index]):
                    raise

    def enter(self, layer, base, working, real):
        # type: (str, Optional[str], str, List[str]) -> None
        """For a process with its own mounts. The folders and sockets in `real` get no layer."""
        os.chdir(self.folder)
        layer, base = os.path.relpath(layer), base and os.path.relpath(base)
        root = trees.make_folder(layer + "/root")
        mounts.mount("tmpfs", trees.make_folder("empty"), "tmpfs")
        in_memory = [index for index, path in enumerate(self.covered)
                     if trees.is_within(path, self.shared_memory)]
        others = [index for index in range(len(self.covered)) if index not in in_memory]
        self.show_all(others, root, layer, base, working)
        for path in filter(os.path.isdir, SYSTEM):
            mounts.bind(path, root + path)
        if os.path.isdir(self.shared_memory):
            # Loaders pass their batches through it, so it stays in memory, at its real size.
            room = os.statvfs(self.shared_memory)
            size = "size=%d" % (room.f_blocks * room.f_frsize)
            mounts.mount("tmpfs", root + self.shared_memory, "tmpfs", 0, size)
            for index in in_memory:
                placeholder(self.covered[index], root + self.covered[index])
            self.show_all(in_memory, root, layer, base, working)
        for path in real:
            if os.path.exists(path) and os.path.exists(root + path):
                mounts.mount(path, root + path, flags=mounts.BIND)
        mounts.become_root(root)
        os.chdir(working)
