"""The check marks of a feature list, in the shapes that they take on their way here."""

import re

ON, OFF = "\u2714", "\u2716"
CODE_PAGES = ("cp1252", "latin-1", "cp437", "cp850", "mac-roman", "cp1250", "cp1251")


def _garbled(mark: str) -> list[str]:
    raw = mark.encode()
    return [
        *(raw.decode(page) for page in CODE_PAGES),
        raw.decode("cp1252").encode().decode("cp1252", "replace"),  # misread twice
        *("".join(form % byte for byte in raw) for form in (r"\x%02x", "=%02X", "<%02X>", r"\%o")),
        *(form % ord(mark) for form in (r"\u%04x", "<U+%04X>")),
    ]


SPELLINGS = {
    **dict.fromkeys([*_garbled(ON), "\u2713", "\u2705", ":heavy_check_mark:"], ON),
    **dict.fromkeys(
        [*_garbled(OFF), "\u2715", "\u2717", "\u2718", "\u274c", ":heavy_multiplication_x:"], OFF
    ),
}
_SPELLING = re.compile("|".join(map(re.escape, SPELLINGS)))


def restore(text: str) -> str:
    return _SPELLING.sub(lambda found: SPELLINGS[found[0]], text)
