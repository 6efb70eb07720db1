"""Several build commands are several builds. Which of them does the text stand on?"""

import re
from dataclasses import dataclass, field

from buildcheck.errors import PasteError
from buildcheck.facts.build_options import STATES
from buildcheck.facts.pasted import prose
from buildcheck.facts.pasted.commands import Command
from buildcheck.model.facts import BuildSystem

WHICH = "which build is meant"
SIDE_TARGETS = frozenset({"install", "cython"})
_REBUILT = re.compile(
    r"\b(?:re-?(?:built|building|compiled|compiling|configured)"
    r"|(?:built|compiled) (?:it )?again)\b",
    re.I,
)
_CLEANED = re.compile(r"\bmake clean|\brm -\w{1,4} \S{0,100}(?:build|CMakeCache|\*)")
_SHELL_LINE = re.compile(prose.SHELL_LINE)


@dataclass
class Standing:
    options: dict[BuildSystem, dict[str, str]] = field(default_factory=dict)
    last: Command | None = None
    doubts: dict[str, str] = field(default_factory=dict)


def bare(value: str) -> str:
    """Without quotes, or the punctuation of the sentence around it."""
    return " ".join(re.sub(r"""\\?["']""", "", value.rstrip(".,;")).split())


def _replaces(between: str) -> bool:
    """The writer says so, or one shell session cleans up and builds again."""
    if _REBUILT.search(between):
        return True
    lines = filter(None, between.split("\n")[1:-1])
    return bool(_CLEANED.search(between)) and all(map(_SHELL_LINE.fullmatch, lines))


def _meaning(value: str) -> str:
    return STATES.get(value.upper(), value)


def _disagreement(first: dict[str, str], second: dict[str, str]) -> str | None:
    for option, value in second.items():
        if _meaning(first.get(option, value)) != _meaning(value):
            return f"one build is given {option}={first[option]} and another {option}={value}"
    return None


def standing(text: str, commands: list[Command], name: str) -> Standing:
    found = Standing()
    for command in commands:
        options = {option: bare(value) for option, value in command.options.items()}
        earlier = found.options.get(command.system)
        if earlier is None and not options:
            continue
        if earlier is not None and SIDE_TARGETS & set(command.arguments):
            continue
        if found.last and _replaces(text[found.last.end : command.start]):
            if found.options != {command.system: options}:
                found.doubts = {WHICH: "it was rebuilt; only the last one is read"}
            found.options = {command.system: options}
        elif earlier is None:
            if found.options:
                found.doubts = {WHICH: "the options of Make and of CMake are read together"}
            found.options[command.system] = options
        elif not options:
            continue
        elif disagreement := _disagreement(earlier, options):
            raise PasteError(
                f"{name} contradicts itself: {disagreement}",
                "put each build in a file of its own, and compare them with --against",
            )
        elif command.headless:  # the rest of a command that was broken up
            earlier.update(options)
        elif earlier.keys() != options.keys():
            found.options[command.system] = {o: v for o, v in options.items() if o in earlier}
            found.doubts = {WHICH: "only what its build commands share is read"}
        found.last = command
    return found
