"""How to start a replica of a process: the same interpreter, library and variables."""

import os
import sys
import tempfile
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from buildcheck.model import variables
from buildcheck.model.facts import VariableSource
from buildcheck.targets.launch import Changes, Launch, Original
from buildcheck.targets.machines.machine import Machine
from buildcheck.targets.processes import Holder
from buildcheck.targets.resolve import Resolver
from buildcheck.targets.spec import Build, package_root


def package_alone(package: str | Path, machine: Machine) -> str:
    """A folder with only MXNet's package, whose neighbours may be for another Python."""
    root = tempfile.mkdtemp(dir=machine.scratch)
    os.symlink(package, f"{root}/mxnet")
    return root


def _on_its_library(holder: Holder, resolver: Resolver) -> Launch:
    path = Path(holder.library)
    build = Build(path, path, package_root(path))
    if holder.python is None:  # ours only drives the library, so its faults are not the user's
        if build.package_root:
            root = package_alone(build.package_root / "mxnet", resolver.machine)
            build = replace(build, package_root=Path(root))
        return replace(resolver.launch(build, sys.executable, {}), bridged=True)
    resolver = replace(resolver, environment=holder.environ)
    installed = "mxnet" in resolver.frameworks(holder.python) and not holder.process.copied
    if installed and not build.package_root:
        return Launch(resolver.machine, holder.library, holder.python, library=holder.library)
    return resolver.launch(build, holder.python, {})


def _search_paths(holder: Holder) -> dict[str, str | None]:
    """The replica runs in another folder, and maybe on another Python."""
    paths: dict[str, str | None] = {}
    for name in variables.SEARCH_PATHS & holder.environ.keys():
        parts = holder.environ[name].split(os.pathsep)
        paths[name] = os.pathsep.join(
            part and os.path.normpath(Path(holder.cwd, part)) for part in parts
        )
    if holder.python is None:
        paths |= dict.fromkeys(holder.environ.keys() & {"PYTHONHOME", "PYTHONPATH"})
    return paths


def of(holder: Holder, resolver: Resolver, given: Mapping[str, str], changes: Changes) -> Launch:
    """`given` are the variables that whatever launched it began with."""
    by_launcher = variables.changes_between(given, holder.at_start)
    by_code = variables.changes_between(holder.at_start, holder.environ)
    sources = dict.fromkeys(by_launcher, VariableSource("launcher"))
    sources |= dict.fromkeys(by_code, VariableSource("code"))
    return replace(
        _on_its_library(holder, resolver),
        spec=holder.process.library,
        changes=changes,
        environment=given,
        set_inside=by_launcher | by_code | _search_paths(holder),
        original=Original(holder.process, sources),
    )
