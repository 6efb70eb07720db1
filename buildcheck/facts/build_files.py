"""The CMakeCache.txt or config.mk beside a library. Either may be newer than the build."""

import re
from dataclasses import dataclass
from os.path import basename

from buildcheck.facts import compiler_flags
from buildcheck.facts.build_options import OPTION_NAME, STATES, BuildOptions
from buildcheck.facts.survey import Lines
from buildcheck.model.facts import Feature


@dataclass(frozen=True)
class BuildFile(BuildOptions):
    path: str | None = None


def parse_cmake_cache(text: str) -> dict[str, str]:
    entry = rf"^[ \t]*({OPTION_NAME}):\w+ ?=(.*)$"
    entries = re.findall(entry, "\n".join(text.splitlines()), re.MULTILINE)
    options = {name: value.strip() for name, value in entries}
    if STATES.get(options.get("USE_CUDA", "").upper()) == "off":
        options.pop("USE_CUDNN", None)  # MXNet 1.5's cache holds it on, asked for or not
    return compiler_flags.trimmed(options)


_CONDITIONAL = re.compile(r"if(n?eq|n?def)\b")
_ASSIGNMENT = re.compile(rf"(?:(?:export|override)\s+)?({OPTION_NAME})\s*([?+]|:{{0,2}})=(.*)")


def parse_config_mk(text: str) -> dict[str, str]:
    """Plain assignments. What a conditional sets is left out, since make is not run here."""
    parts: dict[str, list[str]] = {}
    depth = 0
    for raw in re.sub(r"\\\r?\n", " ", text).splitlines():
        line = raw.partition("#")[0].strip()
        if _CONDITIONAL.match(line):
            depth += 1
        elif line == "endif":
            depth = max(0, depth - 1)
        if not (found := _ASSIGNMENT.match(line)):
            continue
        name, operator, value = found[1], found[2], found[3].strip()
        if operator == "?" and name in parts:
            continue
        if depth or not value:
            parts.pop(name, None)
        elif operator == "+":
            parts.setdefault(name, []).append(value)
        else:
            parts[name] = [value]
    return compiler_flags.trimmed({name: " ".join(values) for name, values in parts.items()})


def parse(found: Lines | None, release: tuple[int, int, int] | None = None) -> BuildFile:
    if found is None:
        return BuildFile()
    series = release[:2] if release else None
    text = "\n".join(found.lines)
    if basename(found.path) == "CMakeCache.txt":
        return BuildFile("cmake", parse_cmake_cache(text), series, found.path)
    # Only lines that name an option were sent, so the rest of a continued value is unknown.
    text = re.sub(r"(?m)^([^=\n]*=?).*\\$", r"\1", text)
    return BuildFile("make", parse_config_mk(text), series, found.path)


def reconcile(
    features: dict[str, Feature], build: BuildFile
) -> tuple[dict[str, Feature], tuple[str, ...]]:
    """The binary wins. Gives the features, and the options that it contradicts."""
    claims = build.claims()
    contradicted = tuple(
        option
        for name, (option, state) in claims.items()
        if features[name].state not in (state, "unknown")
    )
    if contradicted or not build.path:  # one wrong line discredits the rest
        return features, contradicted
    filled = {
        name: Feature(state, f"{basename(build.path)} sets {option}; the binary does not tell")
        for name, (option, state) in claims.items()
        if features[name].state == "unknown"
    }
    return features | filled, ()
