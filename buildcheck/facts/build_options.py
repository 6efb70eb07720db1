"""Says what MXNet's Make and CMake options mean, release by release."""

import difflib
import re
from dataclasses import dataclass, field
from functools import cached_property

from msgspec import Struct

from buildcheck import tables
from buildcheck.facts import compiler_flags
from buildcheck.model.facts import Blas, BuildSystem, SlowFlag, State
from buildcheck.model.gpu import GpuCode
from buildcheck.model.pasted import IgnoredOption

Series = tuple[int, int]


class Span(Struct, frozen=True, forbid_unknown_fields=True):
    """The releases whose build files read an option, and what to do in the others."""

    remedy: str
    since: Series = (0, 0)
    before: Series = (99, 0)
    never: bool = False


class Option(Struct, frozen=True, forbid_unknown_fields=True):
    feature: str | None = None  # the one that it switches
    needs: str | None = None  # it takes effect only if this option is on too
    read: dict[BuildSystem, Span] = {}  # for a system that is not here, every release reads it


class _Table(Struct, frozen=True, forbid_unknown_fields=True):
    options: dict[str, Option]
    others: frozenset[str]
    make_blas: dict[str, str]
    cmake_blas: dict[str, str]


_TABLE = tables.beside(__file__, _Table)
FEATURE_OPTIONS = {name: row.feature for name, row in _TABLE.options.items() if row.feature}
KNOWN_OPTIONS = _TABLE.others | {name for name in _TABLE.options if name.startswith("USE_")}
MAKE_BLAS, CMAKE_BLAS = _TABLE.make_blas, _TABLE.cmake_blas
MAKE_BLAS_VALUES = frozenset({*MAKE_BLAS, "blas", "perfblas", "NONE"})
OPTION_NAME = (
    r"USE_\w{1,60}|BLAS|DEBUG|CMAKE_BUILD_TYPE|CUDA_ARCH(?:_LIST|_NAME)?|MXNET_CUDA_ARCH"
    rf"|ENABLE_TESTCOVERAGE|{compiler_flags.FLAG_LISTS}"
)
STATES: dict[str, State] = {
    **dict.fromkeys(("1", "ON", "TRUE", "YES", "Y"), "on"),
    **dict.fromkeys(("0", "OFF", "FALSE", "NO", "N"), "off"),
}
TITLES = {"make": "Makefile", "cmake": "CMake build"}


def option(name: str) -> Option:
    """Look an option up. One without a row gets the defaults."""
    return _TABLE.options.get(name, Option())


@dataclass(frozen=True)
class _Objection:
    reason: str
    remedy: str
    leaves_off: bool = False  # the feature is then surely off, not just left at its default


