"""Makes faulty and source-like builds out of a wheel's files. The tests use these too."""

import glob
import shutil
import subprocess
from pathlib import Path

from buildcheck.targets.spec import parse_requirement
from buildcheck.targets.wheels.cache import Cache, default_root
from buildcheck.targets.wheels.store import Store

SLOWED_OPERATOR = """
def _slow_down(name, factor):
    import time
    original = getattr(nd, name)

    def slowed(*args, **kwargs):
        started = time.perf_counter()
        result = original(*args, **kwargs)
        result.wait_to_read()
        until = started + factor * (time.perf_counter() - started)
        while time.perf_counter() < until:
            pass
        return result
    setattr(nd, name, slowed)
"""


def wheel(requirement: str) -> Path:
    return Store(Cache(default_root())).wheel(parse_requirement(requirement))


def reference_blas() -> str | None:
    """Debian's libblas3."""
    return next(iter(glob.glob("/usr/lib/*/blas/libblas.so.3")), None)


def system_openblas() -> str | None:
    """Debian's libopenblas0-pthread, which has a thread pool of its own."""
    return next(iter(glob.glob("/usr/lib/*/openblas-pthread/libblas.so.3")), None)


def source_tree(requirement: str, tree: Path, folder: str = "lib", appended: str = "") -> Path:
    """A source layout with no dist-info. `appended` runs at the end of `import mxnet`."""
    unpacked, package = wheel(requirement) / "mxnet", tree / "python/mxnet"
    package.mkdir(parents=True)
    (tree / folder).mkdir()
    for entry in unpacked.iterdir():
        if ".so" in entry.name:
            shutil.copy(entry, tree / folder)
        elif entry.name == "__init__.py":
            (package / entry.name).write_text(entry.read_text() + appended)
        elif entry.name == "__pycache__":
            shutil.copytree(entry, package / entry.name)
        elif entry.name != "COMMIT_HASH":
            (package / entry.name).symlink_to(entry)
    return tree


def swap_blas(library: Path, blas: str) -> None:
    """Leave OpenBLAS last in the search order: MXNet needs LAPACK, which libblas3 lacks."""
    subprocess.run(["patchelf", "--add-needed", blas, str(library)], check=True)


def slowed(operator: str, factor: float) -> str:
    """Code for `source_tree` that makes one NDArray operator take `factor` times as long."""
    return f"{SLOWED_OPERATOR}\n_slow_down({operator!r}, {factor})\n"
