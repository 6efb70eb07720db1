"""What the terminal shows without -v: the three things most worth doing, as fully as fits."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from buildcheck import wording
from buildcheck.model.results import Diagnosis, Finding
from buildcheck.render import answer
from buildcheck.render.commands import action, is_alternative

LINES, THINGS = 24, 3
SMALL_SHARE = 0.1
FOLDED_NOTES = ("s3-missing",)  # told in full only where nothing was timed
FOLDED_LINES = ("On a par", "GEMM", "Left out")  # of `answer.closing`; none qualifies the answer


def _worth(finding: Finding) -> int:
    if finding.kind == "blocker":
        return 3
    if finding.share:
        return 2 if finding.share >= SMALL_SHARE else 1
    return 2 if finding.gain or finding.grade == "measured" else 0


def chosen(diagnosis: Diagnosis) -> list[Finding]:
    """Every blocker, and others up to three. A gain whose fix is already there is no new thing."""
    picked: list[Finding] = []
    for finding in sorted(diagnosis.findings, key=_worth, reverse=True):
        if finding.kind == "note" or answer.heading(finding) == answer.NOT_SHOWN:
            continue
        told = {line for earlier in picked for line in earlier.fix}
        again = finding.kind == "tuning" and finding.fix and told.issuperset(finding.fix)
        if finding.kind == "blocker" or (len(picked) < THINGS and not again):
            picked.append(finding)
    return [finding for finding in diagnosis.findings if finding in picked]


def _without_other_ways(entry: answer.Entry, diagnosis: Diagnosis) -> answer.Entry:
    """A way that another finding shares has to stay, since that one points to it."""
    others = (f for f in diagnosis.findings if f is not entry.finding)
    shared = {action(line) for finding in others for line in finding.fix}
    fix = (way for way in entry.fix if not is_alternative(way) or action(way) in shared)
    return replace(entry, fix=tuple(fix))


def _without_hot_spots_if_proven(entry: answer.Entry) -> answer.Entry:
    """An experiment says more than samples do."""
    return replace(entry, hotspots=()) if entry.finding.grade == "proven" else entry


def drafts(diagnosis: Diagnosis, shown: Sequence[Finding]) -> Iterator[list[answer.Entry]]:
    """Ever shorter. The first entry gives way last, and a blocker never does."""
    draft = answer.entries(diagnosis, shown)
    yield draft
    for first_too, shorten in (
        (True, lambda entry: replace(entry, rerun="")),
        (False, lambda entry: replace(entry, proof="", bars=())),
        (False, lambda entry: replace(entry, hotspots=())),
        (True, _without_hot_spots_if_proven),
        (True, lambda entry: _without_other_ways(entry, diagnosis)),
        (False, lambda entry: replace(entry, details=())),
        (True, lambda entry: replace(entry, proof="")),
        (True, lambda entry: replace(entry, bars=entry.bars[:1])),
    ):
        draft = [
            shorten(entry) if (index or first_too) and entry.finding.kind != "blocker" else entry
            for index, entry in enumerate(draft)
        ]
        yield draft


def notes(diagnosis: Diagnosis, shown: Sequence[Finding]) -> dict[str, list[answer.Note]]:
    """Those that stay in sight. Where the verdict says "faster", so does the reason."""
    groups = answer.notes(diagnosis, shown=shown)
    kept = {
        heading: [note for note in group if note.finding.code not in FOLDED_NOTES]
        for heading, group in groups.items()
        if heading in answer.UNFOLDED
    }
    if diagnosis.verdict in ("faster", "mixed"):
        reasons = groups.get(answer.WHERE_FASTER, ())
        kept[answer.WHERE_FASTER] = [replace(note, details=()) for note in reasons]
    return {heading: group for heading, group in kept.items() if group}


def the_rest(diagnosis: Diagnosis, shown: Sequence[Finding]) -> str:
    """One line for all that was folded."""
    others = [f for f in diagnosis.findings if f.kind != "note" and f not in shown]
    codes = wording.listing(dict.fromkeys(finding.code for finding in others), 3)
    ruled_out = len(diagnosis.ruled_out)
    every_note = sum(map(len, answer.notes(diagnosis).values())) - ruled_out
    folded = every_note - sum(map(len, notes(diagnosis, shown).values()))
    counted = (
        (len(others), f"{wording.count(len(others), 'more finding')} ({codes})"),
        (folded, wording.count(folded, "note")),
        (ruled_out, f"{wording.count(ruled_out, 'suspect')} ruled out"),
    )
    return wording.listing(text for number, text in counted if number)