@dataclass(frozen=True)
class BuildOptions:
    """Holds the options that a build was given. `series` is MXNet's major and minor version."""

    system: BuildSystem = "unknown"
    options: dict[str, str] = field(default_factory=dict)
    series: Series | None = None

    def ignored(self) -> tuple[IgnoredOption, ...]:
        return tuple(
            IgnoredOption(self._written(name), objection.reason, objection.remedy)
            for name, objection in self._objections.items()
        )

    def claims(self) -> dict[str, tuple[str, State]]:
        """Map each feature to the option that decides its state, and that state."""
        claims: dict[str, tuple[str, State]] = {}
        for name, feature in {**FEATURE_OPTIONS, "DEBUG": "debug"}.items():
            if objection := self._objections.get(name):
                if objection.leaves_off:
                    claims[feature] = self._written(name), "off"
            elif (state := self.state(name)) and self.is_read(name):
                claims[feature] = self._written(name), state
        if self._needs_mkl_option and self.state("USE_MKL_IF_AVAILABLE") == "off":
            claims.setdefault("mkldnn", (self._written("USE_MKL_IF_AVAILABLE"), "off"))
        kind = self._effective("CMAKE_BUILD_TYPE")
        if kind is not None and "$" not in kind:  # every other type, and none, is optimised
            claims["debug"] = f"CMAKE_BUILD_TYPE={kind}", "on" if kind == "Debug" else "off"
        flag, giver = compiler_flags.level(self._command_line())
        if giver and giver != "CMAKE_BUILD_TYPE":  # it follows MXNet's own -O
            claims["debug"] = self._written(giver), "on" if flag == "-O0" else "off"
        return claims

    def slow_flags(self, source: str) -> tuple[SlowFlag, ...]:
        return compiler_flags.asked_for(self._command_line(), self.options, source)

    def _command_line(self) -> list[compiler_flags.Given]:
        read = {name: value for name, value in self.options.items() if self.is_read(name)}
        switches = [
            name for name in compiler_flags.SWITCHES if name in read and self._effective(name)
        ]
        return compiler_flags.command_line(read, (n for n in switches if self.state(n) == "on"))

    def blas(self) -> Blas:
        name = "USE_BLAS" if self._effective("USE_BLAS") else "BLAS"
        vendors = {"make": MAKE_BLAS, "cmake": CMAKE_BLAS}.get(self.system, MAKE_BLAS | CMAKE_BLAS)
        if vendor := vendors.get(self._effective(name) or ""):
            unless = "; CMake takes MKL instead if it finds it" if name == "BLAS" else ""
            return Blas(vendor, f"the build options ask for {self._written(name)}{unless}")
        return Blas()

    def gpu_code(self) -> GpuCode | None:
        if flags := self._effective("CUDA_ARCH"):
            return parse_gencode(flags)
        # Names such as Auto and Common stand for lists that depend on the build machine.
        wanted = (self._effective("MXNET_CUDA_ARCH") or "").replace(";", " ").split()
        if not wanted or not all(re.fullmatch(r"\d\d?\.\d(\+PTX)?", one) for one in wanted):
            return None
        return GpuCode(
            _ascending({one.removesuffix("+PTX") for one in wanted}),
            _ascending({one.removesuffix("+PTX") for one in wanted if one.endswith("+PTX")}),
        )

    def _written(self, name: str) -> str:
        return f"{name}={self.options[name]}"

    def state(self, name: str) -> State | None:
        return STATES.get(self.options.get(name, "").upper())

    def _effective(self, name: str) -> str | None:
        return self.options.get(name) if name not in self._objections else None

    def is_read(self, name: str) -> bool:
        if self.system == "make" and self.series and self.series >= (2, 0):
            return False
        span = option(name).read.get(self.system)
        if span is None:
            return True
        if span.never:
            return False
        if self.series:
            return span.since <= self.series < span.before
        # An option dates itself, but for the one that people carry over from Make to CMake 1.x.
        return name != "USE_LIBJPEG_TURBO"

    @property
    def _needs_mkl_option(self) -> bool:
        """Tell whether USE_MKLDNN is erased without USE_MKL_IF_AVAILABLE, as from 1.2 to 1.4."""
        return self.system == "cmake" and self.series in ((1, 2), (1, 3), (1, 4))

    @cached_property
    def _objections(self) -> dict[str, _Objection]:
        checks = (self._misspelt, self._unread, self._bad_value, self._overruled)
        found = {
            name: next(filter(None, (check(name) for check in checks)), None)
            for name, value in self.options.items()
            if value and "$" not in value
        }
        return {name: objection for name, objection in found.items() if objection}

    def _misspelt(self, name: str) -> _Objection | None:
        if name in KNOWN_OPTIONS or name in _TABLE.options:
            return None
        if name == "USE_OPENBLAS":
            return _Objection("MXNet has no such option", "choose the BLAS with USE_BLAS")
        # Without the shared prefix, which would make every name look like every other.
        stems = [known[4:] for known in (*FEATURE_OPTIONS, "USE_BLAS")]
        close = difflib.get_close_matches(name.upper().removeprefix("USE_"), stems, 1, 0.74)
        if not close or (name.endswith("_PATH") and name.isupper()):
            return None
        return _Objection("MXNet has no such option", f"write USE_{close[0]}, if that was meant")

    def _unread(self, name: str) -> _Objection | None:
        if self.is_read(name):
            return None
        if self.system == "make" and self.series and self.series >= (2, 0):
            gone = _Objection("the 2.0 releases have no Makefile", "pass the options to cmake")
            return gone if self.state(name) == "on" else None
        span, title = option(name).read[self.system], TITLES[self.system]
        if name == "USE_MKLDNN" and self.series and self.series >= span.before:
            return _Objection("MXNet 2.0 renamed it in its first beta", "write -DUSE_ONEDNN")
        if self.state(name) == "off" and name not in ("USE_ONEDNN", "USE_INT64_TENSOR_SIZE"):
            return None  # it asks for what happens anyway
        if span.never:
            return _Objection(f"MXNet's {title} has no such option", span.remedy)
        if self.series is None:
            return _Objection(f"the {title} has no such option before MXNet 2.0", span.remedy)
        return _Objection(
            f"the {title} of MXNet {self.series[0]}.{self.series[1]} has no such option",
            span.remedy,
            leaves_off=name in ("USE_LIBJPEG_TURBO", "USE_MKLDNN", "USE_NCCL"),
        )

    def _bad_value(self, name: str) -> _Objection | None:
        value = self.options[name]
        if self.system == "make":
            if name == "USE_BLAS" and value not in MAKE_BLAS_VALUES:
                return _Objection("Make knows no BLAS by that name", "write openblas, mkl or atlas")
            switch = name in FEATURE_OPTIONS or name in ("DEBUG", "ENABLE_TESTCOVERAGE")
            if switch and value != "1" and self.state(name) == "on":
                # mshadow tests USE_CUDA for 0 instead, so that one ends up half on.
                reason = "the Makefile tests for exactly 1"
                return _Objection(reason, f"write {name}=1", leaves_off=name != "USE_CUDA")
        elif self.system == "cmake":
            if name in ("BLAS", "USE_BLAS") and value not in CMAKE_BLAS:
                return _Objection("CMake knows no BLAS by that name", "write open, mkl or atlas")
            if name == "CMAKE_BUILD_TYPE" and value != "Debug" and value.lower() == "debug":
                return _Objection("MXNet tests for exactly Debug, or else adds -O3", "write Debug")
        return None

    def _overruled(self, name: str) -> _Objection | None:
        needed = option(name).needs
        if name == "USE_MKLDNN" and self._needs_mkl_option:
            needed = "USE_MKL_IF_AVAILABLE"
        if needed and self.state(name) == "on" and self.state(needed) == "off":
            reason = f"it has no effect with {self._written(needed)}"
            return _Objection(reason, f"turn {needed} on, if you want it", leaves_off=True)
        other = self.options.get("USE_BLAS")
        if name == "BLAS" and other and self.is_read("USE_BLAS"):
            # Every cache holds BLAS=Open, asked for or not.
            if self.options[name] != "Open" and self.options[name].lower() != other.lower():
                return _Objection(f"USE_BLAS={other} overrides it", "give only one of the two")
        return None


def _ascending(capabilities: set[str]) -> tuple[str, ...]:
    return tuple(sorted(capabilities, key=float))


def parse_gencode(flags: str) -> GpuCode | None:
    """Read the GPU code from flags such as -gencode arch=compute_70,code=[sm_70,compute_70]."""
    if "$" in flags or not re.search(r"-gencode|--generate-code", flags):
        return None
    outputs = re.sub(r"arch=compute_\d+", "", flags)
    machine_code, ptx = (
        _ascending({".".join(pair) for pair in re.findall(rf"{kind}_(\d\d?)(\d)\b", outputs)})
        for kind in ("sm", "compute")
    )
    return GpuCode(machine_code, ptx) if machine_code or ptx else None
