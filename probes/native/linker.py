"""Follows a library's dependencies as glibc's loader would in this process, loading nothing.

The loader stops at the first fault. This goes on, and so lists them all.
"""
import contextlib
import os
import re

from ..core.hints import Any, Dict, Iterator, List, Optional, Set, Tuple
from ..core.protocol import text
from . import elf, search_paths


class Object(object):
    """What the loader keeps of one file. `asker` is the object that first needed it."""

    def __init__(self, path, asker):
        # type: (str, Optional[Object]) -> None
        self.path = path
        origin = os.path.dirname(os.path.abspath(path))
        with contextlib.closing(elf.Elf(path)) as parsed:
            self.kind = parsed.architecture, parsed.wide
            self.names = parsed.strings(elf.DT_SONAME)
            self.needed = parsed.strings(elf.DT_NEEDED)
            self.wanted = sorted(set(parsed.wanted_versions().values()))
            self.versions = set(parsed.defined_versions().values())
            self.runpath = search_paths.expand(parsed.strings(elf.DT_RUNPATH), origin)
            own = search_paths.expand(parsed.strings(elf.DT_RPATH), origin)
        # RPATH is handed down to dependencies, and RUNPATH is not. RUNPATH cancels RPATH.
        self.rpath = ([] if self.runpath else own) + (asker.rpath if asker else [])  # type: Any


class Linker(object):
    def __init__(self, library):
        # type: (str) -> None
        self.spare = search_paths.spare(library)
        self.cache = search_paths.cached()
        self.program = Object(os.path.realpath("/proc/self/exe"), None)
        listed = os.getenv("LD_LIBRARY_PATH", "").replace(";", ":")
        self.variable = search_paths.expand([listed], os.path.dirname(self.program.path))
        self.objects = [self.program]
        self.by_name = {}  # type: Dict[str, Optional[Object]]
        self.missing = []  # type: List[Dict[str, Any]]
        self.foreign = []  # type: List[Dict[str, Any]]
        self.damaged = []  # type: List[str]

    def open(self, path, asker):
        # type: (str, Object) -> Optional[Object]
        """Open a library, or record why it is of no use."""
        try:
            found = Object(path, asker)
            if found.kind == self.program.kind:
                return found
            built_for = found.kind[0]  # type: Optional[str]
        except elf.Unreadable:
            built_for = elf.other_system(path)
        if built_for:
            self.foreign.append(
                {"path": text(path), "architecture": built_for, "wanted": self.program.kind[0]})
        else:
            self.damaged.append(text(path))
        return None

    def candidates(self, name, asker):
        # type: (str, Object) -> List[str]
        if "/" in name:
            return search_paths.expand([name], os.path.dirname(asker.path))
        folders = ([] if asker.runpath else asker.rpath) + self.variable + asker.runpath
        return ([os.path.join(folder, name) for folder in folders] + self.cache.get(name, [])
                + [os.path.join(folder, name) for folder in search_paths.defaults()])

    def unused_copies(self, name, asker):
        # type: (str, Object) -> Iterator[Object]
        for folder in self.spare if "/" not in name else []:
            try:
                found = Object(os.path.join(folder, name), asker)
            except elf.Unreadable:
                continue
            if found.kind == self.program.kind:
                yield found

    def find(self, name, asker):
        # type: (str, Object) -> Optional[Object]
        passed_over, damaged = len(self.foreign), len(self.damaged)
        for path in filter(os.path.isfile, self.candidates(name, asker)):
            found = self.open(path, asker)
            if found or len(self.damaged) > damaged:  # the loader skips only other architectures
                del self.foreign[passed_over:]
                return found
        # An unused copy is followed too, so that the fix leaves nothing else to be found out.
        found = next(self.unused_copies(name, asker), None)
        self.missing.append({"name": text(name), "needed_by": text(asker.path),
                             "unused_in": text(os.path.dirname(found.path)) if found else None})
        return found

    def add(self, found):
        # type: (Object) -> None
        self.objects.append(found)
        for name in found.names:
            self.by_name.setdefault(name, found)

    def follow(self, start):
        # type: (int) -> None
        """Load the dependencies breadth first, from that place in the growing list of objects."""
        while start < len(self.objects):
            asker = self.objects[start]
            for name in asker.needed:
                if name not in self.by_name:
                    found = self.by_name[name] = self.find(name, asker)
                    if found:
                        self.add(found)
            start += 1

    def start_program(self):
        # type: () -> None
        """Load Python's own libraries. It runs, so forget whatever seems wrong with them."""
        preloads = [name for name in re.split("[ :]", os.getenv("LD_PRELOAD", "")) if name]
        self.program.needed = preloads + self.program.needed
        self.follow(0)
        self.missing, self.foreign, self.damaged = [], [], []

    def check_versions(self, objects):
        # type: (List[Object]) -> None
        lacking = {}  # type: Dict[str, Tuple[Object, Object, Set[str]]]
        for asker in objects:
            for name, version in asker.wanted:
                found = self.by_name.get(name)
                # A library with no versions at all only draws a warning.
                if found and found.versions and version not in found.versions:
                    lacking.setdefault(name, (asker, found, set()))[2].add(version)
        for name, (asker, found, versions) in sorted(lacking.items()):
            newer = [c.path for c in self.unused_copies(name, asker) if versions <= c.versions]
            self.missing.append({
                "name": text(name), "needed_by": text(asker.path), "outdated": text(found.path),
                "versions": [text(version) for version in sorted(versions)],
                "unused_in": text(os.path.dirname(newer[0])) if newer else None})

    def undefined(self, objects):
        # type: (List[Object]) -> List[Dict[str, Any]]
        wanted = {}  # type: Dict[bytes, Dict[Optional[str], str]]
        for asker in objects:
            for name, defined, version in symbols(asker):
                if not defined:
                    wanted.setdefault(name, {}).setdefault(version, asker.path)
        for offerer in self.objects:
            for name, defined, version in symbols(offerer):
                if defined and name in wanted:
                    wanted[name] = dict(item for item in wanted[name].items()
                                        if version and item[0] not in (None, version))
        return [{"name": text(name), "needed_by": text(sorted(askers.values())[0])}
                for name, askers in sorted(wanted.items()) if askers]


def symbols(loaded):
    # type: (Object) -> Iterator[Tuple[bytes, bool, Optional[str]]]
    with contextlib.closing(elf.Elf(loaded.path)) as parsed:
        for symbol in parsed.symbols():
            yield symbol


def resolve(library, with_symbols):
    # type: (str, bool) -> Dict[str, Any]
    linker = Linker(library)
    linker.start_program()
    first = len(linker.objects)
    found = linker.open(library, linker.program)
    if found:
        linker.add(found)
        linker.follow(first)
    linker.check_versions(linker.objects[first:])
    undefined = []  # type: List[Dict[str, Any]]
    # While a library is absent, so are all its symbols.
    if with_symbols and not (linker.missing or linker.foreign or linker.damaged):
        try:
            undefined = linker.undefined(linker.objects[first:])
        except elf.Unreadable:
            pass
    return {
        "linking": {"missing": linker.missing, "undefined": undefined, "foreign": linker.foreign,
                    "damaged": linker.damaged, "complete": True},
        "files": dict((text(name), text(os.path.realpath(found.path)))
                      for name, found in linker.by_name.items() if found),
    }
