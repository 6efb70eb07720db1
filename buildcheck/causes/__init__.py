"""One module per family of causes: detection, predicted kernels, experiment, fix, explanation."""

from buildcheck.causes import (
    blas,
    build,
    capabilities,
    environment,
    images,
    install,
    mkldnn,
    openmp,
    pasted,
    remainder,
    threads,
)
from buildcheck.causes.base import Explanation

# Experiments run in this order, each with the proven changes before it in place. Threads come
# first because they scale everything else; the catch-all search of the environment comes last.
FAMILIES = tuple(
    module.FAMILY
    for module in (
        install, openmp, threads, blas, mkldnn, images, environment, build, capabilities, pasted,
        remainder,
    )
)  # fmt: skip
# For the target alone, harmful variables go before tuning is measured on top of them.
GAIN_ORDER = tuple(
    module.FAMILY for module in (openmp, blas, environment, threads, mkldnn)
)  # fmt: skip

EXPLANATIONS: dict[str, Explanation] = {
    explanation.code: explanation for family in FAMILIES for explanation in family.explanations
}
