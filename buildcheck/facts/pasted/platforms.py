"""Infers the system, architecture and distribution of a paste from what programs printed.

Where equally good clues disagree, as with Docker on a Mac, the answer is unknown.
"""

import re
from collections.abc import Iterable, Mapping

from buildcheck import tables
from buildcheck.facts.pasted import prose

_TABLE = tables.beside(__file__, dict[str, dict[str, str]])
ARCHITECTURES, CODENAMES = _TABLE["architectures"], _TABLE["codenames"]
DISTRIBUTIONS = _TABLE["distributions"]

# A clue is a word to look for, a pattern for the line that holds it, and what that shows. None
# stands for the pattern's group.
Clue = tuple[str, str, str | None]
_ARCH = f"({'|'.join(sorted(ARCHITECTURES, key=len, reverse=True))}|AMD64|ARM64)"
_UNAME = r"^Linux \S{1,64} \d\.\d"

SYSTEM_STATED: tuple[Clue, ...] = (
    ("Linux ", _UNAME, "Linux"),
    ("Darwin Kernel Version", "", "Darwin"),
    ("Microsoft Windows [Version", "", "Windows"),
)
SYSTEM_TRACES: tuple[Clue, ...] = (
    ("Visual Studio", r"""(?:-G ?["']?|Building for: |INTERNAL=)Visual Studio""", "Windows"),
    (":\\", r"\b[A-Za-z]:\\{1,2}\w", "Windows"),
    (":/", r"\b[A-Z]:/\w", "Windows"),
    (".dll", r"\w\.dll\b", "Windows"),
    ("win", r"win_amd64|-w64-mingw32|\] on win32", "Windows"),
    ("msbuild ", r"^msbuild ", "Windows"),
    ("WinError ", "", "Windows"),
    ("WindowsError", "", "Windows"),
    ("LoadLibrary failure", "", "Windows"),
    ("is MSVC", "", "Windows"),
    (".dylib", r"/[\w.+-]{1,80}\.dylib", "Darwin"),
    ("/Users/", r"(?<![\w:])/Users/", "Darwin"),
    ("darwin", r"-apple-darwin|\] on darwin", "Darwin"),
    ("Library not loaded:", "", "Darwin"),
    ("dlopen(", r"dlopen\(\S{1,300}, \w{1,8}\): ", "Darwin"),
    ("macosx_", "", "Darwin"),
    ("AppleClang", "", "Darwin"),
    ("osx.mk", r"^cp ", "Darwin"),
    ("brew install", r"^brew ", "Darwin"),
    ("linux", r"-linux-gnu|\] on linux|linux-vdso|manylinux", "Linux"),
    ("shared object file", "", "Linux"),
    ("apt", r"^(?:sudo )?apt(?:-get)? ", "Linux"),
)
# The writer's words count last. Any sign of a second machine leaves the system unknown.
SYSTEM_NAMED: tuple[Clue, ...] = (
    (
        "indows",
        r"\b[Ww]indows(?: ?(?:7|8|10|11)\b| Server)|(?:OS|[Ss]ystem) ?: [Ww]indows",
        "Windows",
    ),
    ("in10", r"\b[Ww]in10\b", "Windows"),
    (
        "OS",
        r"\b(?:[Mm]ac ?OS(?: ?X)?|OS ?X) (?:1\d|[A-Z][a-z])|(?:OS|[Ss]ystem) ?: [Mm]ac",
        "Darwin",
    ),
    *((word, "", "Linux") for word in ("inux", "buntu", "ebian", "entOS", "WSL", "ocker", "EC2")),
    *((word, "", "Linux") for word in ("server", "cluster", "Colab", "Jetson", "aspberry")),
)

CROSS_COMPILED: tuple[Clue, ...] = (
    ("TOOLCHAIN_FILE", rf"TOOLCHAIN_FILE\S{{0,200}}?\b{_ARCH}(?![a-z\d])", None),
    ("CMAKE_SYSTEM_PROCESSOR", rf"""CMAKE_SYSTEM_PROCESSOR[=: '"]{{1,3}}{_ARCH}\b""", None),
    ("-linux-gnu", rf"\b(?:CC|CXX|COMPILER) ?=\S{{0,200}}?\b{_ARCH}-linux-gnu", None),
    ("build.py", rf"build\.py .{{0,60}}(?:-p|--platform) (?:android_)?{_ARCH}\b", None),
    ("build.py", r"build\.py .{0,60}(?:-p|--platform) jetson", "aarch64"),
    ("-mfpu=", "", "arm"),  # GCC has it only for 32-bit ARM
)
ARCHITECTURE_STATED: tuple[Clue, ...] = (
    ("Architecture", rf"^Architecture ?: {_ARCH}$", None),
    ("Linux ", rf"{_UNAME}.{{0,200}} {_ARCH}\b", None),
    ("Darwin Kernel Version", rf" {_ARCH}$", None),
)
ARCHITECTURE_TRACES: tuple[Clue, ...] = (
    ("-linux-gnu", rf"\b{_ARCH}-(?:\w{{1,10}}-)?linux-gnu", None),
    ("linux_", rf"linux_{_ARCH}\b", None),
    ("linux-", r"\blinux-(x86_64|amd64|aarch64)\b", None),  # the JVM's, and its jars'
    ("-with-", rf"\b{_ARCH}-with-", None),
    ("-apple-darwin", rf"\b{_ARCH}-apple-darwin", None),
    ("-march=armv", r"-march=(armv[67])", None),
    ("ARMv7 Processor", "", "arm"),
    ("FROM arm", rf"^FROM {_ARCH}/", None),
)
BOARDS: tuple[Clue, ...] = (
    ("etson", r"\b[Jj]etson(?! ?TK1)", "aarch64"),
    ("etson", r"\b[Jj]etson ?TK1", "arm"),
    ("JetPack", "", "aarch64"),
    ("tegra", r"[-/]tegra\b|nv_tegra", "aarch64"),
    ("l4t-", "", "aarch64"),
    ("etpack", r"\b[Jj]etpack \d", "aarch64"),
    ("Xavier", r"AGX Xavier|Xavier (?:NX|AGX)", "aarch64"),  # alone, it is an initialiser
    ("TX", r"\b(?:NVIDIA|Nvidia|nvidia|[Oo]n(?: an?| the| my)?) TX[12]\b", "aarch64"),
    ("TX", r"(?:^|[,\uff0c] ?)TX[12]\W{0,3}$", "aarch64"),
    ("raviton", r"\b[Gg]raviton", "aarch64"),
    ("RPi", r"\bRPi ?\d", "arm"),
    # It may run a 64-bit system, but then nothing that is said of "arm" sends it the wrong way.
    ("aspb", r"\b[Rr]aspb(?:erry ?[Pp][Ii]|ian)", "arm"),
)

