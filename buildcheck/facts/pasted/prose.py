"""Tells what a writer states from what they ask, suggest or have commented out."""

import re
from collections.abc import Iterable
from typing import TypeVar

REACH = 200
_SUGGESTS = re.compile(
    r"\b(?:should|shall|would|try|trying|maybe|perhaps|if|unless|whether|suggest\w*|recommend\w*"
    r"|instead of|going to|plan to|want to|(?:will|can|could) (?:i|you)|(?:i|you) (?:will|can)"
    r"|(?:not|\w+n't|never) (?:use|used|run|pass|set|tried))\b",
)
# A sentence goes on past a line end only if the next line starts in lower case.
_SENTENCE_END = re.compile(r"\?|[.!:](?=\s)|\n(?![a-z]+[ ?])")
_SENTENCE_BREAK = re.compile(r"[.?!] |\n")

Value = TypeVar("Value")


def is_stated(text: str, start: int, end: int) -> bool:
    before = text[max(0, start - REACH) : start]
    line = before.rpartition("\n")[2]
    if line.startswith(("#", "//")) or " # " in line:
        return False
    if _SUGGESTS.search(_SENTENCE_BREAK.split(line)[-1].lower()):
        return False
    if text[end - 1] in ".!" or (not line and text[end : end + 1] == "\n"):
        return True
    closing = _SENTENCE_END.search(text, end, end + REACH)
    return not closing or closing[0] != "?"


def sole(values: Iterable[Value]) -> Value | None:
    """The value, if every mention agrees on it."""
    distinct = set(values)
    return distinct.pop() if len(distinct) == 1 else None


def squeezed(text: str) -> str:
    """Without white space, a message reads the same wherever its lines were broken."""
    return text.replace("\n", "").replace(" ", "")
