"""Judges --baseline: what has changed since a saved result. Saved timings are never compared."""

from collections.abc import Iterator, Mapping

from buildcheck import wording
from buildcheck.gate import defaults
from buildcheck.gate.points import Point
from buildcheck.model import differences
from buildcheck.model.differences import Fact
from buildcheck.model.facts import FEATURE_TITLES
from buildcheck.model.remedies import running
from buildcheck.model.results import Diagnosis

Facts = Mapping[str, Fact]

# A change in one of these fails the gate.
LIBRARIES = (
    "version", "commit", "wheel", "size", "compiler", "blas", "blas_version", "blas_threading",
    "openmp_runtime", "cuda_libraries", "machine_code", "ptx",
)  # fmt: skip
# A change in one of these is only noted.
SURROUNDINGS = (
    "cpu", "usable_cpus", "blas_kernel", "mkldnn_isa", "openmp_threads", "blas_threads",
    "gpu_models", "gpu_driver", "python", "numpy",
)  # fmt: skip
NO_ARTICLE = ("version", "commit", "size", "mkldnn_isa", "python", "numpy", *FEATURE_TITLES)
VERSION_TITLES = {f"{key}_version": f"version of {title}" for key, title in FEATURE_TITLES.items()}
BETTER_OFF = ("debug",)
MOST_UNKNOWN = 3
ACCEPT = running("buildcheck inspect --json", "restore the build, or save a new baseline: ")
SAVE_AGAIN = running("buildcheck inspect --json", "save it again from a working build: ")


def _title(fact: Fact) -> str:
    return VERSION_TITLES.get(fact.key, fact.title)


def _change_text(old: Fact, new: Fact, article: str) -> str:
    subject = _title(old) if old.key in NO_ARTICLE else f"{article} {_title(old)}"
    return f"{subject} was {old.value}, and is {'unknown' if new.value is None else new.value} now"


def _changes(then: Facts, now: Facts) -> list[tuple[Fact, Fact]]:
    """Pair the old and new value of each fact that the baseline states and that has changed."""
    keys = list(LIBRARIES)
    for name in FEATURE_TITLES:
        if then[name].value is not None:
            # A feature's version counts only while its state is the same.
            keys.append(f"{name}_version" if then[name] == now[name] else name)
    return [(then[key], now[key]) for key in keys if then[key].value not in (None, now[key].value)]


def _point(old: Fact, new: Fact) -> Point:
    text, better = _change_text(old, new, "The"), "off" if old.key in BETTER_OFF else "on"
    if new.value is None:
        return Point("undecided", text)
    if old.key in FEATURE_TITLES and new.value == better:
        return Point("note", text)
    return Point("fail", text, fix=(ACCEPT,))


def _changed(result: Diagnosis, baseline: Diagnosis, then: Facts, now: Facts) -> Iterator[Point]:
    changes = _changes(then, now)
    unknown = [_title(new) for _, new in changes if new.value is None]
    in_one_line = len(unknown) > MOST_UNKNOWN  # as when MXNet does not run: one cause for all
    for old, new in changes:
        if new.value is not None or not in_one_line:
            yield _point(old, new)
    for name in defaults.SWITCHES:
        switch = defaults.switched_off(result, name)
        if switch and then[name].value == "on" and not defaults.switched_off(baseline, name):
            yield Point("fail", f"{switch.summary}, unlike then", fix=switch.remedies)
    if in_one_line:
        yield Point("undecided", f"Known then and unknown now: {wording.listing(unknown, 4)}")


def _not_compared(baseline: Diagnosis, then: Facts, now: Facts) -> Iterator[Point]:
    """Report the facts that are known now, and that the baseline does not state."""
    keys = (*LIBRARIES, *FEATURE_TITLES)
    titles = [_title(now[key]) for key in keys if now[key].value and then[key].value is None]
    listed, build = wording.listing(titles, 4), baseline.target
    if titles and (build.failure or build.pasted):
        source = "pasted text" if build.pasted else "a build that did not run"
        text = f"The baseline is of {source}, and does not state: {listed}"
        yield Point("undecided", text, fix=(SAVE_AGAIN,))
    elif titles:  # a baseline from a build that ran lacks only details
        yield Point("note", f"The baseline does not state: {listed}")


def judge(result: Diagnosis, baseline: Diagnosis) -> Iterator[Point]:
    then, now = differences.facts(baseline.target), differences.facts(result.target)
    if all(then[name].value is None for name in FEATURE_TITLES):
        yield Point(
            "undecided", "The baseline states no feature to compare with", fix=(SAVE_AGAIN,)
        )
    yield Point("pass", "No feature was lost, and no library changed")
    yield from _changed(result, baseline, then, now)
    yield from _not_compared(baseline, then, now)
    for key in SURROUNDINGS:
        if then[key].value and now[key].value and then[key] != now[key]:
            yield Point("note", _change_text(then[key], now[key], "the"))
    old, new = baseline.target.library, result.target.library
    # A redacted path differs from every real one.
    if not baseline.redacted and old and new and old != new:
        yield Point("note", f"libmxnet was {old}, and is {new} now")
