"""The CMakeCache.txt or config.mk beside a library. Either may be newer than the build."""

import re
from dataclasses import dataclass, field
from os.path import basename

from buildcheck.facts.survey import Lines
from buildcheck.model.facts import BuildSystem, Feature, State

FEATURE_OPTIONS = {
    "USE_MKLDNN": "mkldnn",
    "USE_ONEDNN": "mkldnn",
    "USE_CUDA": "cuda",
    "USE_CUDNN": "cudnn",
    "USE_NCCL": "nccl",
    "USE_S3": "s3",
    "USE_OPENCV": "opencv",
    "USE_LIBJPEG_TURBO": "turbojpeg",
    "USE_OPENMP": "openmp",
    "USE_LAPACK": "lapack",
    "USE_DIST_KVSTORE": "dist_kvstore",
    "USE_INT64_TENSOR_SIZE": "int64",
}
OTHER_OPTIONS = re.compile(r"USE_\w+|BLAS|DEBUG|CMAKE_BUILD_TYPE|CUDA_ARCH|MXNET_CUDA_ARCH")
STATES: dict[str, State] = {
    **dict.fromkeys(("1", "ON", "TRUE", "YES"), "on"),
    **dict.fromkeys(("0", "OFF", "FALSE", "NO"), "off"),
}


@dataclass(frozen=True)
class BuildFile:
    system: BuildSystem = "unknown"
    path: str | None = None
    options: dict[str, str] = field(default_factory=dict)

    def claims(self) -> dict[str, tuple[str, State]]:
        """For each feature, the option that asks for a state, and that state."""
        claims = {
            feature: (f"{option}={self.options[option]}", STATES[self.options[option].upper()])
            for option, feature in FEATURE_OPTIONS.items()
            if self.options.get(option, "").upper() in STATES
        }
        if self.system == "make" and (debug := self.options.get("DEBUG")) in STATES:
            claims["debug"] = f"DEBUG={debug}", STATES[debug]
        elif kind := self.options.get("CMAKE_BUILD_TYPE"):
            claims["debug"] = f"CMAKE_BUILD_TYPE={kind}", "on" if kind.lower() == "debug" else "off"
        return claims


def parse_cmake_cache(text: str) -> dict[str, str]:
    entries = re.findall(r"^[ \t]*(\w+):\w+=(.*)$", "\n".join(text.splitlines()), re.MULTILINE)
    return {name: value.strip() for name, value in entries if OTHER_OPTIONS.fullmatch(name)}


def parse_config_mk(text: str) -> dict[str, str]:
    """Plain assignments. What a conditional sets is left out, since make is not run here."""
    options: dict[str, str] = {}
    depth = 0
    for raw in text.splitlines():
        line = raw.partition("#")[0].strip()
        if re.match(r"if(n?eq|n?def)\b", line):
            depth += 1
        elif line == "endif":
            depth = max(0, depth - 1)
        found = re.match(r"(?:(?:export|override)\s+)?(\w+)\s*(\?|:*)=\s*(.*)", line)
        if not found or not OTHER_OPTIONS.fullmatch(found[1]):
            continue
        name, operator, value = found.groups()
        if operator == "?" and name in options:
            continue
        if depth or not value:
            options.pop(name, None)
        else:
            options[name] = value
    return options


def parse(found: Lines | None) -> BuildFile:
    if found is None:
        return BuildFile()
    text = "\n".join(found.lines)
    if basename(found.path) == "CMakeCache.txt":
        return BuildFile("cmake", found.path, parse_cmake_cache(text))
    return BuildFile("make", found.path, parse_config_mk(text))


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
