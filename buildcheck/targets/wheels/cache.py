"""A folder of entries that appear whole or not at all, and that runs may share."""

import contextlib
import json
import os
import shutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import platformdirs

from buildcheck.errors import CacheError

MANIFEST = "buildcheck-manifest.json"
MAY_CHANGE = (".pyc", ".pem")  # some sites add their own authority to every certifi bundle
AREAS = ("wheels", "dependencies", "unfinished")


def default_root() -> Path:
    chosen = os.environ.get("BUILDCHECK_CACHE") or platformdirs.user_cache_dir("buildcheck")
    return Path(os.path.expanduser(chosen)).resolve()


def _intact(folder: Path) -> bool:
    """Cleaners of old files and interrupted copies leave entries with parts missing."""
    try:
        sizes = json.loads((folder / MANIFEST).read_bytes())
        return all(os.stat(f"{folder}/{name}").st_size == size for name, size in sizes.items())
    except (OSError, ValueError, AttributeError):
        return False


@dataclass(frozen=True)
class Cache:
    root: Path

    def find(self, area: str, key: str) -> Path | None:
        folder = self.root / area / key
        return folder if _intact(folder) else None

    def ensure(self, area: str, key: str, fill: Callable[[Path, Path], None]) -> Path:
        """The entry, made if need be by `fill(folder, scratch)`."""
        if found := self.find(area, key):
            return found
        with self._reporting(), self._workspace(key) as workspace:
            if found := self.find(area, key):  # another run made it while we waited
                return found
            folder, scratch = workspace / "entry", workspace / "scratch"
            folder.mkdir()
            scratch.mkdir()
            fill(folder, scratch)
            sizes = {
                str(path.relative_to(folder)): path.stat().st_size
                for path in folder.rglob("*")
                if path.is_file() and path.suffix not in MAY_CHANGE
            }
            (folder / MANIFEST).write_text(json.dumps(sizes))
            destination = self.root / area / key
            destination.parent.mkdir(exist_ok=True)
            if destination.exists():
                destination.rename(workspace / "damaged")
            folder.rename(destination)
            return destination

    def clean(self) -> int:
        """Remove what buildcheck put here, and nothing else. Gives the bytes freed."""
        areas = [self.root / area for area in AREAS if (self.root / area).is_dir()]
        ours = [
            entry
            for area in areas
            for entry in area.iterdir()
            if (entry / MANIFEST).exists() or entry.name.endswith(".buildcheck-lock")
        ]
        freed = 0
        with self._reporting():
            for entry in ours:
                files = (path for path in entry.rglob("*") if path.is_file())
                freed += sum(path.stat().st_size for path in files)
                # Taking the lock also sweeps away what a killed run left of this entry.
                with self._workspace(entry.name.removesuffix(".buildcheck-lock")) as workspace:
                    if entry.is_dir():
                        entry.rename(workspace / "removed")
        return freed

    @contextlib.contextmanager
    def _workspace(self, key: str) -> Iterator[Path]:
        from filelock import FileLock  # slow to import, and a full cache needs none

        workspace = self.root / "unfinished" / key
        workspace.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{workspace}.buildcheck-lock"):
            shutil.rmtree(workspace, ignore_errors=True)
            workspace.mkdir()
            try:
                yield workspace
            finally:
                shutil.rmtree(workspace, ignore_errors=True)

    @contextlib.contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise CacheError(
                f"cannot write the cache {self.root} ({error.strerror or error}); "
                "free some room there, or set BUILDCHECK_CACHE to another folder"
            ) from error
