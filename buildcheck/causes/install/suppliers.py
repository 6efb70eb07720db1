"""Names the package that supplies a shared library, and says how to install it."""

import re
from collections.abc import Iterable, Iterator, Sequence
from os.path import basename

from msgspec import Struct
from msgspec.structs import replace

from buildcheck import tables
from buildcheck.causes import fixes, rebuilding, systems
from buildcheck.causes.base import Case
from buildcheck.model.compatibility import numbers
from buildcheck.model.facts import Snapshot
from buildcheck.model.remedies import Remedy, as_remedy, running


class Supplier(Struct, frozen=True, forbid_unknown_fields=True):
    title: str
    apt: str | None = None  # as Debian 12 would name it
    conda: str | None = None
    pip: str | None = None
    otherwise: str | None = None  # where no package manager has it
    rpm: str | None = None
    versioned: bool = False  # a distribution's release has only some of its versions
    library: str = ""


class _Table(Struct, frozen=True, forbid_unknown_fields=True):
    system: dict[str, Supplier]
    in_wheels: dict[str, dict[str, str]]


_TABLE = tables.beside(__file__, _Table)
TOOLKIT = re.compile(r"lib(cu(dart|blas|blasLt|fft|rand|solver|sparse|pti)|nvrtc|nvToolsExt)\.so")


def cuda_release(names: Iterable[str]) -> str | None:
    """Infer the CUDA version from library names. Up to 11.1, some name holds the whole version."""
    pattern = r"lib(?:nvrtc|cudart)\.so\.(\d+\.\d)|libcu(?!dnn)\w+\.so\.([89]\.\d|10\.0)"
    found = filter(None, (re.fullmatch(pattern, name) for name in names))
    return max((match[1] or match[2] for match in found), key=float, default=None)


def _nvidia(name: str, cuda: str | None) -> Supplier | None:
    major = (cuda or "").partition(".")[0]
    part = _TABLE.in_wheels.get(major, {}).get(name)
    wheel = f"nvidia-{part}-cu{major}" if part else None
    if found := re.fullmatch(r"libcudnn\w*\.so\.(\d)", name):
        pinned = f"{wheel}=={found[1]}.*" if wheel else None
        return Supplier(f"cuDNN {found[1]}", conda=f"cudnn={found[1]}", pip=pinned)
    if name.startswith("libnccl.so"):
        return Supplier("NCCL", conda="nccl", pip=wheel)
    if TOOLKIT.match(name):
        package = f"cudatoolkit={cuda}" if cuda and (9, 2) <= numbers(cuda) < (12,) else None
        advice = f"install the CUDA toolkit {cuda or 'that this build was made with'}"
        return Supplier(f"CUDA {cuda or 'toolkit'}", conda=package, pip=wheel, otherwise=advice)
    return None


def supplier(name: str, cuda: str | None) -> Supplier | None:
    name = basename(name)
    for pattern, found in _TABLE.system.items():
        if match := re.fullmatch(pattern, name):
            apt = match.expand(found.apt) if found.apt else None
            return replace(found, title=match.expand(found.title), apt=apt, library=name)
    return _nvidia(name, cuda)


def _named(build: Snapshot, source: Supplier) -> str | None:
    """Name the distribution's package, if that is certain. For an unknown one, assume Debian."""
    program, title = systems.manager(build), systems.release_title(build)
    if program in ("dnf", "yum"):
        return source.rpm
    if not source.apt or not _may_use_apt(build):
        return None
    if source.versioned and not (title and systems.RELEASES[title].has(source.apt)):
        return None
    return systems.apt_name(build, source.apt)


def _may_use_apt(build: Snapshot) -> bool:
    return systems.manager(build) == "apt-get" or not systems.distribution(build)


def package(build: Snapshot, source: Supplier) -> str | None:
    return source.pip or _named(build, source) or (None if source.apt else source.conda)


def searching(build: Snapshot, library: str) -> Remedy:
    """Say how to find the package of a library whose package we cannot name."""
    if program := systems.manager(build):
        return running(systems.finder(program, library), "as root, look for its package: ")
    return as_remedy(
        f"look for its package with `apt-file search {library}` (Debian, Ubuntu) or "
        f"`yum provides '*/{library}'` (Red Hat's family)"
    )


def _without(build: Snapshot, source: Supplier) -> Remedy:
    """Say how to do without a version that the distribution lacks."""
    if not rebuilding.is_prebuilt(build):
        again = "rebuild" if build.origin == "source" else "reinstall or rebuild"
        return as_remedy(
            f"{again} MXNet here, or copy it from where MXNet was built onto LD_LIBRARY_PATH"
        )
    if not fixes.is_third_party(build):
        return fixes.reinstall(build).around("an official wheel should hold its own: ")
    wheel = fixes.nearest_wheel(Case(build, None), fixes.official_wheels(build))
    if wheel:
        return wheel[0].around("an official wheel needs none: ")
    return as_remedy(f"put a {source.library} on LD_LIBRARY_PATH")


def _unnamed(build: Snapshot, sources: Sequence[Supplier]) -> Iterator[Remedy | str]:
    """Advise on one project's libraries whose package names are not certain."""
    # These are kept apart from the sure names: one wrong name would fail a whole apt command.
    first, packages = sources[0], [source.apt or "" for source in sources]
    if title := systems.release_title(build):
        yield _without(build, first).around(f"{title} has no {first.library}; ")
        return
    having = [title for title, release in systems.RELEASES.items() if release.has(packages[0])]
    if having and _may_use_apt(build):
        names = {title: [*map(systems.RELEASES[title].name_of, packages)] for title in having}
        alike = [title for title in having if names[title] == names[having[0]]]
        where = ", ".join(alike[:-1]) + " or " + alike[-1] if len(alike) > 1 else alike[0]
        yield systems.install("apt-get", names[having[0]]).around(f"on {where}, as root: ")
        yield searching(build, first.library).around("elsewhere, ")
    else:
        yield searching(build, first.library)
    if first.versioned:
        yield _without(build, first).around("if no package has it, ")


def from_distribution(build: Snapshot, sources: Sequence[Supplier]) -> Iterator[Remedy | str]:
    """Yield the steps that install the libraries which a distribution may package."""
    program = systems.manager(build)
    names = {source: _named(build, source) for source in sources if source.apt}
    if named := [source for source in names if names[source]]:
        install = systems.install(program or "apt-get", filter(None, names.values()))
        yield install.around("as root: " if program else "on Debian or Ubuntu, as root: ")
        if not program:
            yield running(
                systems.finder("yum", named[0].library), "or, on Red Hat's family, find it: "
            )
            arch, suse = (systems.finder(name, named[0].library) for name in ("pacman", "zypper"))
            yield f"on Arch, with `{arch}`; on SUSE, with `{suse}`"
    if "libjemalloc.so.2" in (source.library for source in named):
        kept = '"${LD_PRELOAD:+ $LD_PRELOAD}"'
        yield running(
            f"export LD_PRELOAD=libjemalloc.so.2{kept}", "jemalloc must load before Python: "
        )
    projects: dict[str, list[Supplier]] = {}
    for source in names:
        if not names[source]:
            projects.setdefault(source.title, []).append(source)
    for files in projects.values():
        yield from _unnamed(build, files)
