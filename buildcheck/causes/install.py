"""MXNet does not import, or a kernel crashes, hangs or computes wrongly."""

import shlex
from collections.abc import Iterator

from buildcheck import wording
from buildcheck.causes.base import Case, Explanation, Family, Suspect
from buildcheck.model.facts import Failure, Snapshot

TIMEOUT_HINT = "if the machine is merely slow, allow more time with --timeout"


def _python(build: Snapshot) -> str:
    return shlex.quote(build.python or "python")


def _import_failure(target: Snapshot, failure: Failure) -> Suspect:
    if failure.kind == "absent":
        return Suspect(
            code="mxnet-not-installed",
            summary="MXNet is not installed for this interpreter",
            details=(failure.message,),
            fix=(
                "name the interpreter, venv or source tree that has it: buildcheck diagnose PATH",
            ),
            untimed="blocker",
        )
    summaries = {
        "hang": "Importing MXNet hangs",
        "crash": "Importing MXNet crashes",
        "no-operator": "MXNet imports, but cannot add two numbers",
        "wrong-load": "Another libmxnet loads than the one named, so nothing was timed",
    }
    fixes = {
        "hang": TIMEOUT_HINT,
        "wrong-load": "find what imports mxnet at start-up, such as sitecustomize or a .pth file",
    }
    elsewhere = (
        f"PYTHONPATH={shlex.quote(target.package.rpartition('/')[0])} " if target.package else ""
    )
    program = "'import mxnet; mxnet.nd.ones(1).asnumpy()'"
    see = f"see the whole error: {elsewhere}{_python(target)} -X faulthandler -c {program}"
    if (target.python_version or "").startswith("2."):
        see = see.replace(" -X faulthandler", "")
    return Suspect(
        code="import-failed",
        summary=summaries.get(failure.kind, "Importing MXNet fails"),
        details=(failure.message,),
        fix=(fixes.get(failure.kind, see),),
        untimed="blocker",
    )


def _needs_bridge(target: Snapshot, failure: Failure) -> Suspect:
    minor = int((target.python_version or "3.0").split(".")[1])
    old_numpy_exists = minor <= 11
    details = (failure.message, "buildcheck bridged this inside its own workers, to measure.")
    if failure.message.startswith("SyntaxError"):
        return Suspect(
            code="import-failed",
            summary=f"MXNet {target.version} does not import on Python {target.python_version}",
            details=details,
            fix=("use Python 3.7 or older, or MXNet 1.3 or newer",),
            untimed="blocker",
        )
    install = "-m pip install 'numpy<1.24'"
    return Suspect(
        code="numpy-incompatible",
        summary=f"MXNet {target.version} does not import with NumPy {target.numpy_version} "
        f"on Python {target.python_version}",
        subjects=target.bridged,
        details=details,
        fix=(f"{_python(target)} {install}",)
        if old_numpy_exists
        else (f"use Python 3.11 or older, and there: python {install}",),
        untimed="blocker",
    )


def _kernel_failures(case: Case) -> Iterator[Suspect]:
    on_target = {n: f for n, r in case.results.items() if (f := r.target_samples.failure)}
    wrong = {name: f for name, f in on_target.items() if f.kind == "wrong-result"}
    stopped = {name: f for name, f in on_target.items() if name not in wrong}
    on_reference = {n: f for n, r in case.results.items() if (f := r.reference_samples.failure)}
    hung = any(failure.kind == "hang" for failure in stopped.values())
    blas = f"Its BLAS is {case.target.blas.title}"
    for code, failures, summary, fix in (
        (
            "wrong-result",
            wrong,
            "Computes wrongly",
            f"do not deploy this build. {blas}: try another",
        ),
        ("import-failed", stopped, "Imports, but cannot run", TIMEOUT_HINT if hung else ""),
        ("reference-failed", on_reference, "The reference fails on", ""),
    ):
        if failures:
            messages = dict.fromkeys(failure.message for failure in failures.values())
            retry = f"run it alone: --kernels {next(iter(failures))}"
            yield Suspect(
                code=code,
                summary=f"{summary}: {wording.kernel_listing(failures, 3)}",
                subjects=tuple(failures),
                predicts=tuple(failures),
                details=tuple(messages)[:3],
                fix=(fix or retry,),
                untimed="note" if code == "reference-failed" else "blocker",
            )


def detect(case: Case) -> Iterator[Suspect]:
    target, reference = case.target, case.reference
    if target.failure:
        yield _import_failure(target, target.failure)
    if target.unbridged_failure:
        yield _needs_bridge(target, target.unbridged_failure)
    if reference and reference.failure:
        yield Suspect(
            code="reference-failed",
            summary="The reference does not start, so nothing was timed against it",
            details=(reference.failure.message,),
            fix=("name another with --against, or another interpreter with --against-python",),
            untimed="note",
        )
    yield from _kernel_failures(case)


FAMILY = Family(
    detect=detect,
    explanations=(
        Explanation(
            "mxnet-not-installed",
            "The interpreter has no MXNet",
            "The examined Python finds no module named mxnet. With no TARGET, buildcheck examines "
            "the active venv or conda environment, or else python3 on PATH.",
            "None is needed: Python's own import search is asked.",
            "Name the interpreter, venv, source tree or wheel that you mean, or install MXNet.",
        ),
        Explanation(
            "import-failed",
            "MXNet fails, crashes or hangs",
            "`import mxnet`, or one of the kernels after it, raised an error, died of a signal or "
            "gave no answer within --timeout. Facts are still read from the library on disk, and "
            "the other kernels still run in a new process.",
            "None is needed: the finding quotes the error.",
            "Mend what the error names. A missing library wants its package installed, or its "
            "folder on LD_LIBRARY_PATH.",
        ),
        Explanation(
            "numpy-incompatible",
            "NumPy or Python is too new for this MXNet",
            "MXNet uses names that NumPy removed in 1.24 and 2.0, and distutils, which Python "
            "removed in 3.12. pip still picks such a NumPy.",
            "The import fails as it is, and succeeds once the worker restores those names.",
            "Install 'numpy<1.24', which needs Python 3.11 or older.",
        ),
        Explanation(
            "wrong-result",
            "A kernel disagrees with NumPy",
            "The build gave other numbers than plain NumPy for the same input. An old OpenBLAS on "
            "a CPU that it does not know can do this.",
            "The expected values are computed without any BLAS, so NumPy's own is not to blame.",
            "Do not deploy the build. If matrix products are among the wrong kernels, try "
            "--env OPENBLAS_CORETYPE=Haswell on a CPU with AVX2, or another BLAS.",
        ),
        Explanation(
            "reference-failed",
            "The reference does not run here",
            "The build that the target is compared with failed to import or to run a kernel. "
            "That says nothing against the target, but leaves it untimed there.",
            "None is needed: the finding quotes the error.",
            "The official wheels need the system's libgomp1 and libquadmath0, and 1.9 and later "
            "need Python 3. Otherwise choose another reference with --against.",
        ),
    ),
)
