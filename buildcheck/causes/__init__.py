"""One module per family of causes: detection, predicted kernels, experiment, fix, explanation."""

from dataclasses import replace

from buildcheck.causes import remainder
from buildcheck.causes.base import Explanation, Family, Suspect
from buildcheck.causes.build import (
    blas,
    capabilities,
    compiler,
    gpu,
    images,
    mkldnn,
    openmp,
    pasted,
)
from buildcheck.causes.install import conflicts, crashes, failures, linking
from buildcheck.causes.settings import environment, threads
from buildcheck.causes.workload import (
    dispatch,
    layout,
    loading,
    models,
    numbers,
    scripts,
    small_gpu,
)
from buildcheck.model.results import Kind

OF_WORKLOADS = (scripts, loading, numbers, layout, dispatch, small_gpu)
# Experiments run in this order, each with the proven changes before it in place. Threads come
# first because they scale everything else; the catch-all search of the environment comes last.
FAMILIES = tuple(
    module.FAMILY
    for module in (
        conflicts, linking, crashes, failures, gpu, openmp, threads, blas, mkldnn, images,
        environment, compiler, capabilities, pasted, *OF_WORKLOADS, models, remainder,
    )
)  # fmt: skip
# For the target alone, harmful variables go before tuning is measured on top of them.
GAIN_ORDER = tuple(
    module.FAMILY for module in (*OF_WORKLOADS, openmp, blas, environment, threads, mkldnn)
)  # fmt: skip
CPU_ONLY = tuple(module.FAMILY for module in (openmp, threads, blas, mkldnn, compiler))


def _untimed(suspect: Suspect) -> Suspect:
    details = (*suspect.details, "This concerns the CPU, and a GPU was timed.")
    kind: Kind | None = "note" if suspect.untimed else None
    return replace(suspect, details=details, predicts=(), change=None, differs=False, untimed=kind)


def _beside_the_point(family: Family) -> Family:
    return Family(family.explanations, lambda case: map(_untimed, family.detect(case)))


def applicable(families: tuple[Family, ...], on_gpu: bool) -> tuple[Family, ...]:
    """On a GPU, what slows only the CPU's kernels is a fact, and never a suspect."""
    return tuple(_beside_the_point(f) if on_gpu and f in CPU_ONLY else f for f in families)


EXPLANATIONS: dict[str, Explanation] = {
    explanation.code: explanation for family in FAMILIES for explanation in family.explanations
}
