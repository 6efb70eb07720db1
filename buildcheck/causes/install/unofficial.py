"""Notes a wheel that Apache MXNet did not publish, or that cannot be verified."""

from collections.abc import Iterator

from buildcheck.causes import fixes
from buildcheck.causes.base import Case, Family, Suspect
from buildcheck.facts import catalogue


def detect(case: Case) -> Iterator[Suspect]:
    target, wheel = case.target, case.target.distribution
    if not wheel or target.official_wheel or target.origin != "wheel":
        return
    name, title = wheel.partition("==")[0], wheel.replace("==", " ")
    if fixes.is_third_party(target):
        evidence = f"Apache MXNet published no wheel named {name}."
    elif target.pasted:  # it has no library to compare
        return
    elif catalogue.find(wheel) and target.architecture == "x86_64":
        evidence = "Its libmxnet.so is not that of the official wheel of this name and version."
    else:
        yield Suspect(
            code="wheel-unverified",
            summary=f"Whether {title} is an official wheel is unknown: none is stored to compare",
            subjects=(wheel,),
            untimed="note",
        )
        return
    yield Suspect(
        code="wheel-unofficial",
        summary=f"{title} is not an official wheel",
        subjects=(wheel,),
        details=(evidence,),
        fix=fixes.nearest_wheel(case, fixes.official_wheels(target)),
        untimed="note",
    )


FAMILY = Family(detect=detect)
