"""Reads a failure to load or link MXNet's library from R, the JVM, Perl, Julia or a program."""

import re
from collections.abc import Iterator
from dataclasses import replace
from posixpath import basename

from buildcheck import tables
from buildcheck.facts import messages
from buildcheck.facts.pasted import loader, prose
from buildcheck.facts.pasted.tracebacks import LONGEST_MESSAGE, LOOK_BACK, ImportFailure
from buildcheck.model.facts import Failure
from buildcheck.model.linking import Linking, MissingLibrary, UndefinedSymbol
from buildcheck.model.pasted import Program

LONGEST_ERROR, MOST_SYMBOLS = 2000, 5

_TABLE = tables.beside(__file__, dict[Program, tuple[str, ...]])
OPENINGS = {words: program for program, openings in _TABLE.items() for words in openings}
# A blank line, a stack frame, a prompt, or R's own next line.
_END = re.compile(r"\n(?:\n|at |Stacktrace|in \w{1,40}(?:\(| at )|Native library|Error|ERROR|\$ )")
_AFTER_IMPORT = re.compile(r"import mxnet.{0,200}\n.{0,200}\Z")
_JVM_FRAME = re.compile(r"\bat (?:org\.apache|ml\.dmlc|ai\.djl)\.mxnet\.")
_NEEDED = re.compile(r"(\S{1,200}),\sneeded\sby\s(\S{0,500}libmxnet\.so[.\d]{0,9}),\snot\sfound")
_REFERENCE = re.compile(r"\S{1,500}:\s(?:error:\s)?undefined\sreference\sto\s'?([^']{1,1000})'")
_JVM_CRASH = re.compile(r"\b(SIGILL) \(0x4\) at pc=(?s:.{0,1000}?)C \[libmxnet")
_R_CRASH = re.compile(r"(?:library|require)\(\W?mxnet\W?\)\s.{0,80}\s{0,2}\W{0,4}caught illegal op")


def _is_mxnets(program: Program, above: str, error: str, below: str) -> bool:
    if named := prose.last_named(error):
        return named == "mxnet"
    if program == "Java":
        return bool(_JVM_FRAME.search(below))
    if program == "linker":
        return True
    # The program may have any name, so it is MXNet's by what stands above, and by what it lacks.
    ours = program == "program" and prose.last_named(above) == "mxnet"
    return ours and bool(loader.DEPENDENCY.search(error))


def _loading(text: str, start: int, program: Program) -> ImportFailure | None:
    above, below = text[max(0, start - LOOK_BACK) : start], text[start : start + LONGEST_ERROR]
    error = _END.split(below, 1)[0]
    if program == "program":
        line = above.rpartition("\n")[2]
        if re.search(r"(?:Error|error|dlopen\(.*\)):", line):  # a binding is passing it on
            return None
        error = f":{line}{error}"
    if not _is_mxnets(program, above, error, below) or not prose.is_stated(text, start, start + 9):
        return None
    # Julia puts no colon before the loader's words.
    complaint = loader.complaint(re.sub(r'"\s', '": ', error + "\n"))
    # Where a row of the table knows the error, it says more than the symbol's name does.
    if program == "program" and (not complaint or messages.in_error(error)):
        return None
    if complaint and program == "program" and _AFTER_IMPORT.search(above):
        return ImportFailure("loader error", Failure("error", complaint[0]), complaint[1])
    message, linking = complaint or (" ".join(error.split())[:LONGEST_MESSAGE], Linking())
    return ImportFailure("loader error", Failure("error", message), linking, program=program)


def _linking(text: str, flat: str) -> ImportFailure | None:
    """Read a linker's error. A library that is not found outranks the undefined references."""

    def matches(words: str, pattern: re.Pattern[str]) -> Iterator[re.Match[str]]:
        for at in reversed(list(messages.positions(flat, words))):
            word = flat.rfind(" ", max(0, at - LOOK_BACK), at) + 1
            if found := pattern.match(text, word, at + LONGEST_ERROR):
                yield found

    if needed := {found[1]: found for found in matches(", needed by ", _NEEDED)}:
        first = next(iter(needed.values()))
        linking = Linking(missing=tuple(MissingLibrary(basename(name)) for name in needed))
    elif names := {
        found[1].replace("\n", " "): found
        for label in ("", " error:")  # of GNU ld, and of gold
        for found in matches(f"libmxnet.so:{label} undefined ref", _REFERENCE)
    }:
        first = next(iter(names.values()))
        linking = Linking(undefined=tuple(map(UndefinedSymbol, list(names)[:MOST_SYMBOLS])))
    else:
        return None
    failure = Failure("error", f"ld: {' '.join(first[0].split())}"[:LONGEST_MESSAGE])
    return ImportFailure("linker error", failure, linking, position=first.end(), program="linker")


def _crash(text: str) -> ImportFailure | None:
    crashes: tuple[tuple[str, re.Pattern[str], Program], ...] = (
        ("SIGILL", _JVM_CRASH, "Java"),
        ("caught illegal", _R_CRASH, "R"),
    )
    for words, pattern, program in crashes:
        for at in messages.positions(text, words):
            if pattern.search(text, max(0, at - LOOK_BACK), at + LONGEST_ERROR):
                failure = Failure("crash", "killed by SIGILL", signal="SIGILL")
                return ImportFailure("crash", failure, position=at, program=program)
    return None


def _rank(found: ImportFailure) -> tuple[bool, bool, int]:
    known = messages.in_error(found.failure.message, loading=True)
    return found.linking != Linking(), bool(known), found.position


def read(text: str) -> ImportFailure | None:
    """Find the last failure that says why. One error often brings others that do not."""
    flat = text.replace("\n", " ")
    found = [
        replace(failure, position=start + len(words))
        for words, program in OPENINGS.items()
        for start in messages.positions(flat, words)
        if (failure := _loading(text, start, program))
    ]
    found += filter(None, [_linking(text, flat), _crash(text)])
    # dyld's words also stand in the middle of a binding's error.
    outer = {f.failure for f in found if f.program != "program"}
    found = [f for f in found if f.program != "program" or f.failure not in outer]
    return max(found, key=_rank, default=None)
