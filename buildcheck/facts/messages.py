"""Finds the messages of `messages.toml` in a log or an error."""

import re
from collections.abc import Callable, Iterator

import msgspec

from buildcheck import tables
from buildcheck.model.facts import State
from buildcheck.model.messages import Message

MOST_LOOKED_AT = 200  # occurrences of one message, counted from the end of the text
SHORTEST_CUT, MOST_LOST = 20, 2  # a selection often misses a line's last letters
OF_THE_BUILD = ("header-missing", "link-library-missing")  # problems that stop a compilation


class Problem(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Groups the messages of one problem. `own` and `shared` map their words to their source."""

    name: str
    own: dict[str, str] = {}  # messages that only MXNet prints
    shared: dict[str, str] = {}  # messages that other programs print too
    shows: dict[str, State] = {}  # the features of the build that a message proves
    fatal: bool = True
    subject: str | None = None  # a pattern for what follows the words; its groups are subjects
    unless: str | None = None  # a pattern for what follows them when they mean something else
    beside: tuple[str, ...] = ()  # a paste must also hold one of these
    loading: bool = False  # it counts only as the error of loading MXNet's library


PROBLEMS = tables.beside(__file__, dict[str, tuple[Problem, ...]])["problems"]
WORDS = tuple(words for problem in PROBLEMS for words in (*problem.own, *problem.shared))
Accept = Callable[[Problem, str, int], bool]  # whether these words count at this position


def positions(text: str, words: str) -> Iterator[int]:
    """Yield each index at which the words start, the last first."""
    start = len(text)
    for _ in range(MOST_LOOKED_AT):
        if (start := text.rfind(words, 0, start)) < 0:
            return
        yield start


def _spans(text: str, flat: str, joined: str, words: str) -> list[tuple[int, int]]:
    """Return where the words start and end, the last place first.

    If they are nowhere whole, look for them broken across lines, or without their last letters.
    """
    spans = [(at, at + len(words)) for at in positions(flat, words)]
    stem = words[:-MOST_LOST] if len(words) >= SHORTEST_CUT else words
    if spans or stem not in joined:
        return spans
    cut = re.search("\n?".join(map(re.escape, words)), text)
    cut = cut or re.search(f"{re.escape(stem)}{re.escape(words[-2])}?$", text, re.M)
    return [cut.span()] if cut else []


def _message(problem: Problem, words: str, after: list[str]) -> Message:
    named = (re.match(problem.subject, text) for text in after) if problem.subject else ()
    subjects = dict.fromkeys(subject for found in named if found for subject in found.groups())
    return Message(problem.name, words.lstrip(":, "), problem.fatal, tuple(subjects), len(after))


def find(text: str, accept: Accept) -> dict[str, Message]:
    """Map each problem to the first of its messages that the text holds. Ignore line breaks."""
    flat, joined, found = text.replace("\n", " "), text.replace("\n", ""), {}
    taken: set[int] = set()  # the words of a later row may be the end of an earlier row's
    for problem in PROBLEMS:
        for words in (*problem.own, *problem.shared):
            spans = _spans(text, flat, joined, words)
            ends = [
                end for start, end in spans if end not in taken and accept(problem, words, start)
            ]
            after = [flat[end : end + 500] for end in reversed(ends)]
            after = [t for t in after if not (problem.unless and re.match(problem.unless, t))]
            if after:
                found[problem.name] = _message(problem, words, after)
                taken.update(ends)
                break
    return found


def in_error(error: str, loading: bool = False) -> dict[str, Message]:
    """Find the fatal messages in an error of MXNet's. Set `loading` if its import raised it."""
    tidy = " ".join(error.split())
    return find(tidy, lambda problem, *_: problem.fatal and (loading or not problem.loading))


def warnings(log: str) -> tuple[Message, ...]:
    """Find the warnings in a run's log. Ignore errors, since the run survived them."""
    return tuple(find(log, lambda problem, *_: not problem.fatal).values())


def version(library: str, number: str) -> str:
    """Decode NVIDIA's number: 10020 is CUDA 10.2, 7605 is cuDNN 7.6.5, 90100 is cuDNN 9.1.0."""
    if library == "cuda":
        return f"{int(number[:-3])}.{int(number[-3:-1])}"
    return f"{number[0]}.{int(number[1:-2])}.{int(number[-2:])}"
