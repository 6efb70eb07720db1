"""Describes the files around an MXNet package: its libraries, records and build files."""

import glob
import os
from os.path import basename, dirname, join

from ..core import files
from ..core.hints import Any, Dict, List, Optional
from ..core.protocol import text

OPTION_LINE = (
    r"USE_|BLAS|DEBUG|BUILD_TYPE|CUDA_ARCH|TESTCOVERAGE|ADD_CFLAGS"
    r"|CMAKE_C(XX)?_FLAGS\w*:|^\s*(ifn?eq|ifn?def|else|endif)\b"
)


def libraries(package, environ):
    # type: (str, Dict[str, str]) -> List[Dict[str, Any]]
    """List every libmxnet.so that MXNet's own search would find, in its order."""
    named = environ.get("MXNET_LIBRARY_PATH", "")
    searched = environ["LD_LIBRARY_PATH"].split(":") if environ.get("LD_LIBRARY_PATH") else []
    places = [("MXNET_LIBRARY_PATH", named)] if os.path.isabs(named) else []
    places += [("LD_LIBRARY_PATH", join(folder.strip(), "libmxnet.so")) for folder in searched]
    places += [
        ("package", join(package, folder, "libmxnet.so"))
        for folder in (".", "../../lib", "../../build")
    ]
    found = [(via, files.stat(path)) for via, path in places]
    return [dict(status, via=via) for via, status in found if status]


def records(package):
    # type: (str) -> Dict[str, List[str]]
    """Map each installed distribution that names MXNet to its rows for the main files."""
    pattern = join(files.literally(dirname(package)), "*[mM][xX][nN]et*.dist-info", "RECORD")
    return dict(
        (
            text(basename(dirname(path))),
            files.lines_with(path, r'^"?mxnet/(lib|__init__\.py)|/libmxnet'),
        )
        for path in glob.glob(pattern)
    )


def conda_packages(package):
    # type: (str) -> List[str]
    """List MXNet's conda packages, from the NAME-VERSION-BUILD.json that conda keeps for each."""
    records = join(files.literally(package), "../../../../conda-meta/*mxnet*.json")
    names = [text(basename(path)).rsplit("-", 2)[0] for path in sorted(glob.glob(records))]
    return [name for name in names if name in ("libmxnet", "mxnet", "py-mxnet")]


def emptied(folders):
    # type: (List[str]) -> Optional[str]
    """Find where pip has a record of an mxnet package that Python does not find."""
    packages = [join(os.path.abspath(folder), "mxnet") for folder in folders]
    return next((text(package) for package in packages if any(records(package).values())), None)


def build_file(library):
    # type: (str) -> Optional[Dict[str, Any]]
    folder = dirname(library)
    places = [join(folder, "CMakeCache.txt"), join(folder, "config.mk")]
    if basename(folder) == "lib":  # where Make, and only Make, leaves it
        places += [join(dirname(folder), name) for name in ("config.mk", "make/config.mk")]
    for place in filter(os.path.isfile, places):
        return {"path": text(place), "lines": files.lines_with(place, OPTION_LINE)}
    return None


def describe(package, library, environ):
    # type: (str, Optional[str], Dict[str, str]) -> Dict[str, Any]
    """Describe the package's files. `library` is None if nothing says which one loads."""
    found = libraries(package, environ)
    chosen = files.stat(library) if library else found[0] if found else None
    library = chosen["path"] if chosen else None
    return {
        "package": package,
        "library": chosen,
        "candidates": found,
        "version_lines": files.lines_with(join(package, "libinfo.py"), "^__version__"),
        "records": records(package),
        "conda_packages": conda_packages(package),
        "commit_lines": files.lines_with(join(dirname(library), "COMMIT_HASH"), "^[0-9a-f]{40}")
        if library
        else [],
        "build_file": build_file(library) if library else None,
    }
