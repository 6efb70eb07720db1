"""Tells a word of buildcheck's own sentence from a password that is spelt like it.

"It is ${DB_PASSWORD} than the reference" would spoil the sentence, and give the password away.
In doubt, the word is taken for the password.
"""

import re
from collections.abc import Iterable

from buildcheck.privacy import vocabulary

_BEFORE = re.compile(r"(?:^|(\S+) )(?:--[a-z-]*)?\Z")
_AFTER = re.compile(r"\S*(?: \S+)?")
# Our sentences quote other programs after a colon, or in brackets.
_QUOTING = re.compile(r": |\([^)]*\Z")


def is_word(found: re.Match[str]) -> bool:
    return found[0].lower() in vocabulary.ORDINARY_WORDS


class OwnWords:
    def __init__(self, foreign: Iterable[str]) -> None:
        """`foreign` are the texts that buildcheck did not write, and that a sentence may repeat."""
        self._lines = {line.strip() for text in foreign for line in text.splitlines()}

    def outside_quotes(self, found: re.Match[str]) -> bool:
        return not _QUOTING.search(found.string[: found.start()]) and self.not_repeated(found)

    def not_repeated(self, found: re.Match[str]) -> bool:
        """Whether it stands among ordinary words, and beside none that it has in a foreign text."""
        word, start = found[0], found.string[: found.start()]
        if not is_word(found) or word in self._lines:
            return False
        before, after = _BEFORE.search(start[-100:]), _AFTER.match(found.string, found.end())
        if not (before and after):
            return False
        phrases = {before[0] + word, word + after[0]} - {word}
        repeated = any(phrase in line for phrase in phrases for line in self._lines)
        return bool(phrases) and not repeated and all(map(vocabulary.ordinary, phrases))
