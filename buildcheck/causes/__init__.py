"""One module per family of causes: detection, predicted kernels, experiment, fix, explanation.

To add a family, write a module that defines `FAMILY` (see `base.Family`), and name it in `MODULES`.
"""

from dataclasses import replace
from importlib import import_module

from buildcheck.causes.base import Case, Explanation, Family, Suspect
from buildcheck.causes.build import gpu
from buildcheck.model.results import Kind

# Experiments on a gap run in this order, each with the proven changes before it in place, so the
# order decides the shares. Threads come first because they scale everything else; the catch-all
# searches, of the environment and then of the places that samples show, come last.
MODULES = (
    "install.conflicts",
    "install.linking",
    "install.crashes",
    "install.failures",
    "install.run_time",
    "install.unofficial",
    "build.gpu",
    "build.openmp",
    "settings.affinity",
    "settings.threads",
    "build.blas",
    "build.mkldnn",
    "build.images",
    "settings.environment",
    "build.flags",
    "build.compiler",
    "build.capabilities",
    "build.listings",
    "build.pasted",
    "build.pasted_pair",
    "workload.scripts",
    "workload.loading",
    "workload.numbers",
    "workload.layout",
    "workload.dispatch",
    "workload.small_gpu",
    "workload.models",
    "workload.pasted_profile",
    "places",
    "remainder",
)
FAMILIES: tuple[Family, ...] = tuple(import_module(f"{__name__}.{name}").FAMILY for name in MODULES)
EXPLANATIONS: dict[str, Explanation] = {
    explanation.code: explanation for family in FAMILIES for explanation in family.explanations
}


def _on_gpu(suspect: Suspect, case: Case) -> Suspect:
    why = "This concerns the CPU, and a GPU was timed."
    if suspect.code == "debug-build":
        why, slows_kernels = gpu.unoptimised(case.target)
        if slows_kernels:
            return replace(suspect, details=(*suspect.details, why))
    kind: Kind | None = "note" if suspect.untimed else None
    details = (*suspect.details, why)
    return replace(suspect, details=details, predicts=(), change=None, differs=False, untimed=kind)


def _as_notes(family: Family) -> Family:
    return Family(family.explanations, lambda case: (_on_gpu(s, case) for s in family.detect(case)))


def families(case: Case) -> list[Family]:
    """On a GPU, what slows only the CPU's kernels is a fact, and never a suspect."""
    if case.target.framework != "mxnet":
        return [family for family in FAMILIES if family.any_framework]
    return [_as_notes(family) if case.on_gpu and family.cpu_only else family for family in FAMILIES]


def families_by_stage(case: Case) -> list[Family]:
    """The order of the experiments on the target alone."""
    return sorted(families(case), key=lambda family: family.stage)
