"""The workload itself fails, or one of its operators is slower for no reason that was found."""

from collections.abc import Iterator

from buildcheck.causes.base import Case, Explanation, Family, Suspect
from buildcheck.causes.install import crashes, run_time
from buildcheck.model.facts import Failure
from buildcheck.model.failures import exception_of
from buildcheck.model.kernels import WORKLOAD

ENDINGS = {"hang": "hangs", "crash": "crashes", "wrong-load": "loads another MXNet"}


def _fix(failure: Failure, alike: bool) -> str:
    if failure.kind == "hang":
        return "if it is only slow to get there, allow more time with --timeout"
    if "EOFError" in failure.message:
        return "it gets no input here: pass what it asks for as arguments, after --"
    if alike and "No such file" in failure.message:
        return "give it that file by its absolute path; a container sees only what --mount shows it"
    if alike:
        return "mend the script, or pass it the arguments that it needs after --"
    return "run it by itself on this build, to see the whole error"


def _alike(ours: Failure, theirs: Failure) -> bool:
    """Whatever the exception's class, which Python 2 and 3 name differently."""
    if ours.kind != theirs.kind:
        return False
    return ours.kind == "hang" or exception_of(ours).text == exception_of(theirs).text


def detect(case: Case) -> Iterator[Suspect]:
    timed = case.results.get(WORKLOAD)
    if not timed:
        return
    failure, theirs = timed.target_samples.failure, timed.reference_samples.failure
    if not failure:
        if theirs:
            yield Suspect(
                code="reference-failed",
                summary=f"The workload {ENDINGS.get(theirs.kind, 'fails')} on the reference",
                subjects=(WORKLOAD,),
                details=tuple(theirs.message.splitlines()),
                fix=(
                    "compare with a build that runs it, using --against"
                    if case.same_work
                    else "run the reference's script or command by itself, and mend what stops it",
                ),
                untimed="note",
            )
        return
    if run_time.explains(case.target, failure):
        return
    alike = theirs is not None and _alike(failure, theirs)
    ending = ENDINGS.get(failure.kind, "fails")
    where = "both builds" if theirs else "this build"
    if case.target.framework != "mxnet":
        where = "both sides" if theirs else "the target"
    details = [*failure.message.splitlines(), *crashes.likely_reason(failure)]
    if theirs and not alike:
        where += ", in different ways"
        first_line = theirs.message.partition("\n")[0]
        details.append(f"On the reference it fails otherwise: {first_line}")
    yield Suspect(
        code="workload-failed",
        summary=f"The workload {ending} on {where}",
        subjects=(WORKLOAD,),
        details=tuple(details),
        predicts=(WORKLOAD,),
        fix=(_fix(failure, alike),),
        untimed="blocker",
    )


FAMILY = Family(
    detect=detect,
    any_framework=True,
    explanations=(
        Explanation(
            "workload-failed",
            "The script or model does not run",
            "It raised an error, exited with a status other than 0, was killed by a signal, or "
            "sat idle for as long as --timeout allows. It runs in your working "
            "folder, on the target's interpreter, with nothing on its standard input.",
            "It is run on both sides. A failure that they share is not the build's.",
            "Mend what its own error names. Its arguments go after --.",
        ),
        Explanation(
            "operator-slower",
            "One operator is slower than on the reference",
            "One row of the operator table holds most of the gap, and no experiment on the build "
            "or its variables closed it. That is usually a change between two versions.",
            "That operator alone is timed on both sides, with the workload's own shapes and "
            "settings.",
            "Use the version that is faster, or write that step with another operator.",
        ),
    ),
)
