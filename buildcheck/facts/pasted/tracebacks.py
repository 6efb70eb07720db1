"""Failures of `import mxnet`: a traceback, or the shell's word that Python died."""

import re
from dataclasses import dataclass, field

from buildcheck.facts.pasted import loader, prose
from buildcheck.model.facts import Failure
from buildcheck.model.linking import Linking, Shadow

LONGEST_ERROR, LONGEST_MESSAGE, WRAPPED_FROM, LOOK_BACK = 8000, 500, 50, 600

_ERROR = re.compile(r"^((?:[\w.]{1,60})?(?:Error|Exception)):\s", re.M)
# Outside a code block, Markdown takes the underscores of __init__ for bold type.
_IMPORTING = re.compile(r"mxnet[/\\]{0,2}_{0,2}init_{0,2}\.py|mxnet[/\\]base\.py\S{0,30}_load_lib")
_PACKAGE = re.compile(r'File\s"([^"]{1,500}[/\\]mxnet)[/\\]__init__\.py"')
_SCRIPT = re.compile(r'File\s"((?:[^"\n]{0,500}[/\\])?mxnet\.py)"')
_SCRIPT_SYMPTOM = re.compile(r"module'mxnet'|'mxnet'isnotapackage|from'mxnet'|'module'objecthasno")
_ABSENT = re.compile(r":Nomodulenamed('mxnet'|mxnet(?![._a-z]))")
_NUMPY_NAME = re.compile(r":module'numpy'hasnoattribute'(\w{1,40})'(\.?)")
_IMPORT = r"""(?:import mxnet(?: as \w{1,20})?|from mxnet\S{0,60} import [\w, ]{1,100})["']?"""
_AFTER_IMPORT = re.compile(rf"(?:{_IMPORT}|MXNet Info ?-*|diagnose\.py)\Z")
_ANY_IMPORT = re.compile(r"\bimport (\w{1,40})")
_DEATH = re.compile(
    r"^(?:\S{1,100}: (?:line \d{1,6}: )?|\[\d\] )?(?:\d{1,8} )?(?:Fatal Python error: )?"
    r"(?:([Ii]llegal (?:hardware )?instruction)|[Ss]egmentation fault)"
    r"(?=$|: \d| \(core| python| \S{0,200}/python)(.{0,200})",
    re.M,
)


@dataclass(frozen=True)
class ImportFailure:
    kind: str
    failure: Failure
    linking: Linking = field(default_factory=Linking)
    shadow: Shadow | None = None
    package: str | None = None


def _first_sentence(error: str) -> str:
    """The error's line, and the next ones where it was plainly wrapped."""
    lines = error.split("\n")
    kept = lines[:1]
    for line in lines[1:]:
        goes_on = len(kept[-1]) >= WRAPPED_FROM and re.match(r"[a-z('/]", line)
        if not line or kept[-1].endswith(".") or not (goes_on or kept[-1].endswith(":")):
            break
        kept.append(line)
    return " ".join(kept)[:LONGEST_MESSAGE]


def _traceback(frames: str, kind: str, error: str, about_mxnet: bool) -> ImportFailure | None:
    tight = prose.squeezed(error)
    if (script := _SCRIPT.search(frames)) and _SCRIPT_SYMPTOM.search(tight):
        failure = Failure("error", _first_sentence(error))
        return ImportFailure("traceback", failure, shadow=Shadow("script", script[1], None))
    if found := _ABSENT.match(tight, len(kind)):
        return ImportFailure("traceback", Failure("absent", f"{kind}: No module named {found[1]}"))
    complaint = loader.complaint(error)
    if 'File "' in frames or 'File\n"' in frames or "Traceback (most" in frames:
        ours = bool(_IMPORTING.search(prose.squeezed(frames)))
    else:  # only the last line was pasted; MXNet loads its library through ctypes
        ours = bool(complaint) and ((kind == "OSError" and about_mxnet) or "libmxnet" in tight)
    if not ours and not _AFTER_IMPORT.search(frames.rstrip()[-LOOK_BACK:]):
        return None
    message, linking = _first_sentence(error), Linking()
    if complaint:
        message, linking = f"{kind}: {complaint[0]}", complaint[1]
    elif found := _NUMPY_NAME.match(tight, len(kind)):
        message = f"{kind}: module 'numpy' has no attribute '{found[1]}'{found[2]}"
    package = _PACKAGE.search(frames)
    folder = package[1].replace("\n", "") if package else None
    return ImportFailure("traceback", Failure("error", message), linking, package=folder)


def _death(text: str, found: re.Match[str], imported: bool) -> ImportFailure | None:
    before = text[max(0, found.start() - LOOK_BACK) : found.start()].rstrip()
    importing = _AFTER_IMPORT.search(before) or _AFTER_IMPORT.search(found[2])
    # A segmentation fault has too many other causes to blame the import without seeing it.
    last_import = _ANY_IMPORT.findall(before)[-1:]
    likely = found[1] and not imported and last_import in ([], ["mxnet"])
    if not (importing or likely):
        return None
    return ImportFailure("crash", Failure("crash", f"killed by SIG{'ILL' if found[1] else 'SEGV'}"))


def read(text: str, imported: bool) -> ImportFailure | None:
    """The last failure, which is where the writer stands. `imported`: it is seen to import."""
    about_mxnet = "mxnet" in text.lower()
    errors = list(_ERROR.finditer(text))
    starts = [0, *(error.start() for error in errors), len(text)]
    last: tuple[int, ImportFailure | None] = -1, None
    for index, error in reversed(list(enumerate(errors))):
        above, start, below = starts[index : index + 3]
        frames = text[max(above, text.rfind("Traceback (most", above, start)) : start]
        body = text[start : min(below, start + LONGEST_ERROR)].partition("\n\n")[0] + "\n"
        if failure := _traceback(frames, error[1], body, about_mxnet and not imported):
            last = start, failure
            break
    for death in reversed(list(_DEATH.finditer(text, last[0] + 1))):
        if failure := _death(text, death, imported):
            return failure
    return last[1]
