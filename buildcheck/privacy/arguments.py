"""Finds the secrets among a command's words, and in the command lines that those hold."""

import os
import re
import shlex
from collections.abc import Iterator, Sequence

from buildcheck.privacy.placeholders import PLACEHOLDER
from buildcheck.probes.core.scrubbing import REMOVED, SECRET_NAME, labelled_secrets

Variable = tuple[str, str]

UNNAMED = "-secret"  # marks a secret, and is no name that a shell could put the value back from
DEEPEST = 8
SETTING = re.compile(r"(?:--[\w-]+=|-e(?=[A-Z]))?([A-Za-z_]\w*)=(?!=)(.*)", re.DOTALL)
_OPTION = re.compile(r"(?:--[\w-]+=(?=[\w.]+=[^=]))?[-+]*([A-Za-z_][\w.-]*)(?:=(.*))?", re.DOTALL)
_HEADER = re.compile(r"(?:-H|--[\w-]+=)?([A-Za-z][\w-]*): *(\S.*)")
_USER = re.compile(r"-[uU]|--(?:[a-z]+-)?(?:user(?:name)?|login)(?:=|\Z)")
_LOGS_IN = re.compile(r"(mysql|mariadb|mongo)[\w-]*|sshpass|login")
_NO_PASSWORD = re.compile(r"[\d.:]*|[-/\\].*")  # an ID, a port, the next option or a path
_LONG_OPTION = re.compile(r"-p[a-z_-]*(=.*)?")  # as -pthread
_TAKES_A_LINE = re.compile(r"-[a-z]{0,3}c|--(against-)?command")
_REFERENCE = re.compile(r"\$\{?[A-Z_][A-Z\d_]*\}?")


def _split(line: str) -> list[str]:
    words = shlex.shlex(line, posix=True, punctuation_chars=True)
    words.whitespace_split, words.commenters = True, ""
    try:
        return list(words)
    except ValueError:
        return [word.strip("'\"") for word in line.split()]


def _in_turn(words: Sequence[str]) -> Iterator[tuple[str, str, str]]:
    """Each word between its neighbours."""
    return zip(("", *words), words, (*words[1:], ""), strict=False)


def _named(word: str, following: str) -> Iterator[Variable]:
    """As in --db-pass X, --key=X, db.password=X or 'X-Api-Key: X'."""
    if (option := _OPTION.fullmatch(word)) and SECRET_NAME.search(option[1].replace(".", "_")):
        name = re.sub(r"\W", "_", option[1]).upper()
        if option[2] is not None:
            yield name, option[2]
        elif word.startswith("-") and not following.startswith("--"):
            yield name, following
    if (header := _HEADER.fullmatch(word)) and SECRET_NAME.search(header[1]):
        yield UNNAMED, re.sub(r"^(?:Basic|Bearer|Token) +", "", header[2])


def _passwords(words: Sequence[str]) -> Iterator[str]:
    """Those that only their place gives away: -u USER:PASSWORD, -pPASSWORD and the like."""
    logs_in = False
    for before, word, following in _in_turn(words):
        user = None if "python" in before and word == "-u" else _USER.match(word)
        logs_in = logs_in or bool(user or _LOGS_IN.fullmatch(os.path.basename(word)))
        if user:
            yield (word[user.end() :] or following).partition(":")[2]
        elif word.startswith("-p") and logs_in:
            yield word[2:] or following
        elif word.startswith("-p") and not _LONG_OPTION.fullmatch(word):
            yield word[2:]
        elif word == "-a" and any(other.endswith("redis-cli") for other in words):
            yield following


def _found(words: Sequence[str], depth: int, remote: bool) -> Iterator[Variable]:
    yield from ((UNNAMED, one) for one in _passwords(words) if not _NO_PASSWORD.fullmatch(one))
    for before, word, following in _in_turn(words):
        yield from ((UNNAMED, secret) for secret in labelled_secrets(word))
        line = re.sub(r"^--[\w-]+=", "", word)
        if depth < DEEPEST and len(line.split()) > 1:
            reaches_out = remote or line.startswith("exec:")
            yield from _found(_split(line.removeprefix("exec:")), depth + 1, reaches_out)
            if _TAKES_A_LINE.fullmatch(before if line == word else word.partition("=")[0]):
                continue  # else it may be one value with spaces
        yield from _named(word, following)
        # No recorded environment may hold what a command line sets.
        if (setting := SETTING.fullmatch(word)) and (remote or (depth and setting[1].isupper())):
            yield setting[1], setting[2]


def _is_hidden(name: str, value: str) -> bool:
    value = value.strip("'\"")
    marked = REMOVED in value or PLACEHOLDER.fullmatch(value) or _REFERENCE.fullmatch(value)
    return bool(marked) or value.strip("${}").upper() == name.upper()


def settings(words: Sequence[str]) -> list[Variable]:
    """Every NAME=VALUE word, whether or not it sets a variable."""
    found = filter(None, map(SETTING.fullmatch, words))
    return [(each[1], each[2]) for each in found if not _is_hidden(each[1], each[2])]


def variables(words: Sequence[str]) -> list[Variable]:
    """Each value to hide, under the name that stands for it."""
    found = [variable for variable in _found(words, 0, False) if not _is_hidden(*variable)]
    # An error may quote a password without its user, or one cookie. Escapes break a value up too.
    parts = [
        (UNNAMED, part)
        for name, value in found
        if SECRET_NAME.search(name)
        for part in (value.partition(":")[2], *re.split(r"""['"\\$`;=]""", value))
        if part != value and not _NO_PASSWORD.fullmatch(part)
    ]
    return found + parts


def of_line(line: str) -> list[Variable]:
    """Of a command that a result records. Nothing says that a shell has these by name."""
    found = variables(_split(line))
    return [(UNNAMED if SECRET_NAME.search(name) else name, value) for name, value in found]
