"""Turns suspects, their experiments and the timings into graded, ranked findings."""

import math
from collections.abc import Iterator, Mapping, Sequence

from msgspec.structs import replace

from buildcheck import causes, wording
from buildcheck.causes import fixes
from buildcheck.causes.base import Case, Suspect
from buildcheck.causes.build import pasted
from buildcheck.diagnosis.experiments import leftover
from buildcheck.diagnosis.experiments.account import SMALLEST_SHARE, Account
from buildcheck.diagnosis.experiments.experiment import Trial, costs
from buildcheck.diagnosis.experiments.search import Tested
from buildcheck.model import kernels
from buildcheck.model.kernels import WORKLOAD
from buildcheck.model.results import Experiment, Finding, Grade, KernelResult, Kind, Status
from buildcheck.model.variables import ALLOW_LIST, CPUS, is_staged
from buildcheck.targets import shell

KINDS = ("blocker", "slowdown", "tuning", "note")
GRADES = ("proven", "measured", "observed")
MOST_OF_THE_GAP = 0.5


def gaps_of(results: Mapping[str, KernelResult], status: Status) -> dict[str, float]:
    return {
        name: abs(math.log(result.ratio))
        for name, result in results.items()
        if result.status == status and result.ratio
    }


def _finding(suspect: Suspect, kind: Kind, grade: Grade, experiment: Experiment | None) -> Finding:
    return Finding(
        code=suspect.code,
        kind=kind,
        grade=grade,
        summary=suspect.summary,
        subjects=suspect.subjects,
        fix=suspect.fix,
        details=suspect.details,
        experiment=experiment,
    )


def _rebuild_outlook(helped: Sequence[str], case: Case, proven: bool) -> tuple[str, ...]:
    headline = [n for n, r in case.results.items() if r.ratio and kernels.KERNELS[n].headline]
    gains = [name for name in headline if name in helped] or helped
    verb = "would" if proven else "should"
    lines = [f"A rebuild {verb} speed up {wording.kernel_listing(gains)}."]
    if others := [name for name in headline if name not in helped]:
        lines.append(f"It shows no gain for {wording.kernel_listing(others)}.")
    return (" ".join(lines),)


def proven_finding(entry: Tested, case: Case) -> Finding:
    suspect, trial, change = entry.suspect, entry.trial, entry.suspect.change
    assert trial and change
    experiment = trial.experiment
    helped = {r.name: r.ratio for r in experiment.kernels if r.status == "slower" and r.ratio}
    details = [*suspect.details, *(suspect.kernel_details.get(name, "") for name in helped)]
    is_cause = entry.for_gap and not entry.compensates
    if entry.compensates:
        details.append(f"This is no cause of the gap: {entry.compensates}.")
    slows = [] if is_cause else costs(experiment)
    if slows:
        slowed = wording.kernel_listing(result.name for result in slows)
        details.append(f"The change is a trade: it slows {slowed}.")
    if suspect.needs_rebuild:
        details += _rebuild_outlook(list(helped), case, proven=True)
    if trial.unrecorded:
        names = wording.listing(trial.unrecorded)
        details.append(f"To rerun it, first set {names} in your shell: values are not recorded.")
    if entry.after_others:
        details.append("Timed with the changes proven before it in place.")
    named = [subject for name in helped for subject in suspect.kernel_subjects.get(name, ())]
    advisable = change.side == "target" and change.lasting and not slows
    alone: Kind = "tuning" if entry.compensates else suspect.alone or "note"
    kind: Kind = "slowdown" if is_cause else "note" if slows else alone
    return replace(
        _finding(suspect, kind, "proven", experiment),
        subjects=tuple(dict.fromkeys([*suspect.subjects, *named])),
        kernels=tuple(helped),
        details=tuple(filter(None, details)),
        gain=helped[kernels.deciding(helped)[0]],
        settings={
            name: value
            for name, value in change.variables.items()
            if advisable and (value is None or name in ALLOW_LIST) and not is_staged(value)
            if name != CPUS
        },
    )


