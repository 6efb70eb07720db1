"""Finds paths in text, and keeps only their well-known components."""

import re
from collections.abc import Iterable

from buildcheck.privacy import vocabulary
from buildcheck.privacy.identities import PUBLIC_HOST
from buildcheck.privacy.placeholders import PLACEHOLDER, Placeholders

ROOTED = re.compile(r"[/\\~]|\.\.?[/\\]|[A-Za-z]:[/\\]|-(?:[ILB]|isystem)/|\$")
ANCHOR = re.compile(r"[A-Za-z]:|-(?:[ILB]|isystem)")
VARIABLE = re.compile(r"""'?"\$\w+"'?|\$\{\w+\}|\$[A-Z_]+|\[secret\]""")
LIBRARY = re.compile(r"(lib|ld-)[\w+.-]*\.(so|a|dll|dylib)(\.\d+)*")
SOURCE_FILE = re.compile(r"[\w-]+\.(cc|cu|cuh|h|hpp|cpp)")
EXTENSION = re.compile(r"\.(py|so|txt|log|json|zip|whl|mk|md|sh|cc|h|rec|params)$")
HOMES = ("home", "users")

_LETTER = r"""(?:'?"\$\w+"'?|[^\s/\\:;,='"`()<>|]|(?<=\w)['=,](?=\w)|\([\w .-]{1,40}\))"""
_WORD = rf"{_LETTER}{{1,255}}"
# A space is part of a folder's name if the path goes on after it, unless an option follows.
_SPACED = rf"(?!\S{{0,255}}\.(?:so|py)\b){_WORD}(?:,? (?!--?\w|~|\.\.?/){_WORD}){{1,6}}(?=[/\\]\S)"
# Where it ends the path, only a capital tells the rest of the name from the sentence.
_LAST = rf"{_WORD}(?: [A-Z][^\W_]*\b(?![=:_/\\]))*"
QUOTED = re.compile(r"""(?<!\w)(['"])((?:~?/|[A-Za-z]:\\)(?:(?!\1|: ).){1,999})\1""")


def whole_paths(text: str) -> list[str]:
    """The paths in a value that holds nothing else, such as a library or a search path."""
    pieces = re.split(r"(?<!\b[A-Za-z]):|;| (?=/)", text)
    return [piece for piece in pieces if ROOTED.match(piece)]


def quoted_paths(text: str) -> list[str]:
    return [path for found in QUOTED.finditer(text) for path in whole_paths(found[2])]


def _is_public(component: str, parent: str) -> bool:
    rest = VARIABLE.sub("", PLACEHOLDER.sub("", component))
    known = vocabulary.well_known(rest) or bool(PUBLIC_HOST.fullmatch(component))
    return known or (parent.endswith("-packages") and vocabulary.public_package(rest))


class Paths:
    def __init__(self, placeholders: Placeholders, whole: Iterable[str]) -> None:
        """`whole` are paths whose ends are certain. They teach the names that hold spaces."""
        self._placeholders = placeholders
        odd = {
            spelling
            for path in whole
            for name in re.split(r"[/\\]", path)[1:]
            if name.strip() and not re.fullmatch(_WORD, name)
            for spelling in (name, name.replace("'", "'\"'\"'"))
        }
        known = "".join(rf"{re.escape(name)}(?!\w)|" for name in sorted(odd, key=len, reverse=True))
        self._pattern = re.compile(
            rf"(?:\b[A-Za-z]:(?=[/\\])|(?<![\w.-])(?:{known}{_WORD}))?"
            rf"(?:[/\\]+(?:{known}{_SPACED}|{_LAST}))+"
        )

    def _component(self, name: str, parent: str, last: bool) -> str:
        stand_in = self._placeholders.of
        if name and parent.lower() in HOMES and not VARIABLE.fullmatch(name):
            return stand_in("user", name)
        if re.fullmatch(r"~.+", name):
            return "~" + stand_in("user", name[1:])
        own_source = SOURCE_FILE.fullmatch(name) and parent and vocabulary.well_known(parent)
        if _is_public(name, parent) or (last and (LIBRARY.fullmatch(name) or own_source)):
            return name
        for kind in ("user", "name"):
            if (kind, name) in self._placeholders.given:
                return stand_in(kind, name)
        if last and (extension := EXTENSION.search(name)):
            return stand_in("file", name[: extension.start()]) + extension[0]
        return stand_in("dir", name)

    def hidden_path(self, path: str) -> str:
        """For what is known to be a path, even a bare file name."""
        parts = re.split(r"([/\\]+)", path)
        names = parts[::2]
        for index, name in enumerate(names):
            if index or not ANCHOR.fullmatch(name):
                parent = names[index - 1] if index else ""
                parts[2 * index] = self._component(name, parent, index == len(names) - 1)
        return "".join(parts)

    def _path(self, found: re.Match[str]) -> str:
        path = found[0].rstrip(".")
        names = re.split(r"[/\\]+", path)
        # Not every slash makes a path: and/or, GFLOP/s, N/A.
        telling = (n for n in names if len(n) > 2 and n[0] not in "[0123456789")
        if not (
            ROOTED.match(path)
            or EXTENSION.search(path)
            or any(name != "and" and vocabulary.well_known(name) for name in telling)
        ):
            return found[0]
        return self.hidden_path(path) + found[0][len(path) :]

    def hidden(self, text: str) -> str:
        return self._pattern.sub(self._path, text) if "/" in text or "\\" in text else text
