"""Words the findings for a gap, or a lead, that no other cause accounts for."""

import math
from collections.abc import Iterable, Mapping

from buildcheck import wording
from buildcheck.causes.base import Case, Suspect
from buildcheck.model import kernels
from buildcheck.model.causes import cause
from buildcheck.model.facts import FEATURE_TITLES


def untested_differences(case: Case) -> tuple[str, ...]:
    """Say in one sentence, or none, how the builds differ in ways that no experiment can test."""
    target, reference = case.target, case.reference
    assert reference
    found = [
        f"{name} ({ours} against {theirs})"
        for name, ours, theirs in (
            ("version", target.version, reference.version),
            ("compiler", target.compiler, reference.compiler),
            ("BLAS", target.blas.title, reference.blas.title),
            ("Python", target.python_version, reference.python_version),
            *(
                (FEATURE_TITLES[name], feature.version, reference.features[name].version)
                for name, feature in target.features.items()
                if name in reference.features
            ),
            *(
                (FEATURE_TITLES[name], target.state(name), reference.state(name))
                for name in ("int64", "avx", "avx2", "debug", "turbojpeg", "cython")
            ),
        )
        if ours and theirs and ours != theirs and "unknown" not in (ours, theirs)
    ]
    return (f"Untested differences: {', '.join(found)}.",) if found else ()


def still_behind(gaps: Mapping[str, float]) -> str:
    sizes = (f"{kernels.title(n)} ({wording.times(math.exp(gap))})" for n, gap in gaps.items())
    return f"Still behind on {wording.listing(sizes, 4)}."


def unexplained(case: Case, detail: str, searched: bool = True) -> Suspect:
    summary = "Slower; no experiment was run to find the reason"
    if searched:
        summary = "Slower for a reason that was not found"
    details = (detail, *untested_differences(case))
    return Suspect(code="unexplained", summary=summary, details=details)


def operator_slower(case: Case, name: str, title: str, ratio: float, *details: str) -> Suspect:
    return Suspect(
        code="operator-slower",
        summary=f"{title} takes {wording.times(ratio)} as long as on the reference",
        subjects=(name,),
        details=(*details, *untested_differences(case)),
        fix=(f"use the reference's version or build, or write that step without {name}",),
    )


def slows_the_reference(suspect: Suspect) -> Suspect:
    """Turn a cause that was proven on the reference into a reason why the target is faster."""
    return Suspect(
        code=suspect.code if cause(suspect.code).explains_lead else "target-faster",
        summary=suspect.if_faster or f"Faster, for a reason in the reference: {suspect.summary}",
        subjects=(suspect.code, *suspect.subjects),
        kernel_details=suspect.kernel_details,
        kernel_subjects=suspect.kernel_subjects,
    )


def faster_on(titles: Iterable[str]) -> Suspect:
    summary = f"Faster on {wording.listing(titles, 4)}, for a reason not proven"
    return Suspect(code="target-faster", summary=summary)