def _fits_pattern(suspect: Suspect, case: Case, left: Mapping[str, float]) -> bool:
    """What it predicts is slow, and nothing else is, apart from what other causes explain."""
    if WORKLOAD in left:  # its operators stand in for the kernels
        fits = case.mix.gap_in(suspect.predicts) >= MOST_OF_THE_GAP
        return fits and suspect.untimed == "slowdown"
    timed = [name for name, result in case.results.items() if result.ratio]
    predicted = [name for name in timed if name in suspect.predicts]
    slow = [name for name in predicted if case.results[name].status == "slower"]
    controls = [name for name in timed if name not in suspect.predicts]
    # A lack that is not known to cost speed needs most of its pattern, and a control.
    convincing = suspect.untimed == "slowdown" or (2 * len(slow) >= len(predicted) and controls)
    return bool(convincing) and bool(left) and all(name in suspect.predicts for name in left)


def _cost_to_workload(suspect: Suspect, case: Case) -> str | None:
    """Why a difference between the sides does not matter to the workload, if it does not."""
    timed = case.results.get(WORKLOAD)
    if not timed or not timed.ratio or not suspect.predicts or suspect.untimed != "slowdown":
        return None
    if not case.mix.touched_by(suspect.predicts):
        share = case.mix.time_in(suspect.predicts)
        little = f"only {share:.0%}" if share >= 0.01 else "under 1%"
        return f"but the workload spends {little} of its time in what that slows"
    if timed.status not in ("on-par", "faster"):
        return None
    if timed.ratio < 1.005:
        return "but the workload is no slower than on the reference"
    return f"but the workload takes only {timed.ratio - 1:.0%} longer than on the reference"


def _unproven(
    suspect: Suspect, trial: Trial | None, case: Case, account: Account, left: dict[str, float]
) -> Finding:
    """Grades a fact that no experiment proved. A `measured` one takes its part out of `left`."""
    assert suspect.untimed
    experiment = trial.experiment if trial else None
    if experiment and experiment.outcome == "ruled-out":
        return _finding(suspect, "note", "observed", experiment)
    finding = _finding(suspect, suspect.untimed, "observed", experiment)
    change, sources = suspect.change, case.target.variable_sources
    if trial and change and suspect.fix == shell.applying(change.variables, sources):
        # The advice is the very setting that just did harm, or did nothing.
        if trial.experiment.outcome == "harmful" or trial.no_effect:
            return replace(finding, kind="note", fix=())
    if suspect.differs and (but := _cost_to_workload(suspect, case)):
        return replace(finding, kind="note", summary=f"{suspect.summary}, {but}")
    predicted = set(suspect.predicts)
    if case.mix.touched_by(suspect.predicts):
        predicted.add(WORKLOAD)
    statuses = {r.status for name, r in case.results.items() if name in predicted and r.ratio}
    slow = {name: part for name, part in left.items() if name in predicted}
    if suspect.untimed == "blocker":
        return replace(finding, kernels=suspect.predicts)
    if not suspect.differs or not any(result.ratio for result in case.results.values()):
        return finding
    if not predicted:
        return finding
    if not statuses:
        untimed = "None of the kernels that it would slow was timed."
        return replace(finding, details=(*finding.details, untimed))
    if not slow:
        return finding if statuses == {"inconclusive"} else replace(finding, kind="note")
    spent = WORKLOAD in slow and account.room(suspect.predicts) < SMALLEST_SHARE
    if spent or not _fits_pattern(suspect, case, left):
        doubt = f"It may bear on {wording.kernel_listing(slow, 3)}, but nothing shows that it does."
        return replace(finding, kernels=tuple(slow), details=(*finding.details, doubt))
    share = account.claim_remainder(slow, suspect.predicts)
    if WORKLOAD in left and account.rest >= SMALLEST_SHARE:
        left[WORKLOAD] = math.log1p(account.rest * ((case.results[WORKLOAD].ratio or 1) - 1))
    else:
        left.clear()
    outlook = _rebuild_outlook(list(slow), case, proven=False) if suspect.needs_rebuild else ()
    return replace(
        finding,
        kind="slowdown",
        grade="measured",
        kernels=tuple(slow),
        share=share,
        details=(*finding.details, *outlook),
    )


