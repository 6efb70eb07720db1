"""Finds and reads buildcheck.toml, or the [tool.buildcheck] table of pyproject.toml."""

import difflib
import io
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from buildcheck import files
from buildcheck.errors import BuildcheckError
from buildcheck.probes.core import limits

OWN, SHARED = "buildcheck.toml", "pyproject.toml"
TABLE = "buildcheck"
PROJECT_TABLES = ("tool", "project", "build-system", "dependency-groups")
MISSPELT = 0.85  # how alike another table's name must be
LIMIT = 512 << 10
_KEY_PART = r"""[ \t]*(?:[\w-]+|"(?:[^"\\\n]|\\.)*"|'[^'\n]*')[ \t]*"""
# The parser's time and memory grow with the square of a dotted key's length.
_DEEP_KEY = re.compile(rf"(?:^|[{{,\[])(?:{_KEY_PART}\.){{{limits.DEEPEST}}}", re.MULTILINE)


@dataclass(frozen=True)
class PolicyFile:
    path: Path
    settings: dict[str, Any]


def _parse(path: Path) -> dict[str, Any]:
    try:
        text = files.decode(files.read(path, LIMIT))
        text = io.StringIO(text, newline=None).read()  # any line ends
        if _DEEP_KEY.search(text):
            raise limits.too_deep()
        document: dict[str, Any] = limits.within_nesting(msgspec.toml.decode, text)
    except OSError as error:
        raise BuildcheckError(
            f"cannot read the policy {path} ({error.strerror}); name a TOML file with --policy"
        ) from error
    except limits.PastLimit as problem:
        raise BuildcheckError(
            f"{path} {problem} for a policy; put the rules in a file of their own, for --policy"
        ) from None
    except (msgspec.DecodeError, ValueError) as error:  # the second is for thousands of digits
        raise BuildcheckError(f"{path} is not valid TOML ({error}); mend that line") from error
    return document


def _table(path: Path, document: dict[str, Any]) -> dict[str, Any] | None:
    """Give the [tool.buildcheck] table, or None. Raise on a misspelt name, lest it go unread."""
    tools = document.get("tool")
    tools = tools if isinstance(tools, dict) else {}
    if isinstance(table := tools.get(TABLE), dict):
        return table
    headers = [*(f"tool.{name}" for name in tools), *document]
    plural = document.get("tools")
    headers += [f"tools.{name}" for name in plural] if isinstance(plural, dict) else []
    for header in headers:
        if difflib.get_close_matches(header.rpartition(".")[2].lower(), [TABLE], cutoff=MISSPELT):
            raise BuildcheckError(
                f"{path}: {header} is not read as a policy; did you mean the table [tool.{TABLE}]?"
            )
    return None


def _read(path: Path) -> PolicyFile | None:
    document = _parse(path)
    table = _table(path, document)
    if table is None:
        return None if path.name == SHARED else PolicyFile(path, document)
    if path.name != SHARED and (outside := [key for key in document if key not in PROJECT_TABLES]):
        raise BuildcheckError(f"{path}: {outside[0]} is outside [tool.{TABLE}]; move it in there")
    return PolicyFile(path, table)


def named(text: str) -> PolicyFile:
    if found := _read(Path(os.path.abspath(os.path.expanduser(text)))):
        return found
    raise BuildcheckError(f"{text} has no [tool.{TABLE}] table; add one, or leave --policy out")


def _in_folder(folder: Path) -> PolicyFile | None:
    """Read the folder's policy, if any. Raise if one would be skipped and silently not apply."""
    if os.path.lexists(hidden := folder / f".{OWN}"):
        raise BuildcheckError(f"{hidden} is not read; rename it {OWN}, or name it with --policy")
    paths = filter(os.path.lexists, (folder / OWN, folder / SHARED))
    found = list(filter(None, map(_read, paths)))
    if len(found) > 1:
        raise BuildcheckError(
            f"{folder} has a policy in both {OWN} and {SHARED}; keep one, or choose with --policy"
        )
    return found[0] if found else None


def find() -> PolicyFile | None:
    """Find the nearest policy: in the working folder, or above it within its Git checkout."""
    try:
        folders = [Path.cwd(), *Path.cwd().parents]
    except FileNotFoundError:
        raise BuildcheckError(
            "the working folder has been removed, and any policy with it; change to another"
        ) from None
    root = next((n for n, folder in enumerate(folders) if os.path.exists(folder / ".git")), 0)
    return next(filter(None, map(_in_folder, folders[: root + 1])), None)
