"""Keeps the writes of a script's runs off the real disk. Each run gets a layer of its own.

    overlay    every write goes to the layer
    landlock   the layer holds a copy of the working folder; writes elsewhere are refused
    container  the same copy, where the working folder is mounted read-only
    copy       the same copy; writes elsewhere are real, and are looked for afterwards
    off        only the temporary folder is the run's own
"""
import io
import os
import re
import tempfile

from . import landlock, leftovers, mounts, overlay, protocol, trees

MYPY = False
if MYPY:
    from typing import Any, Dict, List, Optional

LOCAL_DISKS = ("ext4", "xfs", "btrfs", "f2fs")
SPELT_PATH = re.compile(r"(?<![\w./~-])(?:~|\.\.)?/[\w.@+/-]+")
MOST_NAMED, MOST_SOURCE, MOST_LISTED = 200, 1 << 20, 1000
LONGEST_FOLDER = 50  # a socket's path holds 107 bytes; a layer and multiprocessing add up to 50


def on_a_disk(scratch):
    # type: (str) -> str
    """A folder for layers. In memory they would crowd the script, and NFS cannot hold them."""
    table = mounts.table()
    for folder in (scratch, os.path.realpath("/var/tmp")):
        point = max([point for point in table if trees.is_within(folder, point)] + ["/"], key=len)
        if table.get(point) in LOCAL_DISKS and os.access(folder, os.W_OK):
            return tempfile.mkdtemp(prefix="buildcheck-", dir=folder)
    return tempfile.mkdtemp(prefix="buildcheck-", dir=scratch)


def short_name(folder):
    # type: (str) -> str
    """The folder, or a link to it if its path would leave no room for a socket's beneath it."""
    if len(folder) <= LONGEST_FOLDER:
        return folder
    link = "/tmp/" + os.path.basename(folder)
    try:
        os.symlink(folder, link)
    except OSError:
        return folder
    return link


def named_paths(working, script, arguments):
    # type: (str, Optional[str], List[str]) -> List[str]
    """Where a script is likely to write: what it names itself, then the usual places."""
    found, spelt = [working], []
    if script:  # a module or a command has none
        found.append(os.path.dirname(script))
        with io.open(script, encoding="ascii", errors="replace") as stream:
            spelt = [str(path) for path in SPELT_PATH.findall(stream.read(MOST_SOURCE))]
    given = [word.partition("=")[2] or word for word in arguments]
    usual = ["~", tempfile.gettempdir(), "/tmp", "/var/tmp"]
    links = list(filter(os.path.islink, trees.children(working) or []))  # as to a larger disk
    for name in (given + spelt)[:MOST_NAMED] + links[:MOST_NAMED] + usual:
        path = os.path.realpath(os.path.join(working, os.path.expanduser(name)))
        if not os.path.exists(path):  # asking also wakes an automounter
            path = os.path.dirname(path)
        system = path == "/" or any(trees.is_within(path, other) for other in overlay.SYSTEM)
        if os.path.exists(path) and path not in found and not system:
            found.append(path)
    return found


