"""Reports a program that stopped because the build lacks a feature."""

from msgspec import Struct

from buildcheck import tables
from buildcheck.causes import fixes, rebuilding
from buildcheck.causes.base import Case, Suspect
from buildcheck.causes.build import gpu_libraries, gpu_wheels
from buildcheck.causes.build.gpu_facts import version_of, visible_capabilities
from buildcheck.causes.install import conflicts
from buildcheck.causes.rebuilding import Edit, switching
from buildcheck.model.facts import Snapshot
from buildcheck.model.remedies import Fix, instead, running


class Lack(Struct, frozen=True, forbid_unknown_fields=True):
    title: str
    feature: str
    options: tuple[str, ...] = ()  # switched on alike in Make and CMake
    code: str = "feature-missing"
    otherwise: str | None = None  # how to do without


LACKS = tables.beside(__file__, dict[str, Lack])


def _options(target: Snapshot, lack: Lack) -> tuple[Edit, Edit]:
    """Give the edits for Make and for CMake that add the feature."""
    if lack.feature == "mkl":
        return Edit({"USE_BLAS": "mkl"}), Edit({"USE_BLAS": "mkl"})
    renamed = lack.feature == "mkldnn" and rebuilding.release(target) >= fixes.NEWEST
    return switching("USE_ONEDNN") if renamed else switching(*lack.options)


def _with_cuda(target: Snapshot) -> Fix:
    ways = [gpu_libraries.rebuild_with_cuda(target)]
    if wheel := gpu_wheels.best(target, visible_capabilities(target)):
        install = fixes.install_wheel(target, wheel.requirement)
        cuda = version_of(wheel.build, "cuda")
        way = install.around(f"if `nvcc --version` says {cuda} (the wheel's name must match it), ")
        ways.insert(len(ways) if target.origin == "source" else 0, way)
    return (ways[0], *map(instead, ways[1:]))


def suspect(case: Case, lack: Lack) -> Suspect:
    target, details = case.target, []
    if target.state(lack.feature) == "on":
        details.append(f"The text also shows a build with {lack.title}, so another one loads.")
        where = f"{fixes.python(target)} -c 'import mxnet; print(mxnet.base._LIB)'"
        fix: Fix = (
            running(where, "see which library loads: "),
            "if pip lists two MXNet wheels, uninstall both, and install only the one that you want",
        )
    elif lack.feature == "cuda" and any(w.startswith("mxnet-cu") for w in target.overlapping):
        details.append("The CPU wheel has overwritten the CUDA wheel's library.")
        fix = conflicts.overlap(target).fix
    elif lack.feature == "cuda":
        fix = _with_cuda(target)
    else:
        fix = fixes.enable(case, lack.feature, *_options(target, lack))
    return Suspect(
        code=lack.code,
        summary=f"The program needs {lack.title}, and the MXNet that loaded was built without",
        subjects=(lack.feature,),
        details=tuple(details),
        fix=(*fix, *([instead(lack.otherwise)] if lack.otherwise else [])),
        untimed="blocker",
    )
