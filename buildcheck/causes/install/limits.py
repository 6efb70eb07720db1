"""Tells whether a `ulimit` limit accounts for a failure."""

from collections.abc import Sequence

from buildcheck.causes.base import Suspect
from buildcheck.model import limits
from buildcheck.model.facts import Failure, Snapshot
from buildcheck.model.failures import signal_of

# MXNet, NumPy and their BLAS reserve far more than they use: buffers and stacks for each CPU.
RESERVED, RESERVED_FOR_A_CPU = 1 << 30, 256 << 20


def _is_tight(build: Snapshot, name: str) -> bool:
    if name in limits.MEMORY:
        cpus = build.host.allowed_cpus if build.host else 1
        needed = RESERVED + cpus * RESERVED_FOR_A_CPU + (build.library_size or 0)
        return build.limits[name] < needed
    return name != "processes" or build.limits[name] < limits.USUAL_PROCESSES


def _possible(build: Snapshot, failure: Failure) -> list[str]:
    if named := limits.reached(failure.message, build.limits):
        return named
    # An OpenBLAS that is refused memory dies or tries for ever, and one refused a thread sends INT.
    if failure.kind == "hang" or signal_of(failure) in ("SIGSEGV", "SIGABRT"):
        return [name for name in limits.MEMORY if name in build.limits]
    interrupted = signal_of(failure) == "SIGINT" or "KeyboardInterrupt" in failure.message
    return limits.reached("pthread_create", build.limits) if interrupted else []


def to_blame(build: Snapshot, failure: Failure) -> list[str]:
    return [name for name in _possible(build, failure) if _is_tight(build, name)]


def doubt(build: Snapshot, failure: Failure) -> tuple[str, ...]:
    """Mention the limits that could cause such a failure, even if they should be enough."""
    if names := _possible(build, failure):
        return (f"It may also have reached {limits.described(names, build.limits)}.",)
    return ()


def suspect(build: Snapshot, failure: Failure, kernels: Sequence[str] = ()) -> Suspect:
    names = to_blame(build, failure)
    certain = limits.reached(failure.message, build.limits)
    options = [f"ulimit {limits.LIMITS[name].option}" for name in names]
    details = [failure.message]
    if set(names) & set(limits.MEMORY):
        details.append("MXNet reserves far more memory than it uses, and this limit counts it all.")
    return Suspect(
        code="import-failed",
        summary=f"MXNet {'is' if certain else 'is most likely'} stopped by "
        + limits.described(names, build.limits),
        subjects=(*options, *kernels),
        predicts=tuple(kernels),
        details=tuple(details),
        fix=(
            f"raise {' and '.join(options)} where it is set, such as a shell profile, a wrapper "
            "or job script, or /etc/security/limits.conf; then start a new shell",
        ),
        untimed="blocker",
    )
