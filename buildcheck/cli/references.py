"""Runs the actions of `buildcheck references`, which concern the official wheels."""

import argparse
import sys

from buildcheck import files
from buildcheck.errors import BuildcheckError
from buildcheck.facts import catalogue
from buildcheck.render import facts
from buildcheck.render.documents import to_json
from buildcheck.render.page import Page
from buildcheck.render.progress import showing_progress
from buildcheck.targets.spec import parse_requirement
from buildcheck.targets.wheels import maintenance
from buildcheck.targets.wheels.cache import Cache, default_root
from buildcheck.targets.wheels.store import Store, as_named


def run_list(options: argparse.Namespace) -> None:
    wheels = catalogue.every_wheel()
    if options.json:
        sys.stdout.write(to_json(wheels))
        return
    store = Store(Cache(default_root()))
    width = max(len(wheel.requirement) for wheel in wheels) + 2
    print(f"{'wheel':{width}}{'for':9}{'MKLDNN':8}{'BLAS':18}{'MB':>4}  cached")
    for wheel in wheels:
        cached = "yes" if store.cached(as_named(wheel)) else "no"
        build = f"{wheel.build.architecture:9}{wheel.build.state('mkldnn'):8}"
        build += f"{wheel.build.blas.title:18}"
        print(f"{wheel.requirement:{width}}{build}{wheel.size / 1e6:4.0f}  {cached}")


def run_show(options: argparse.Namespace) -> None:
    wheel = catalogue.find(str(parse_requirement(options.wheel)), options.arch)
    if wheel is None:
        raise BuildcheckError(f"{options.wheel} is not stored; see `buildcheck references list`")
    if options.json:
        sys.stdout.write(to_json(wheel))
        return
    page = Page()
    page.line((wheel.filename, "bold"))
    page.line(f"SHA-256 {wheel.sha256}")
    page.line()
    facts.table(page, wheel.build, None)
    if options.verbose:
        page.line()
        facts.evidence(page, wheel.build)


def run_fetch(options: argparse.Namespace) -> None:
    # The CUDA wheels unpack to about a gigabyte each, and a machine can use only one or two.
    for_cpus = [w.requirement for w in catalogue.references() if w.build.state("cuda") != "on"]
    wheels = list(dict.fromkeys([*(for_cpus if options.all else ()), *options.wheels]))
    with showing_progress() as progress:
        fetched, root = maintenance.fetch(wheels, options.python, progress)
    print(f"Cached {', '.join(fetched)} in {root}")
    print("Copy that folder to the other machine, set BUILDCHECK_CACHE to it, and use --offline.")


def run_capture(options: argparse.Namespace) -> None:
    files.check_writable(options.output / "reference.json")
    for text in options.wheels:
        with showing_progress() as progress:
            wheel = maintenance.capture(text, progress)
        path = options.output / f"{as_named(wheel).key}.json"
        files.write_atomically(path, to_json(wheel))
        print(path)
