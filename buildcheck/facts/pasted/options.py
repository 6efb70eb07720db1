"""Build options: config.mk, CMakeCache.txt, config.cmake, and make and cmake command lines."""

import itertools
import re
from dataclasses import dataclass, field

from buildcheck.facts import build_files, compiler_flags
from buildcheck.facts.build_options import FEATURE_OPTIONS, OPTION_NAME
from buildcheck.facts.pasted import commands, prose, rebuilds
from buildcheck.model.facts import BuildSystem, Feature

MOST_OPTIONS, LONGEST_VALUE = 300, 2000

_CUT_NAME = re.compile(r"(?<= )(-?|-D[A-Z0-9_]{0,30}|US?E?|USE_[A-Z0-9_]{0,30})\n(?=[A-Z0-9_]*=)")
_CUT_GENCODE = re.compile(r"\n(?=-gencode|arch=|code=)")
_SET = re.compile(rf"""^set ?\( ?({OPTION_NAME})\s("[^"\n]{{0,2000}}"|[^\s)]{{1,200}})""", re.M)
_OTHER_PROJECT = re.compile(r"^CMAKE_PROJECT_NAME:\w+=(?!mxnet)", re.M | re.I)
_CONFIG_FILE = r"""["']?[\w./~${}-]{0,200}config\.mk"""
_EDIT = re.compile(
    rf"\b(?:echo(?: -e)?|printf) ([^\n>|&]{{1,2000}})(?:>>?|\| ?tee(?: -a)?) ?{_CONFIG_FILE}"
    rf"|\bsed -i([^\n&]{{1,1000}}?) {_CONFIG_FILE}"
)
_SUBSTITUTION = re.compile(r"""["' ;]s([/|#@])(?:(?!\1).){1,200}\1((?:(?!\1)[^\\]){1,200})\1""")
_SEARCHED = re.compile(r"^(?:-- )?(Could (?:NOT|not) find|Found) (CUDNN|cuDNN|NCCL)\b", re.M)
# "USE_MKLDNN=1 did not help" and "USE_MKLDNN=1?" are prose.
_CONFIG_LINE = re.compile(
    r"^(?:if(?:n?eq|n?def)\b.*|endif\b.*|(?:export |override )?"
    rf"(?:(?:CUDA_ARCH|ADD_CFLAGS) ?[?+:]?=.*|(?:{OPTION_NAME}) ?[?+:]?= ?[^\s?#]*(?: ?#.*)?))$",
    re.M,
)


@dataclass
class Stated:
    kinds: list[str] = field(default_factory=list)
    options: dict[BuildSystem, dict[str, str]] = field(default_factory=dict)
    dropped: dict[str, Feature] = field(default_factory=dict)  # by CMake, asked for or not
    doubts: dict[str, str] = field(default_factory=dict)

    def add(self, kind: str, system: BuildSystem, options: dict[str, str]) -> None:
        kept = self.options.get(system, {})
        for name, value in itertools.islice(options.items(), MOST_OPTIONS):
            if (name in kept or len(kept) < MOST_OPTIONS) and len(value) <= LONGEST_VALUE:
                kept[name] = rebuilds.bare(value)
        if kept:
            self.options[system] = kept
        if options and kind not in self.kinds:
            self.kinds.append(kind)


def _edited(found: re.Match[str]) -> str:
    """A shell command that writes to config.mk, as the lines that it writes."""
    if not prose.is_stated(found.string, *found.span()):
        return ""
    if found[1]:
        lines = found[1].strip("\"' ").split("\\n")
    else:
        lines = [replacement for _, replacement in _SUBSTITUTION.findall(found[2])]
    return "\n".join(["", *lines, ""])


def _not_found(output: str) -> dict[str, Feature]:
    """CMake goes on without these two. Its last word on each counts."""
    searches = {library.lower(): (said, library) for said, library in _SEARCHED.findall(output)}
    return {
        feature: Feature("off", f"CMake could not find {library}, and goes on without it")
        for feature, (said, library) in searches.items()
        if said != "Found"
    }


def _config_system(lines: str, options: dict[str, str], hinted: bool) -> BuildSystem:
    """NAME=ON with nothing around it may as well be a note of what CMake was given."""
    words = [options[name].upper() for name in FEATURE_OPTIONS if name in options]
    like_cmake = words and all(word in ("ON", "OFF") for word in words) and " =" not in lines
    return "unknown" if like_cmake and not hinted else "make"


def read(text: str, name: str) -> Stated:
    """Later assignments override earlier ones, and a command line overrides any file."""
    text = _CUT_NAME.sub(r"\1", _CUT_GENCODE.sub(" ", text))
    if names_config := "config.mk" in text:
        text = _EDIT.sub(_edited, text)
    every = list(commands.find(text))
    edges = [0, *(edge for c in every for edge in (c.start, c.end)), len(text)]
    rest = "\n".join(text[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True))
    built = rebuilds.standing(text, commands.of_mxnet(text, every), name)

    stated = Stated(doubts=built.doubts)
    lines = "\n".join(_CONFIG_LINE.findall(rest))
    config = build_files.parse_config_mk(lines)
    if any(option.startswith("USE_") for option in config) or config.get("DEBUG") in ("0", "1"):
        hinted = names_config or "make" in built.options
        stated.add("config.mk", _config_system(lines, config, hinted), config)
    stated.add("config.cmake", "cmake", compiler_flags.trimmed(dict(_SET.findall(rest))))
    if not _OTHER_PROJECT.search(rest):
        stated.add("CMakeCache.txt", "cmake", build_files.parse_cmake_cache(rest))
    for system, options in built.options.items():
        stated.add(f"{system} line", system, options)
        if not options:
            stated.kinds.append(f"{system} line")
    if "cmake" in stated.options:
        start = built.last.end if built.last else 0
        end = next((c.start for c in every if c.start >= start and c.settings), len(text))
        stated.dropped = _not_found(text[start:end])
    return stated
