"""--baseline: what has changed since a saved result. Saved timings are never compared."""

import re
from collections.abc import Iterable, Iterator, Mapping
from os.path import basename

from buildcheck import wording
from buildcheck.gate import defaults
from buildcheck.gate.points import Point
from buildcheck.model.facts import FEATURE_TITLES, Snapshot
from buildcheck.model.results import Diagnosis

Facts = Mapping[str, object]  # None: unknown

BETTER_OFF = ("debug",)
DRIVER = ("libcuda.", "libnvidia")  # these come with the host, not with the build
ACCEPT = "restore the build, or save a new baseline: buildcheck inspect --json"
SAVE_AGAIN = "save it again from a working build: buildcheck inspect --json"


def _joined(names: Iterable[str]) -> str | None:
    return ", ".join(sorted(set(names))) or None


def libraries(build: Snapshot) -> Facts:
    """File names only, since a folder follows the installation and may be redacted."""
    blas, vendor = build.blas, defaults.serving_vendor(build)
    examined = build.library is not None and build.pasted is None
    runtimes = _joined(re.split(r"[-.]", basename(path))[0] for path in build.openmp.runtimes)
    cuda = [name for name in map(basename, build.cuda_libraries) if not name.startswith(DRIVER)]
    code = build.gpu_code
    return {
        "MXNet's version": build.version,
        "MXNet's commit": build.commit,
        "The official wheel": build.official_wheel or ("none" if examined else None),
        "libmxnet's size in bytes": build.library_size,
        "The compiler": build.compiler,
        "The BLAS": vendor,
        "The BLAS version": blas.version if vendor else None,
        "The BLAS threading": blas.threading if vendor and blas.threading != "unknown" else None,
        "The OpenMP runtime": runtimes or ("none" if examined and not build.failure else None),
        "The set of CUDA libraries": _joined(cuda),
        "The GPU machine code": _joined(code.machine_code) if code else None,
        "The PTX": _joined(code.ptx) if code else None,
    }


def surroundings(build: Snapshot) -> Facts:
    host, gpus = build.host, build.gpus
    return {
        "the CPU": host and host.cpu_model,
        "the number of usable CPUs": host and host.usable_cpus,
        "the BLAS kernel": build.blas.kernel,
        "MKLDNN's instruction set": build.mkldnn_isa,
        "the OpenMP thread count": build.openmp.threads,
        "the BLAS thread count": build.blas.threads,
        "the GPU": gpus and (_joined(device.name for device in gpus.devices) or "none"),
        "the GPU driver": gpus and gpus.driver,
        "Python": build.python_version,
        "NumPy": build.numpy_version,
    }


def _changed(then: Facts, now: Facts) -> Iterator[Point]:
    for name, old in then.items():
        if old is not None and now[name] is None:
            yield Point("undecided", f"{name} was {old}, and is unknown now")
        elif old is not None and now[name] != old:
            yield Point("fail", f"{name} was {old}, and is {now[name]} now", fix=(ACCEPT,))


def _features(then: Snapshot, now: Snapshot) -> Iterator[Point]:
    for name, title in FEATURE_TITLES.items():
        old, new = then.state(name), now.state(name)
        if old == "unknown":
            continue
        if new == "unknown":
            yield Point("undecided", f"{title} was {old}, and is unknown now")
        elif old != new:
            text = f"{title} was {old}, and is {new} now"
            lost = (new == "on") == (name in BETTER_OFF)
            yield Point("fail", text, fix=(ACCEPT,)) if lost else Point("note", text)
        else:
            fact = f"The version of {title}"
            yield from _changed(*({fact: build.features[name].version} for build in (then, now)))


def _reported(baseline: Diagnosis, now: Snapshot) -> Iterator[Point]:
    then, ours = baseline.target, surroundings(now)
    for name, old in surroundings(then).items():
        if old and ours[name] and old != ours[name]:
            yield Point("note", f"{name} was {old}, and is {ours[name]} now")
    # A redacted path differs from every real one.
    if not baseline.redacted and then.library and now.library and then.library != now.library:
        yield Point("note", f"libmxnet was {then.library}, and is {now.library} now")


def _not_compared(then: Snapshot, now: Snapshot) -> Iterator[Point]:
    """What is known now and was not then. A baseline from a build that ran lacks only details."""
    old = libraries(then)
    names = [name for name, value in libraries(now).items() if value and old[name] is None]
    names += [
        title
        for name, title in FEATURE_TITLES.items()
        if then.state(name) == "unknown" != now.state(name)
    ]
    listed = wording.listing((name.removeprefix("The ") for name in names), 4)
    if names and (then.failure or then.pasted):
        source = "pasted text" if then.pasted else "a build that did not run"
        text = f"The baseline is of {source}, and does not state: {listed}"
        yield Point("undecided", text, fix=(SAVE_AGAIN,))
    elif names:
        yield Point("note", f"The baseline does not state: {listed}")


def judge(result: Diagnosis, baseline: Diagnosis) -> Iterator[Point]:
    then, now = baseline.target, result.target
    if all(then.state(name) == "unknown" for name in FEATURE_TITLES):
        yield Point(
            "undecided", "The baseline states no feature to compare with", fix=(SAVE_AGAIN,)
        )
    yield Point("pass", "No feature was lost, and no library changed")
    points = [*_changed(libraries(then), libraries(now)), *_features(then, now)]
    for name in defaults.SWITCHES:
        switch = defaults.switched_off(result, name)
        if switch and then.state(name) == "on" and not defaults.switched_off(baseline, name):
            points.append(Point("fail", f"{switch.summary}, unlike then", fix=switch.fix))
    unknown = [point.text.partition(" was ")[0] for point in points if point.status == "undecided"]
    if len(unknown) > 3:  # as when MXNet does not run: one cause, so one line
        points = [point for point in points if point.status != "undecided"]
        names = wording.listing((name.removeprefix("The ") for name in unknown), 4)
        points.append(Point("undecided", f"Known then and unknown now: {names}"))
    yield from points
    yield from _not_compared(then, now)
    yield from _reported(baseline, now)
