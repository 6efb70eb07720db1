"""The CMakeCache.txt or config.mk beside a library. Either may be newer than the build."""

import re
from dataclasses import dataclass
from os.path import basename

from buildcheck.facts.build_options import BuildOptions, parse_cmake_cache, parse_config_mk
from buildcheck.facts.survey import Lines
from buildcheck.model.facts import Feature


@dataclass(frozen=True)
class BuildFile(BuildOptions):
    path: str | None = None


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
