"""Walks, copies and removes folder trees, within limits: a user's folder may hold a data set."""
import collections
import os
import shutil
import stat

from .hints import Dict, Iterable, Iterator, List, Optional, Tuple

CROWDED = 1000  # a folder with more entries than this holds data, and is not entered
MOST_COPIED_ENTRIES, MOST_COPIED_BYTES, MOST_WATCHED_ENTRIES = 5000, 256 << 20, 100000


def is_within(path, folder):
    # type: (str, str) -> bool
    return (path + "/").startswith(folder.rstrip("/") + "/")


def ancestors(path):
    # type: (str) -> List[str]
    """From the root down, without the path itself."""
    parts = path.rstrip("/").split("/")
    return ["/".join(parts[:depth]) or "/" for depth in range(1, len(parts))]


def make_folder(path):
    # type: (str) -> str
    if not os.path.isdir(path):
        os.makedirs(path)
    return path


def children(folder):
    # type: (str) -> Optional[List[str]]
    try:
        return [os.path.join(folder, name) for name in sorted(os.listdir(folder))]
    except OSError:
        return None


def walk(roots, most, skipped=()):
    # type: (Iterable[str], int, Iterable[str]) -> Iterator[Tuple[str, os.stat_result, bool]]
    """Each entry, nearest first, with its status and whether its own entries will follow."""
    waiting, seen = collections.deque(roots), set(skipped)
    while waiting:
        path = waiting.popleft()
        if path in seen:
            continue
        seen.add(path)
        try:
            status = os.lstat(path)
        except OSError:
            continue
        inside = children(path) if stat.S_ISDIR(status.st_mode) and most > 0 else None
        if inside is None or len(inside) > CROWDED:
            yield path, status, False
        else:
            most -= len(inside)
            waiting.extend(inside)
            yield path, status, True


class Copier(object):
    """Copies files and links until the room is used up."""

    def __init__(self, part=1.0):
        # type: (float) -> None
        self.room = int(part * MOST_COPIED_BYTES)

    def copy(self, path, destination):
        # type: (str, str) -> bool
        if os.path.islink(path):
            os.symlink(os.readlink(path), destination)
            return True
        if not os.path.isfile(path) or not os.access(path, os.R_OK):
            return False
        size = os.path.getsize(path)
        if size > self.room // 2:  # one large file must leave room for the small ones
            return False
        self.room -= size
        shutil.copy2(path, destination)
        os.chmod(destination, os.stat(destination).st_mode | stat.S_IWUSR)
        return True


def mirror(folder, destination, skipped, part=1.0):
    # type: (str, str, List[str], float) -> None
    """Copy a folder, with links in place of whatever is beyond this `part` of the limits."""
    copier = Copier(part)
    for path, _, entered in walk([folder], int(part * MOST_COPIED_ENTRIES), skipped):
        copy = os.path.normpath(os.path.join(destination, os.path.relpath(path, folder)))
        if entered:
            make_folder(copy)
        elif path == folder:
            link_children(folder, make_folder(copy))
        elif os.path.islink(path) and is_within(os.path.realpath(path), folder):
            # Spelt in full, it would lead out of the copy and back to the real files.
            os.symlink(os.path.relpath(os.path.realpath(path), os.path.dirname(path)), copy)
        elif not copier.copy(path, copy):
            os.symlink(path, copy)


def link_children(folder, destination):
    # type: (str, str) -> None
    for path in children(folder) or []:
        link = os.path.join(destination, os.path.basename(path))
        if not os.path.lexists(link):
            os.symlink(path, link)


def listing(folder):
    # type: (str) -> Dict[str, Tuple[int, float]]
    """The size and date of each file in a folder, to tell later whether any has changed."""
    return dict((path, (status.st_size, status.st_mtime))
                for path, status, _ in walk([folder], MOST_WATCHED_ENTRIES))


def remove(folder):
    # type: (str) -> None
    """Also where a script, or an overlay, has made a folder that its owner cannot enter."""
    for parent, names, _ in os.walk(folder):
        for path in [os.path.join(parent, name) for name in names]:
            if not os.path.islink(path) and not os.access(path, os.R_OK | os.W_OK | os.X_OK):
                os.chmod(path, stat.S_IRWXU)
    shutil.rmtree(folder, ignore_errors=True)
