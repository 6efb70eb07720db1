"""The agent's temporary folder, and the files that are sent into it."""
import base64
import os
import tempfile

from .hints import List

NO_EXEC = 8  # ST_NOEXEC, which Python 2 does not name
FOLDERS = ("/tmp", "/var/tmp", "~", ".", "/dev/shm")


class NoScratch(Exception):
    pass


def forbids_libraries(folder):
    # type: (str) -> bool
    return bool(os.statvfs(folder).f_flag & NO_EXEC)


def make(for_libraries):
    # type: (bool) -> str
    """A hardened container may have a read-only root, or a /tmp that nothing can load from."""
    named = [os.getenv(name, "") for name in ("TMPDIR", "TEMP", "TMP")]
    folders = list(filter(os.path.isdir, map(os.path.expanduser, named + list(FOLDERS))))
    for folder in sorted(folders, key=lambda folder: for_libraries and forbids_libraries(folder)):
        try:
            return os.path.realpath(tempfile.mkdtemp(prefix="buildcheck-", dir=folder))
        except (IOError, OSError):
            continue
    raise NoScratch("it has no writable temporary folder; set TMPDIR there to one")


def inflates():
    # type: () -> bool
    try:
        __import__("zlib")
    except ImportError:
        return False
    return True


def put(folder, pieces, deflated):
    # type: (str, List[List[str]], bool) -> None
    """Append each piece to its file."""
    for name, encoded in pieces:
        path, data = os.path.join(folder, name), base64.b64decode(encoded)
        if not os.path.isdir(os.path.dirname(path)):
            os.makedirs(os.path.dirname(path))
        if ".so" in os.path.basename(name) and forbids_libraries(folder):
            raise NoScratch("its writable folders are mounted noexec")
        with open(path, "ab") as stream:
            stream.write(__import__("zlib").decompress(data) if deflated else data)
