"""The numbers that the workload computes on: doubles, and values too small for the hardware."""

from collections.abc import Iterator

from buildcheck.causes.base import Explanation, Family, Search, Stage, Suspect
from buildcheck.causes.workload.rewriting import another_way
from buildcheck.model.kernels import WORKLOAD

MANY_DOUBLES, MANY_TINY = 0.2, 0.001  # of the values that go into operators


def _doubles(search: Search, share: float) -> Suspect:
    return Suspect(
        code="float64",
        summary=f"{share:.0%} of the values that the workload computes on are float64",
        subjects=("float64",),
        predicts=(WORKLOAD,),
        change=another_way(
            search,
            "BUILDCHECK_FLOAT32",
            "using float32",
            lambda seen: (
                f"{seen.share('float64'):.0%} of the values were then float64"
                if seen.share("float64") < share / 2
                else None
            ),
        ),
        fix=(
            "unless you need the precision, make the data and the parameters float32; "
            "NumPy's arrays are float64 unless told otherwise",
        ),
        alone="slowdown",
        unsettled="observed",
    )


def _tiny(search: Search, share: float) -> Suspect:
    return Suspect(
        code="denormals",
        summary=f"{share:.1%} of the workload's values are denormal, or nearly",
        subjects=("denormals",),
        predicts=(WORKLOAD,),
        change=another_way(
            search,
            "BUILDCHECK_FLUSH_DENORMALS",
            "setting them to zero",
            lambda seen: (
                "a new scan finds few or none"
                if seen.share("tiny", "scanned") < share / 2
                else None
            ),
        ),
        fix=("once loaded, zero the tiny values of each parameter: w[:] = w * (w.abs() > 1e-30)",),
        alone="slowdown",
    )


def search_gain(search: Search) -> Iterator[Suspect]:
    if search.workload and (seen := search.workload.contents):
        if seen.share("float64") >= MANY_DOUBLES:
            yield _doubles(search, seen.share("float64"))
        if seen.share("tiny", "scanned") >= MANY_TINY:
            yield _tiny(search, seen.share("tiny", "scanned"))


FAMILY = Family(
    search_gain=search_gain,
    stage=Stage.WORKLOAD,
    any_framework=True,
    explanations=(
        Explanation(
            "float64",
            "Doubles where floats would do",
            "A float64 takes twice the memory and half the vector width, and MKLDNN does not "
            "serve it at all. It usually comes from NumPy, whose default it is.",
            "The script is timed with float32 wherever it asks its framework for float64. "
            "Whether its results are still precise enough is not checked.",
            "Convert the data with astype('float32'), and remove any cast to float64.",
        ),
        Explanation(
            "denormals",
            "Weights too small for the hardware",
            "Weight decay can leave unused weights below 1e-38, where many CPUs compute in slow "
            "microcode. The model's outputs do not depend on them.",
            "Every float32 array that goes into an operator is scanned for values below 1e-30. "
            "The script is timed with those set to zero.",
            "Zero those weights once, and save the model again.",
        ),
    ),
)