def _same_matter(entry: Tested, suspect: Suspect) -> bool:
    overlap = set(entry.suspect.subjects) & set(suspect.subjects)
    return entry.suspect.code == suspect.code and (bool(overlap) or suspect.code != "env-slowdown")


def _outranked(suspect: Suspect, suspects: Sequence[Suspect]) -> bool:
    """A lack that was seen to stop the program needs no second, milder finding."""
    return suspect.untimed != "blocker" and any(
        (other.code, other.untimed) == (suspect.code, "blocker")
        and set(other.subjects) <= set(suspect.subjects)
        for other in suspects
    )


def grade(
    case: Case, tested: Sequence[Tested], left: Mapping[str, float], searched: bool = True
) -> Iterator[Finding]:
    """`left` is the part of the gap that the experiments did not close."""
    account, left = Account(gaps_of(case.results, "slower"), case.mix), dict(left)
    if not case.compares_builds:  # `unlike.py` tells of it
        left.clear()
    for entry in tested:
        if entry.proven and (change := entry.suspect.change):
            share = account.claim(entry.closed, entry.suspect.predicts, change.side == "target")
            yield replace(proven_finding(entry, case), share=share)
        elif entry.suspect.unsettled and not entry.refuted:
            found = _finding(entry.suspect, "slowdown", entry.suspect.unsettled, entry.experiment)
            yield replace(found, kernels=(WORKLOAD,)) if found.grade == "measured" else found
        elif entry.experiment is None and entry.suspect.untimed:
            yield _finding(entry.suspect, entry.suspect.untimed, "observed", None)
    suspects = [s for family in causes.families(case) for s in family.detect(case)]
    for suspect in suspects:
        its = [entry for entry in tested if _same_matter(entry, suspect)]
        settled = any(entry.proven for entry in its) or _outranked(suspect, suspects)
        if suspect.untimed and not settled:
            suspect = fixes.in_users_shell(case.target, suspect)
            trial = its[-1].trial if its else None
            yield _unproven(pasted.with_defaults(suspect, case), trial, case, account, left)
    yield from leftover.findings(case, account, left, searched)


def ruled_out(tested: Sequence[Tested]) -> Iterator[Finding]:
    for entry in tested:
        if entry.experiment and entry.experiment.outcome == "ruled-out":
            yield replace(_finding(entry.suspect, "note", "measured", entry.experiment), fix=())


def unsettled(tested: Sequence[Tested]) -> Iterator[str]:
    """Guesses whose experiments showed nothing either way, and so appear in no finding."""
    for entry in tested:
        experiment = entry.experiment
        if experiment and not (entry.suspect.untimed or entry.suspect.unsettled):
            if experiment.outcome == "inconclusive":
                yield f"the effect of {experiment.change} (inconclusive)"
            elif experiment.outcome in ("not-applied", "harmful"):
                yield f"the effect of {experiment.change} ({experiment.confirmation})"


def _workload_cost(finding: Finding, timed: KernelResult | None) -> float:
    """The log of how many times as long it makes the workload take."""
    if not timed or WORKLOAD not in finding.kernels:
        return 0.0
    if finding.share and timed.ratio:
        return finding.share * math.log(timed.ratio)
    return math.log(finding.gain or 1)


def rank(findings: Sequence[Finding], workload: KernelResult | None = None) -> tuple[Finding, ...]:
    """By kind; then by cost to the workload, by share of the gap, or else by measured size."""
    return tuple(
        sorted(
            findings,
            key=lambda finding: (
                KINDS.index(finding.kind),
                finding.kind == "slowdown" and not finding.kernels,
                finding.code == "unexplained",
                -_workload_cost(finding, workload),
                -(finding.share or 0),
                GRADES.index(finding.grade),
                -(finding.gain or 0),
            ),
        )
    )
