"""Hides what is the user's own in a workload: its name, its arguments and its errors."""

import builtins
import re
import shlex
from collections.abc import Iterator, Sequence

from buildcheck.model.kernels import WORKLOAD
from buildcheck.model.pick import Pick
from buildcheck.model.results import Diagnosis
from buildcheck.privacy import strings
from buildcheck.privacy.placeholders import PLACEHOLDER, Placeholders
from buildcheck.privacy.strings import Place

UNMISTAKABLE_LINE = 8
_WORD = r"""(?:'[^']*'|"[^"]*"|[^\s'"])+"""
# They come last on a command line. Whatever is quoted before them is passed over.
_NAMING = "--(?:against-)?(?:workload|command) |--model |--module |--step="
_OPTION = re.compile(rf"(?s)'[^']*'|(?<= )({_NAMING})({_WORD})(?: -- (.*))?")
_LINES = ("--command ", "--against-command ", "--step=")  # hidden whole
_COMMON_PROGRAM = re.compile(r"python[\d.]*|java|(ba|da|z)?sh|taskset|numactl")
_ENDING = re.compile(r"(-symbol)?\.json$|\.py$", re.IGNORECASE)
_PLACE = re.compile(r"(at .*?, line \d+)(?:: .*)?")
_RAISED = re.compile(r"([\w.]+): (.*)")
# What buildcheck itself, or MXNet, says of a run.
_OURS = re.compile(
    r"it exited with status \d+$|it gave MXNet nothing|no answer in|the process loaded"
    r"|it does not import on Python|its outputs differ|(mxnet\.base\.)?MXNetError\b"
)
_RAISED_IN_BRACKETS = re.compile(r"(?s)(\b\w+(?:Error|Exception): [^\n]*).*(?=\)$)")
_ENDED = re.compile(r"((?:killed by SIG\w+|exited with status \d+): )(.*)")


def _file_name(word: str) -> str:
    try:
        return re.split(r"[/\\]", "".join(shlex.split(word)))[-1]
    except ValueError:
        return word


def _is_title(place: Place) -> bool:
    return place[:2] in (("WorkloadRun", "title"), ("WorkloadRun", "against_title"))


def _failures(diagnosis: Diagnosis | Pick) -> Iterator[str]:
    if isinstance(diagnosis, Pick):
        for candidate in diagnosis.candidates:
            yield from candidate.failure.message.splitlines() if candidate.failure else ()
        return
    experiments = (f.experiment for f in (*diagnosis.findings, *diagnosis.ruled_out))
    for result in (*diagnosis.kernels, *(k for e in experiments if e for k in e.kernels)):
        for samples in (result.target_samples, result.reference_samples):
            if result.name == WORKLOAD and samples.failure:
                yield from samples.failure.message.splitlines()


class Workloads:
    def __init__(
        self,
        stand_ins: Placeholders,
        diagnosis: Diagnosis | Pick,
        found: Sequence[tuple[str, Place]],
    ) -> None:
        self._stand_ins = stand_ins
        commands = (text for text, place in found if place.field in strings.COMMAND_FIELDS)
        named = {
            (option[1], _file_name(option[2]))
            for text in commands
            for option in _OPTION.finditer(text)
            if option[1]
        }
        self._active = bool(named)
        self._files = {
            name: self._file(name)
            for option, name in sorted(named)
            if option not in _LINES
            if option != "--model " or _ENDING.search(name)  # else a name in the model zoo
        }
        has_lines = any(option in _LINES for option, _ in named)
        self._commands = {text for text, place in found if has_lines and _is_title(place)}
        words = sorted({word for title in self._commands for word in title.split()})
        self._files |= {w: self._file(w) for w in words if not _COMMON_PROGRAM.fullmatch(w)}
        lines = sorted(set(filter(None, _failures(diagnosis))), key=lambda x: (-len(x), x))
        self._lines = {line: self._error(line) for line in lines}

    def _file(self, name: str) -> str:
        ending = found[0] if (found := _ENDING.search(name)) else ""
        return self._stand_ins.of("file", name.removesuffix(ending)) + ending

    def _error(self, line: str) -> str:
        """One line of a failure, less its words, which may quote any of the user's data.

        The exception's type and the line number stay. A saved result holds them only as text.
        """
        if place := _PLACE.fullmatch(line):
            return place[1]
        if _OURS.match(line):
            return line
        if ended := _ENDED.fullmatch(line):
            return ended[1] + self._error(ended[2])
        raised = _RAISED.fullmatch(line)
        if raised and hasattr(builtins, raised[1]):
            return f"{raised[1]}: {self._stand_ins.of('error', raised[2])}"
        return line if hasattr(builtins, line) else self._stand_ins.of("error", line)

    def _option(self, option: re.Match[str]) -> str:
        if not option[1]:
            return option[0]
        if option[1] in _LINES:
            return option[1] + self._stand_ins.of("arguments", option[2])
        name = _file_name(option[2])
        passed_on = f" -- {self._stand_ins.of('arguments', option[3])}" if option[3] else ""
        return f"{option[1]}{self._files.get(name, option[2])}{passed_on}"

    def _title(self, title: str) -> str:
        """A script's name, or a model's and a word for what it does."""
        for name, hidden in self._files.items():
            stem, stand_in = _ENDING.sub("", name), _ENDING.sub("", hidden)
            if title == stem or title.startswith((f"{stem} ", f"{stem}.")):
                title = stand_in + title.removeprefix(stem)
                break
        return " ".join(self._files.get(word, word) for word in title.split(" "))

    def __call__(self, text: str, place: Place) -> str:
        if not self._active:
            return text
        if place.field in strings.COMMAND_FIELDS:
            text = _OPTION.sub(self._option, text)
        # A side without MXNet has its command's title as its spec.
        if _is_title(place) or (place.field == "spec" and text in self._commands):
            return self._title(text)
        if place.field not in strings.PROSE_FIELDS:
            return text
        for line, hidden in self._lines.items():
            if len(line) >= UNMISTAKABLE_LINE:
                text = text.replace(line, hidden)
            elif not PLACEHOLDER.fullmatch(line):
                text = re.sub(rf"(?m)(?:^|(?<=: )){re.escape(line)}(?=\)?$)", hidden, text)
        if place.field == "not_measured":  # of a run that left no record of its own
            text = _RAISED_IN_BRACKETS.sub(lambda found: self._error(found[1]), text)
        for name, hidden in self._files.items():
            if _ENDING.search(name) or len(name) >= UNMISTAKABLE_LINE:
                text = re.sub(rf"(?<![\w.\]-]){re.escape(name)}(?!\w)", hidden, text)
        return text