_NAMES = "|".join(DISTRIBUTIONS)
_RELEASE = rf"\d\d?(?:\.\d\d?)?(?!\d)|20\d\d|{'|'.join(CODENAMES)}"
_LINUX = "(?: (?:gnu/)?linux)?"
_NAMED_RELEASE = rf"(?:{_NAMES}){_LINUX} ?(?:{_RELEASE})"
DISTRIBUTION_STATED: tuple[Clue, ...] = (
    ("PRETTY_NAME=", r'^PRETTY_NAME="?([^"]{1,80})', None),
    ("DISTRIB_DESCRIPTION=", r'^DISTRIB_DESCRIPTION="?([^"]{1,80})', None),
    ("Description:", r"^Description: ((?:Ubuntu|\w{1,12} (?:GNU/)?Linux) .{1,60})", None),
    (" release ", r"^((?:CentOS|Red Hat|Rocky|Fedora|Amazon)[\w ]{0,30} release [\d.]{1,9})", None),
)
DISTRIBUTION_TRACES: tuple[Clue, ...] = (
    *(
        (label, rf"(?i)^(?:os|(?:operating )?system) ?: ({_NAMED_RELEASE})", None)
        for label in ("OS", "ystem")
    ),
    # On Ubuntu, some Pythons print debian-stretch-sid.
    ("-with-", rf"(?i)-with-((?:{_NAMES})-(?:{_RELEASE}))(?![-/]sid)", None),
    ("FROM ", rf"^FROM \S{{0,200}}?\b((?:{_NAMES}):?(?:{_RELEASE}))", None),
    ("FROM ", rf"^FROM \S{{1,200}}-({'|'.join(CODENAMES)})\b", None),
)


def _shown(text: str, clues: Iterable[Clue]) -> set[str]:
    values = set()
    for word, pattern, value in clues:
        for start, line in prose.lines_with(text, word, 2 * prose.REACH):
            found = re.search(pattern or re.escape(word), line)
            if found and prose.is_stated(text, start + found.start(), start + found.end()):
                values.add(value or found[1])
    return values


def _answers_to_uname(text: str, names: Mapping[str, str]) -> set[str]:
    answers = re.findall(r"uname(?: -[smp])?\n\n?(\w{1,12})\n", text)
    return {names[answer.lower()] for answer in answers if answer.lower() in names}


def system(text: str) -> str | None:
    """Name the system, as `platform.system` does."""
    stated = _answers_to_uname(text, {"linux": "Linux", "darwin": "Darwin"})
    if shown := stated | _shown(text, SYSTEM_STATED) or _shown(text, SYSTEM_TRACES):
        return prose.sole(shown)
    named = prose.sole(_shown(text, SYSTEM_NAMED))
    return None if named == "Linux" else named


def architecture(text: str, reported: str | None) -> str | None:
    """Name the architecture that the build is for. `reported` is diagnose.py's word."""

    def shown(clues: Iterable[Clue]) -> set[str]:
        return {ARCHITECTURES[name.lower()] for name in _shown(text, clues)}

    if known := ARCHITECTURES.get((reported or "").lower()):
        return known
    stated = shown(CROSS_COMPILED) or (
        shown(ARCHITECTURE_STATED) | _answers_to_uname(text, ARCHITECTURES)
    )
    if stated:
        return prose.sole(stated)
    traces, boards = shown(ARCHITECTURE_TRACES), shown(BOARDS)
    # Beside a board's name, a PC's paths show that there are two machines.
    return prose.sole(traces if traces and "x86_64" not in traces else traces | boards)


def _titled(label: str) -> str:
    """Give Ubuntu 18.04 for ubuntu:bionic, or for bionic alone."""
    found = re.fullmatch(rf"(?:({_NAMES}){_LINUX}[-: ]?)?(.+)", label.lower())
    assert found
    release = CODENAMES.get(found[2], found[2])
    name = found[1] or ("ubuntu" if "." in release else "debian")
    return f"{DISTRIBUTIONS[name]} {release}"


def distribution(text: str) -> str | None:
    """Name the distribution as os-release's PRETTY_NAME does, which a live host gives."""
    stated = _shown(text, DISTRIBUTION_STATED)
    return prose.sole(stated or map(_titled, _shown(text, DISTRIBUTION_TRACES)))
