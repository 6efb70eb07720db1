"""Merges the proven settings into a file of variables. Every other line stays as it is.

Shells, Docker and dotenv libraries read such a file differently, but in all of them the last
assignment wins. So a line that is not plainly one assignment is left alone, and overridden below.
"""

import codecs
import re
from collections.abc import Mapping, Sequence

from buildcheck import wording
from buildcheck.model.results import Diagnosis
from buildcheck.render.page import harmless

Settings = Mapping[str, str | None]  # None: to be unset

HEADER = (
    "# Settings that buildcheck proved faster on this machine.",
    "# Shell: set -a; . ./THIS_FILE; set +a    Docker: --env-file THIS_FILE",
)
NONE_FOUND = "# None was found."
FIRST = "# They hold once you have done this: "
REMOVE = "# A file cannot unset a variable. Remove {} where it is set."
# What a shell and `docker --env-file` read alike: the second takes quotes literally.
PLAIN_VALUE = re.compile(r"[\w@%+=:,./-]*", re.ASCII)
SHORT_VALUE = re.compile(r"""["']?\w*["']?""")
NAME = re.compile(r"[A-Za-z_]\w*", re.ASCII)

_END = r"\r\n|\n|\r"
_QUOTED = r"""'[^']*'|"[^"\\]*(?:\\.[^"\\]*)*\""""
# A line, with those that a quoted value or a last backslash joins to it.
_STATEMENT = re.compile(
    rf"[ \t]*#[^\r\n]*(?:{_END})?"
    rf"|(?:[^\r\n=]*=[ \t]*(?:{_QUOTED})+)?[^\r\n]*(?:(?<=\\)(?:{_END})[^\r\n]*)*(?:{_END})?",
    re.DOTALL,
)
_ASSIGNMENT = re.compile(
    r"(?P<start>[ \t]*(?P<export>export[ \t]+)?(?P<name>\w+)[ \t]*=(?:[ \t]+(?=[^\s#]))?)"
    rf"""(?P<value>(?:{_QUOTED}|[^\s'"\\;&|`()])*)(?P<rest>(?:[ \t]+#[^\r\n]*)?\s*)""",
    re.DOTALL,
)
_END_OF_BLOCK = re.compile(r"\s*(?:fi|esac|done|\})(?![\w=])")


def proven(diagnosis: Diagnosis) -> Settings:
    # Tuning ranks after the slowdowns and was timed on top of their fixes, so its value wins.
    settings = {name: value for f in diagnosis.findings for name, value in f.settings.items()}
    return {name: value for name, value in settings.items() if NAME.fullmatch(name)}


def _commented(statement: str) -> str:
    return re.sub(r"[^\r\n]+", r"# \g<0>", statement)


def _edited(statement: str, settings: Settings, newline: str) -> str:
    found = _ASSIGNMENT.fullmatch(statement)
    if not found or found["name"] not in settings:
        return statement
    value = settings[found["name"]]
    if value is None:
        return _commented(statement)
    if not PLAIN_VALUE.fullmatch(value) or found["value"].strip("'\"") == value:
        return statement
    changed = found["start"] + value + found["rest"]
    if SHORT_VALUE.fullmatch(found["value"]):
        return changed
    return _commented(statement.rstrip("\r\n")) + newline + changed  # it would be hard to retype


def _is_settled(name: str, statements: list[str]) -> bool:
    """Whether the last statement that may change it is a plain assignment."""
    mention = re.compile(rf"(?<![\w${{]){name}\b")
    for statement in reversed(statements):
        if found := _ASSIGNMENT.fullmatch(statement):
            if found["name"] == name:
                return True
        elif mention.search(statement) and not statement.lstrip().startswith("#"):
            return False
    return False


def _additions(statements: list[str], editable: list[str], settings: Settings) -> list[str]:
    assignments = [found for found in map(_ASSIGNMENT.fullmatch, statements) if found]
    export = "export " if assignments and all(found["export"] for found in assignments) else ""
    present = {statement.strip() for statement in statements}
    lines = []
    for name, value in settings.items():
        if value is not None and PLAIN_VALUE.fullmatch(value):
            if not _is_settled(name, editable):
                lines.append(f"{export}{name}={value}")
            continue
        by_hand = f"# Set by hand, since it needs quotes: {name}={value!a}"
        note = REMOVE.format(name) if value is None else by_hand
        if note not in present:
            lines.append(note)
    return lines


def merged(existing: bytes, settings: Settings) -> bytes:
    if not settings:
        return existing or "\n".join([*HEADER, NONE_FOUND, ""]).encode()
    mark = codecs.BOM_UTF8 if existing.startswith(codecs.BOM_UTF8) else b""
    text = existing.removeprefix(mark).decode(errors="surrogateescape") or "\n".join([*HEADER, ""])
    newline = first[0] if (first := re.search(_END, text)) else "\n"
    outdated = {NONE_FOUND, *(REMOVE.format(n) for n, v in settings.items() if v is not None)}
    statements = [one for one in _STATEMENT.findall(text) if one.strip() not in outdated]
    # What is inside a script's `if` or function may never run, and must not be left empty.
    start = max((n for n, one in enumerate(statements) if _END_OF_BLOCK.match(one)), default=0)
    editable = statements[start:]
    text = "".join([*statements[:start], *(_edited(one, settings, newline) for one in editable)])
    if lines := _additions(statements, editable, settings):
        if text and not text.endswith(("\n", "\r")):
            text += newline
        if text.removesuffix(newline).endswith("\\"):  # it would swallow the next line
            text += newline
        text += newline.join([*lines, ""])
    return mark + text.encode(errors="surrogateescape")


def with_steps(existing: bytes, steps: Sequence[str]) -> bytes:
    """With comments that say what else the settings need, in place of any earlier ones."""
    lines = existing.splitlines(keepends=True)
    kept = b"".join(line for line in lines if not line.startswith(FIRST.encode()))
    newline = b"\r\n" if b"\r\n" in existing else b"\n"
    if steps and not kept.endswith((b"\n", b"\r")):
        kept += newline
    return kept + b"".join(f"{FIRST}{harmless(step)}".encode() + newline for step in steps)


def assigned(existing: bytes) -> dict[str, str]:
    statements = _STATEMENT.findall(existing.decode("utf-8-sig", errors="replace"))
    found = filter(None, map(_ASSIGNMENT.fullmatch, statements))
    return {each["name"]: each["value"].strip("'\"") for each in found}


def summary(settings: Settings) -> str:
    """What the file now does, and what is left for the user."""
    values = {name: value for name, value in settings.items() if value is not None}
    written = [name for name, value in values.items() if PLAIN_VALUE.fullmatch(value)]
    parts = [f"sets {wording.listing(written)}." if written else "has no new setting."]
    if by_hand := [name for name in values if name not in written]:
        parts.append(f"Set {wording.listing(by_hand)} by hand: see its comment.")
    if unset := [name for name in settings if name not in values]:
        parts.append(f"It cannot unset {wording.listing(unset)}: do that wherever else it is set.")
    return " ".join(parts)
