"""Build options: config.mk, CMakeCache.txt, config.cmake, and make and cmake command lines."""

import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from buildcheck.facts import build_options
from buildcheck.facts.build_options import FEATURE_OPTIONS, KNOWN_OPTIONS, OPTION_NAME
from buildcheck.facts.pasted import prose
from buildcheck.model.facts import BuildSystem

MOST_OPTIONS, LONGEST_VALUE = 300, 2000
# What MXNet shares with other projects, and what gives away a build of OpenCV or OpenBLAS.
SHARED = frozenset({"USE_OPENMP", "USE_SSE", "DEBUG", "CMAKE_BUILD_TYPE"})
_FOREIGN = re.compile(r"WITH_\w+|BUILD_opencv\w+|OPENCV_EXTRA\w+|DYNAMIC_ARCH|TARGET|FC|NO_\w+")

_NAME = re.compile(OPTION_NAME, re.I)
_START = re.compile(
    rf"(?<![\w.-])(?:([Mm]ake|gmake)|(cmake3?|CMake)(?:\.exe)?)(?=\s)"
    rf"|^(?=-D ?(?:{OPTION_NAME})\b|(?:{OPTION_NAME})=\S{{1,200}} \w{{1,60}}=)",
    re.M,
)
_QUOTED = r""""[^"]{0,2000}"|'[^']{0,2000}'|\$\([^()\n]{0,100}\)"""
_SETTING = re.compile(
    rf"""\s?["']?(-D\s?)?(\w{{1,70}})(?::[A-Za-z]{{1,20}})?="""
    rf"""((?:{_QUOTED}|[^\s"'&|?)]){{0,2000}})["']?"""
)
_OTHER_ARGUMENT = re.compile(
    rf"""\s?(?:-[GATSBCf]\s(?:{_QUOTED}|\S{{1,200}})|-(?:{_QUOTED}|[^\s;]){{1,200}}|{_QUOTED}
    |(?:\d{{1,4}}|nproc|all|install|cython|[.~/$]\S{{0,200}})(?=\s))""",
    re.X,
)
_WRAPPED_ARGUMENT = re.compile(r"\n(?:-[A-Za-z]|\.\.|\$\()")
_CUT_NAME = re.compile(r"(?<= )(-?|-D[A-Z0-9_]{0,30}|US?E?|USE_[A-Z0-9_]{0,30})\n(?=[A-Z0-9_]*=)")
_CUT_GENCODE = re.compile(r"\n(?=-gencode|arch=|code=)")
_SET = re.compile(rf"""^set ?\( ?({OPTION_NAME})\s("[^"\n]{{0,2000}}"|[^\s)]{{1,200}})""", re.M)
_OTHER_PROJECT = re.compile(r"^CMAKE_PROJECT_NAME:\w+=(?!mxnet)", re.M | re.I)
# "USE_MKLDNN=1 did not help" and "USE_MKLDNN=1?" are prose.
_CONFIG_LINE = re.compile(
    r"^(?:if(?:n?eq|n?def)\b.*|endif\b.*|(?:export |override )?"
    rf"(?:CUDA_ARCH ?[?+:]?=.*|(?:{OPTION_NAME}) ?[?+:]?= ?[^\s?#]*(?: ?#.*)?))$",
    re.M,
)


@dataclass
class Stated:
    kinds: list[str] = field(default_factory=list)
    options: dict[BuildSystem, dict[str, str]] = field(default_factory=dict)

    def add(self, kind: str, system: BuildSystem, options: dict[str, str]) -> None:
        kept = self.options.get(system, {})
        for name, value in itertools.islice(options.items(), MOST_OPTIONS):
            if (name in kept or len(kept) < MOST_OPTIONS) and len(value) <= LONGEST_VALUE:
                kept[name] = _bare(value)
        if kept:
            self.options[system] = kept
        if options and kind not in self.kinds:
            self.kinds.append(kind)


@dataclass(frozen=True)
class _Command:
    system: BuildSystem
    start: int
    end: int
    settings: dict[str, str]


def _bare(value: str) -> str:
    """Without quotes, or the punctuation of the sentence around it."""
    return " ".join(re.sub(r"""\\?["']""", "", value.rstrip(".,;")).split())


def _command(text: str, start: re.Match[str]) -> _Command:
    cmake = bool(start[2]) or text.startswith("-D", start.start())
    settings: dict[str, str] = {}
    position, wrapped = start.end(), False
    while True:
        new_line = text.startswith("\n", position)
        if (found := _SETTING.match(text, position)) and bool(found[1]) == cmake:
            wrapped = wrapped or new_line
            if wrapped and not cmake and found[2] in settings:
                break  # no wrapped command line, but a config.mk below it
            settings[found[2]] = found[3]
        else:
            found = _OTHER_ARGUMENT.match(text, position)
            if not found or (new_line and not _WRAPPED_ARGUMENT.match(found[0])):
                break
        position = found.end()
    return _Command("cmake" if cmake else "make", start.start(), position, settings)


def _commands(text: str) -> Iterator[_Command]:
    position = 0
    while start := _START.search(text, position):
        command = _command(text, start)
        position = max(command.end, start.end() + 1)
        if command.settings:
            yield command


def _is_mxnets(command: _Command) -> bool:
    names = set(command.settings)
    return bool(names & KNOWN_OPTIONS - SHARED) or not any(map(_FOREIGN.fullmatch, names))


def _config_system(lines: str, options: dict[str, str], hinted: bool) -> BuildSystem:
    """NAME=ON with nothing around it may as well be a note of what CMake was given."""
    words = [options[name].upper() for name in FEATURE_OPTIONS if name in options]
    like_cmake = words and all(word in ("ON", "OFF") for word in words) and " =" not in lines
    return "unknown" if like_cmake and not hinted else "make"


def read(text: str) -> Stated:
    """Later assignments override earlier ones, and a command line overrides any file."""
    text = _CUT_NAME.sub(r"\1", _CUT_GENCODE.sub(" ", text))
    commands = list(_commands(text))
    edges = [0, *(edge for c in commands for edge in (c.start, c.end)), len(text)]
    rest = "\n".join(text[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True))
    commands = [c for c in commands if _is_mxnets(c) and prose.is_stated(text, c.start, c.end)]

    stated = Stated()
    lines = "\n".join(_CONFIG_LINE.findall(rest))
    config = build_options.parse_config_mk(lines)
    if any(name.startswith("USE_") for name in config) or config.get("DEBUG") in ("0", "1"):
        hinted = "config.mk" in text or any(command.system == "make" for command in commands)
        stated.add("config.mk", _config_system(lines, config, hinted), config)
    stated.add("config.cmake", "cmake", dict(_SET.findall(rest)))
    if not _OTHER_PROJECT.search(rest):
        stated.add("CMakeCache.txt", "cmake", build_options.parse_cmake_cache(rest))
    for command in commands:
        options = {name: value for name, value in command.settings.items() if _NAME.fullmatch(name)}
        stated.add(f"{command.system} line", command.system, options)
    return stated
