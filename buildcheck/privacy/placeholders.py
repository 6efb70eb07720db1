"""Numbered stand-ins: the same name always gets the same one, and different names never do."""

import re
from collections import Counter
from collections.abc import Iterable

KINDS = {
    "user": "user names",
    "host": "host names",
    "image": "container images",
    "command": "remote commands",
    "dir": "private parts of paths",
    "file": "private parts of paths",
    "name": "names from your code",
    "address": "addresses",
    "id": "serials and UUIDs",
    "arguments": "the workload's arguments",
    "error": "the words of its errors",
}
PLACEHOLDER = re.compile(rf"\[({'|'.join(KINDS)})(\d{{1,9}})\]")


class Placeholders:
    def __init__(self, texts: Iterable[str]) -> None:
        """The numbers go on from those that an earlier redaction left in `texts`."""
        self.given: dict[tuple[str, str], str] = {}
        self._last: Counter[str] = Counter()
        for text in texts:
            for kind, number in PLACEHOLDER.findall(text):
                self._last[kind] = max(self._last[kind], int(number))

    def of(self, kind: str, name: str) -> str:
        if PLACEHOLDER.fullmatch(name) or name == "[secret]":
            return name
        if (kind, name) not in self.given:
            self._last[kind] += 1
            self.given[kind, name] = f"[{kind}{self._last[kind]}]"
        return self.given[kind, name]


def kinds_in(texts: Iterable[str]) -> list[str]:
    found = {kind for text in texts for kind, _ in PLACEHOLDER.findall(text)}
    return [title for kind, title in KINDS.items() if kind in found]