class Protection(object):
    """For entries of `probes/scripts/workload.py`. It takes the first method that works."""

    def __init__(self, scratch, entry):
        # type: (str, Dict[str, Any]) -> None
        self.entry, self.folder = entry, on_a_disk(scratch)
        self.ours = [scratch, self.folder]
        self.short_name = ""
        self.base = None  # type: Optional[str]
        self.overlay = None  # type: Optional[overlay.Overlay]
        self.copied = []  # type: List[str]
        self.listings = {}  # type: Dict[str, trees.Listing]
        self.shared_before = {}  # type: Dict[str, List[str]]
        self.named = []  # type: List[str]
        self.method, self.working, self.count = "off", "", 0

    def choose(self, methods):
        # type: (List[str]) -> str
        if methods == ["off"]:
            return self.method
        named = self.entry.get("cwd", "")
        self.working = os.path.realpath(named) if os.path.isdir(named) else os.getcwd()
        script = self.script_of(self.entry)
        self.named = named_paths(self.working, script, self.entry["arguments"])
        self.method = next(method for method in methods if self.works(method))
        if self.method != "overlay":
            self.copied = self.folders_to_copy(os.path.dirname(script) if script else self.working)
        if self.method == "copy":
            self.listings["real"] = trees.Listing(self.named, self.ours)
        return self.method

    def script_of(self, entry):
        # type: (Dict[str, Any]) -> Optional[str]
        if "script" not in entry:
            return None
        return os.path.realpath(os.path.join(self.working, entry["script"]))

    def folders_to_copy(self, beside_script):
        # type: (str) -> List[str]
        folders = []  # type: List[str]
        for folder in sorted([self.working, beside_script], key=len):
            ours = any(trees.is_within(folder, other) for other in self.ours + folders)
            throwaway = self.method == "container" and os.access(folder, os.W_OK)
            if folder != "/" and not ours and not throwaway:
                folders.append(folder)
        return folders

    def works(self, method):
        # type: (str) -> bool
        if method == "landlock":
            return landlock.version() > 0
        if method == "overlay":
            return (os.geteuid() == 0 and self.overlay_works(True)) or self.overlay_works(False)
        return True

    def overlay_works(self, as_root):
        # type: (bool) -> bool
        """Tried in a child, since nothing short of that tells what a sandbox allows."""
        self.overlay = overlay.Overlay(self.folder, self.named, as_root)
        needed = [path for path in (self.working, tempfile.gettempdir())
                  if os.access(path, os.W_OK)]
        layer = self.new_folder()
        child = os.fork()
        if child == 0:
            status = 1
            try:
                self.overlay.enter(layer, None, self.working, layer + "/own")
                if all(os.access(path, os.W_OK) for path in needed):
                    status = 0
            finally:
                os._exit(status)
        worked = os.waitpid(child, 0)[1] == 0
        trees.remove(layer)
        if not worked:
            trees.remove(self.folder + "/common")
            self.overlay = None
        return worked

    def new_folder(self):
        # type: () -> str
        self.count += 1
        layer = "%s/layer-%d" % (self.folder, self.count)
        trees.make_folder(layer + "/own/tmp")
        return layer

    def new_layer(self, entry):
        # type: (Dict[str, Any]) -> Dict[str, Any]
        """With what the run must be told: its variables, its entry and a folder for our files."""
        layer = self.new_folder()
        root, variables = layer + "/root", {}
        for folder in self.copied:
            source = self.base + "/root" + folder if self.base else folder
            trees.mirror(source, root + folder, [] if self.base else self.ours)
        for folder in self.copied:
            for above in trees.ancestors(folder):  # so that ../data is still found
                trees.link_children(above, root + above)
        if self.copied:
            self.listings[layer] = trees.Listing([root])

        def moved(word):
            # type: (str) -> str
            option, equals, path = word.rpartition("=")
            inside = any(trees.is_within(path, folder) for folder in self.copied)
            return option + equals + root + path if inside else word

        if self.copied:
            script = self.script_of(entry)
            if script and (moved(self.working) == self.working or os.path.isabs(entry["script"])):
                entry = dict(entry, script=moved(script))
            entry = dict(entry, cwd=moved(entry["cwd"] if "environ" in entry else self.working),
                         arguments=[moved(word) for word in entry["arguments"]])
            variables["PWD"] = entry["cwd"]
        if not self.overlay:  # under one, the usual folder is private, and still shows its files
            self.short_name = self.short_name or short_name(self.folder)
            variables["TMPDIR"] = "%s/%s/own/tmp" % (self.short_name, os.path.basename(layer))
            self.shared_before[layer] = trees.children(overlay.SHARED_MEMORY) or []
        return {"name": layer, "own": layer + "/own", "entry": entry, "variables": variables}

    def enter(self, layer):
        # type: (str) -> None
        """In the run's own process, just before its Python starts."""
        if self.overlay:
            self.overlay.enter(layer, self.base, self.working, layer + "/own")
        elif self.method == "landlock":
            landlock.allow_only([layer, overlay.SHARED_MEMORY])

    def real_paths(self, reply):
        # type: (Any) -> Any
        """A reply as it would read if the script had run where it lies."""
        if not self.copied:
            return reply
        copy = re.compile(re.escape(protocol.text(self.folder)) + r"/layer-\d+/root")
        return protocol.each_string(reply, lambda string: copy.sub("", string))

    def keep(self, layer):
        # type: (str) -> bool
        """Make this layer the base of the later ones, if its run has written anything."""
        if self.overlay:
            written = overlay.written(layer)
        else:
            written = bool(self.copied and self.listings[layer].changes())
        if written:
            self.base = layer
        return written

    def drop_base(self):
        # type: () -> None
        base, self.base = self.base, None
        if base:
            trees.remove(base)

    def shared_memory_of(self, layer, pid):
        # type: (str, int) -> List[str]
        """What a run has made in the real /dev/shm. Only what it still holds is surely its own."""
        if self.overlay:
            return []
        new = set(trees.children(overlay.SHARED_MEMORY) or []) - set(self.shared_before[layer])
        return leftovers.held_by(pid, new) if new else []

    def discard(self, layer, shared_memory):
        # type: (str, List[str]) -> None
        self.listings.pop(layer, None)
        self.shared_before.pop(layer, None)
        for path in filter(os.path.lexists, shared_memory):
            os.remove(path)
        if layer != self.base:
            trees.remove(layer)

    def close(self):
        # type: () -> None
        if os.path.islink(self.short_name):
            os.remove(self.short_name)
        trees.remove(self.folder)

    def changed_files(self):
        # type: () -> List[str]
        """Among the named paths. Whoever changed them: nothing tells a run from another process."""
        changed = [path for path in self.listings["real"].changes() if path != self.short_name]
        # The script's own places come first; other processes write to the usual ones.
        changed.sort(key=lambda path: [trees.is_within(path, top) for top in self.named],
                     reverse=True)
        return [protocol.text(path) for path in changed[:MOST_LISTED]]
