"""Judges --require and --forbid, with one rule for each feature or BLAS vendor named."""

from buildcheck.gate import defaults
from buildcheck.gate.points import Point, fix_for
from buildcheck.gate.policy import BLAS
from buildcheck.model.causes import BLAS_SLOW, code_for
from buildcheck.model.differences import serving_vendor
from buildcheck.model.facts import FEATURE_TITLES
from buildcheck.model.results import Diagnosis


def _vendor(result: Diagnosis, vendor: str, wanted: bool) -> Point:
    serving, text = serving_vendor(result.target), defaults.serving_text(result.target)
    if serving is None:
        return Point("undecided", text)
    if serving == "flexiblas" != vendor:
        return Point("undecided", f"{text}, which hands it to a BLAS that was not identified")
    if (serving == vendor) == wanted:
        return Point("pass", text)
    known = fix_for(result, BLAS_SLOW) if vendor == "openblas" or not wanted else ()
    other = f"use a build that links {vendor if wanted else 'another BLAS'}"
    return Point("fail", text, fix=known or (other,))


def judge(result: Diagnosis, name: str, wanted: bool) -> Point:
    """Judge a required or forbidden name. Its point has no code for --ignore to waive."""
    if name.startswith(BLAS):
        return _vendor(result, name.removeprefix(BLAS), wanted)
    state, title = result.target.state(name), FEATURE_TITLES[name]
    if state == "unknown":
        return defaults.unknown_feature(result.target, name)
    if wanted and (switch := defaults.switched_off(result, name)):
        return Point("fail", switch.summary, fix=switch.remedies)
    text = f"It has {title}" if state == "on" else f"It has no {title}"
    if (state == "on") == wanted:
        return Point("pass", text)
    known = fix_for(result, code_for(name))
    other = f"use a build {'with' if wanted else 'without'} {title}"
    evidence = (result.target.features[name].evidence,)
    return Point("fail", text, details=evidence, fix=known or (other,))
