"""Recovers the values that an older result holds only as text: in fixes, failures and findings.

The patterns are those of the releases that saved such results, so new wording needs none here.
"""

import re
from typing import Any

import msgspec

from buildcheck.model.remedies import QUOTED, Manual, Remedy, RunCommand
from buildcheck.model.results import Diagnosis

_WORD = rf"""(?:{QUOTED}|[^\s'"\\])+"""
_PROGRAMS = """
    apk apt apt-get chmod conda cp dnf docker export ldconfig ln mamba micromamba mkdir mv patchelf
    pacman pip pip3 rm sudo ulimit unset yum zypper
    """.split()
_SUBCOMMANDS = """
    cache check collector demo diagnose explain fleet inspect pick profile-diff references report
    """.split()
# How a command starts. A word that may also start a sentence needs more than its name.
_START = re.compile(
    rf"""(?:[A-Z_]+={_WORD}\ )*(?:
        (?:{"|".join(_PROGRAMS)})\ (?!(?:the|an?|it|its|is|does|has|lists)\ )
        | buildcheck\ (?:{"|".join(_SUBCOMMANDS)})\b
        | (?:cmake|env|make|rename|set)\ (?:[-'"/]|[A-Z_]+=)
        | (?=[/'~.$\[]|python|pypy){_WORD}\ -
        | {_WORD}\ -m\ pip\b
    )""",
    re.VERBOSE | re.DOTALL,
)
_LEAD = re.compile(r"^(?:then )?|: ")
_PIECE_OR_END = re.compile(
    rf"{QUOTED}|(?P<end>; | \(|, (?=(?:or|and|then|if|which|since) ))", re.DOTALL
)

_KILLED = re.compile(r"killed by (SIG\w+)")
_PLACE = re.compile(r"at (.*?, line \d+(?:: .*)?)")
_OUR_LINE = re.compile(
    r"(it )?exited with status \d+$|killed by SIG\w+$|killed by SIGKILL: the kernel ended it"
    r"|it gave \w+ nothing|it neither computed|no answer in \S+ s$|the process loaded"
    r"|it does not import on Python|its outputs differ"
)
_ENDING = re.compile(r"^(killed by SIG\w+|exited with status \d+): ")
_RUN_FAILED = re.compile(r"(?:with the profiler on|the workload cannot be run that way): (.*)")
_LOADER = re.compile(r"waits for data \d+% of the time, in (\w+)")
_PACKAGES = re.compile(r"the packages that hold most are (.*)")


def split_fix(fix: str) -> Remedy:
    """Split a fix into its command and the words around it. The remedy keeps the same text."""
    alternative, fix = fix.startswith("or "), fix.removeprefix("or ")
    for lead in _LEAD.finditer(fix):
        start = lead.end()
        if _START.match(fix, start) and fix.count("(", 0, start) == fix.count(")", 0, start):
            ends = (found.start() for found in _PIECE_OR_END.finditer(fix, start) if found["end"])
            end = next(ends, len(fix))
            return Remedy((RunCommand(fix[start:end]),), fix[:start], fix[end:], alternative)
    condition, colon, words = fix.rpartition(": ")
    return Remedy((Manual(words),), condition + colon, "", alternative)


def _of_a_failure(message: str) -> dict[str, Any]:
    places, quoted = [], []
    for line in message.splitlines():
        if place := _PLACE.fullmatch(line):
            places.append(place[1])
        elif not _OUR_LINE.match(line):
            quoted.append(_ENDING.sub("", line))
    killed = _KILLED.match(message)
    return {"signal": killed[1] if killed else None, "quoted": quoted, "places": places}


def _of_a_finding(summary: str, details: list[str]) -> dict[str, Any]:
    names = _LOADER.findall(summary)
    for listed in _PACKAGES.findall("\n".join(details)):
        names += re.findall(r"(\w+) \(", listed)
    return {"code_names": names, "costs_little": ", but the workload " in summary}


def _failed_runs(document: dict[str, Any]) -> list[dict[str, Any]]:
    """Find the errors that only a sentence of a diagnosis holds."""
    result = msgspec.convert(document, Diagnosis)
    tried = (found.experiment for found in (*result.findings, *result.ruled_out))
    sentences = [line.removesuffix(")") for line in result.not_measured]
    sentences += [experiment.confirmation for experiment in tried if experiment]
    errors = [error for sentence in sentences for error in _RUN_FAILED.findall(sentence)]
    return [{"kind": "error", "message": error, **_of_a_failure(error)} for error in errors]


def add_values(record: Any) -> None:
    """Add the keys that each part of a JSON document lacks, from that part's text."""
    if isinstance(record, list):
        for item in record:
            add_values(item)
    if not isinstance(record, dict):
        return
    add_values(list(record.values()))
    if isinstance(fix := record.get("fix"), list) and "remedies" not in record:
        lines = msgspec.convert(fix, list[str])
        record["remedies"] = msgspec.to_builtins(list(map(split_fix, lines)))
    if {"kind", "message", "frames"} == record.keys():
        record |= _of_a_failure(msgspec.convert(record["message"], str))
    if {"grade", "summary", "details"} <= record.keys() and "code_names" not in record:
        text = msgspec.convert([record["summary"], record["details"]], tuple[str, list[str]])
        record |= _of_a_finding(*text)
    if {"findings", "not_measured"} <= record.keys() and "failed_runs" not in record:
        record["failed_runs"] = _failed_runs(record)
