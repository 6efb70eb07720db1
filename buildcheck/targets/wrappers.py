"""Tells a script that stands for a Python from one that is evidence, and must never be run."""

import re
import sys
from collections.abc import Iterator, Sequence
from itertools import chain, dropwhile, islice, product
from pathlib import Path

MAX_BYTES, MAX_DEPTH, MAX_READINGS, MAX_WORDS = 1 << 16, 3, 64, 100_000
PYTHON = re.compile(r"(?:platform-)?(?:python|pypy)[\d.]*[dmut]{0,2}(?:[-_.](?!py$|config$)\w+)?")
NAMES_A_PYTHON = re.compile(r"(?i)\$\{?(\w+_)?py(thon\d?)?(_?(bin|exe|executable|cmd))?\b[^/]*")
# Those that leave it to the next argument to say what Python runs.
OPTIONS = re.compile(r"(?: -[XWQ] ?\S+| -[^\WcmXWQ]+| --[\w-]*| (?=\S*(?:OPT|FLAG))\$\S*)*")
ALL_ARGUMENTS = re.compile(r"\$[@*]|\$\{[@*]\}|\$\{1:?\+\$@\}|\$\{@:1\}|\$argv(?::q)?")
OURS, UNKNOWN = "%ours", "%unknown"  # stand for our arguments, and for what we cannot follow
ASSIGNMENT = re.compile(r"(\w+)(\[[^\]]*\])?(\+?)=(.*)", re.DOTALL)
VARIABLE = re.compile(r"\$\{?(\w+)(?:\[[@*]\])?(?::?[-=](.*)\}|\}?)")
# These run the rest of their line.
LAUNCHER = re.compile(
    r"exec|env|command|time|nice|ionice|nohup|setsid|stdbuf|timeout|taskset|numactl|chrt"
    r"|prlimit|setarch|sudo|gosu|conda|(?:micro)?mamba|poetry|pipenv|uv|pyenv|scl|singularity"
    r"|apptainer|srun|mpirun|mpiexec|qemu-[\w-]+|ld-[\w.-]+"
)
JOB = re.compile(
    r".*\.(?:py|sh)|(?:ba|da|z)?sh|c?make|ninja|pip[\d.]*|pytest|jupyter|\w*run|mpiexec|sbatch|qsub"
)
PYTHON_JOB = re.compile(r"(?i)python[\d.}]* (?:-\w+ )*(?:-m |\S+\.py\b)")  # whatever launches it
# A scheduler's directive, a Python whose input is piped in, or words after our arguments.
JOB_ON_ITS_FACE = re.compile(
    r"""(?m)^#(?:SBATCH|PBS|BSUB|\$ -)|^[^#\n]*(?<!\|)\| *\S*python[\d.]* +"?\$@"""
    r"""|^[^#\n]*python[\d.]* +"\$@" +-"""
)
ACTIVATES = re.compile(r"activate|hook|init|env|module|spack")  # as in eval "$(pyenv init -)"
OWN_PROGRAM = re.compile(r"(?!/usr/|/s?bin/)[^*]*/[\w.-]+")
KEYWORDS = ("if", "then", "elif", "else", "while", "until", "do", "!", "builtin")
HERE_DOCUMENT = re.compile(r"(?ms)(?<!<)<<-? *\\?['\"]?([A-Za-z_]\w*)['\"]?([^\n]*)$.*?^\s*\1$")
ARRAY = re.compile(r"(?<=[\w+]) ?= ?\(([^()]*)\)")
SUBSTITUTION = r"""\$\((?:'[^']*'|"[^"]*"|\([^()]*\)|[^()'"]){0,2000}\)|`[^`]*`"""
QUOTED = rf"""{SUBSTITUTION}|"(?:\$\([^()"]*"[^()]*\)|\\.|[^"\\]){{0,2000}}"|'[^']*'"""
WORD = re.compile(rf"#.*|(?:{QUOTED}|\\.|[^\s;&|()])+|[;&|()\n]")
CAPTURED = "$("  # stands before a command whose output the script uses
# As in os.execv(python, [python] + sys.argv[1:]), with no script named in between.
IN_PYTHON = re.compile(
    r"""(?ix) [\[(] \s* (?: sys\.executable | \w*python\w* | py | real | interpreter
                          | ["'] [^"'\n]{0,200} python[\d.]* ["'] )
    (?: \s*,\s* ["'] -[^\Wcm]+ ["'] )*
    \s* (?: ,?\s*[\])]\s*\+ | ,\s*\* ) \s* (?:\w+\()? sys\.argv\[1:\]"""
)
STARTS_IN_PYTHON = re.compile(r"\b(?:system|(?:check_)?call|run\w*|[Pp]open|exec\w*|spawn\w*)\(")
OTHER_ARGUMENTS_IN_PYTHON = re.compile(
    r"""(?x) (?<!len\(sys\.) \bargv\b (?!\[(?:0|1:)\]) | \bdel\s+sys\.argv
    | \[ (?!0\]) [-\d:]+ \] \s* \+?=(?!=) | (?<!path) \.insert\( | \.py["'] | ["']-[cm]["']"""
)

Words = tuple[str, ...]


def _unquoted(text: str) -> str:
    return re.sub("[\"']", "", text)


def _without_redirections(words: Sequence[str]) -> Words:
    files = {i + 1 for i, word in enumerate(words) if re.fullmatch(r"\d*[<>]+", word)}
    return tuple(w for i, w in enumerate(words) if i not in files and not re.match(r"\d*[<>]", w))


def _commands(script: str) -> Iterator[tuple[str | None, Words]]:
    """Each simple command without its quotes, and the function that it stands in."""
    script = HERE_DOCUMENT.sub(r"\2", script.replace("\\\n", " "))
    script = re.sub(r"(?m)^\s*function\s+([\w-]+)(?:\s*\(\))?", r"\1()", script)
    script = ARRAY.sub(lambda array: f'="{_unquoted(array[1])}"', script)
    words: list[str] = []
    blocks: list[str | None] = [None]
    defined, last = None, ""
    for word in [*WORD.findall(script), "\n"]:
        if word == ")" and last.endswith("("):
            defined = last[:-1] or None
        elif word == "{" and not words:
            blocks.append(defined or blocks[-1])
            defined = None
        elif word == "}" and not words:
            blocks = blocks[:-1] or [None]
        elif word == "(" and len(words) == 1:
            word, words = words[0] + word, []
        elif word in tuple(";&|()\n"):
            if command := _without_redirections(words):
                yield defined or blocks[-1], command
            words = []
        elif not word.startswith("#") and (words or word not in KEYWORDS):
            for inner in re.findall(SUBSTITUTION, word):
                for _, command in _commands(inner[1:-1].removeprefix("(")):
                    yield defined or blocks[-1], (CAPTURED, *command)
            words.append(_unquoted(word))
        last = word


def _name(word: str) -> str:
    return re.split(r"[/ ]|:-", word.rstrip(")}`"))[-1]


def _split(value: str) -> Words:
    """Into words, unless it is the path of a Python, which may have spaces."""
    words = tuple(WORD.findall(value))
    is_path = value.startswith("/") and " /" not in value and " -" not in value
    return (value,) if is_path and PYTHON.fullmatch(_name(value)) else words


def _text(path: Path) -> str:
    try:
        if not path.is_file():
            return ""
        with path.open("rb") as stream:
            return stream.read(MAX_BYTES).decode(errors="replace").replace("\r\n", "\n")
    except (OSError, ValueError):
        return ""


class _TooLong(Exception):
    """The script has more readings than any wrapper."""


class _Script:
    """Any branch may be taken, so a variable keeps every value that it was ever given."""

    def __init__(self, path: Path, text: str, depth: int) -> None:
        self.path, self.text, self.depth = path, text, depth
        self.set_names_a_variable = bool(re.match(r"#!.*(csh|fish)\b", text))
        self.values: dict[str, list[Words]] = {}
        self.functions: dict[str, list[Words]] = {}
        self.words_read = 0

    def _meanings(self, word: str, arguments: list[Words]) -> list[Words]:
        if ALL_ARGUMENTS.fullmatch(word):
            return arguments
        if not (variable := VARIABLE.fullmatch(word)):
            return [(word,)]
        values = self.values.get(variable[1], [])
        if variable[2] is not None:
            values = [*values, _split(variable[2])]
        if NAMES_A_PYTHON.fullmatch(word):  # trust the name where the value is one unknown program
            values = [v if v[1:] or JOB.fullmatch("".join(v)) else (word,) for v in values]
        return values or [(word,)]

    def _readings(self, words: Words, arguments: list[Words]) -> list[Words]:
        meanings = (dict.fromkeys(self._meanings(word, arguments)) for word in words)
        readings = [tuple(chain(*one)) for one in islice(product(*meanings), MAX_READINGS + 1)]
        self.words_read += sum(map(len, readings))
        if len(readings) > MAX_READINGS or self.words_read > MAX_WORDS:
            raise _TooLong
        return readings

    def _assign(self, words: Words, arguments: list[Words]) -> None:
        """Notes what a command does to the variables, and to the `arguments` of its function."""
        program, *rest = words
        for name, element, appends, value in (
            found.groups() for found in map(ASSIGNMENT.fullmatch, words) if found
        ):
            parts = (f"${name}",) * bool(appends and name in self.values) + _split(value)
            given = [(UNKNOWN,)] if element else self._readings(parts, arguments)
            self.values.setdefault(name, []).extend(given)
        if program == "for" and rest:
            self.values.setdefault(rest[0], []).extend((word,) for word in rest[2:] or [UNKNOWN])
        elif program in ("read", "mapfile", "readarray"):
            for name in rest:
                self.values.setdefault(name, []).append((UNKNOWN,))
        elif program == "shift":
            arguments.append((UNKNOWN,))
        elif program == "set" and self.set_names_a_variable:
            if re.match(r"(-\S+ )*argv\b", " ".join(rest)):
                arguments.append((UNKNOWN,))
        elif program == "set":
            while rest and re.fullmatch(r"[-+]\w+", rest[0]):
                rest = rest[2:] if "o" in rest[0] else rest[1:]
            if rest:
                arguments += self._readings(tuple(rest[rest[0] in ("-", "--") :]), arguments)

    def _run_text(self, text: str, arguments: list[Words], depth: int) -> Iterator[Words]:
        for function, words in _commands(text):
            if function:
                self.functions.setdefault(function, []).append(words)
            else:
                yield from self._run(words, arguments, depth)

    def _run(self, words: Words, arguments: list[Words], depth: int) -> Iterator[Words]:
        """Every command that this one may come to."""
        if depth > 2 * MAX_DEPTH:
            raise _TooLong
        self._assign(words, arguments)
        for reading in self._readings(tuple(dropwhile(ASSIGNMENT.fullmatch, words)), arguments):
            program, *rest = reading or ("",)
            if program in self.functions:
                its_own = [tuple(rest)]
                for inner in tuple(self.functions[program]):
                    yield from self._run(inner, its_own, depth + 1)
            elif program == "eval" and len(rest) == 1 and re.fullmatch(r"[$`].*[^@]", rest[0]):
                if not ACTIVATES.search(rest[0]):
                    arguments.append((UNKNOWN,))
            elif program in ("eval", "trap"):
                yield from self._run_text(" ".join(rest), arguments, depth + 1)
            elif program in (".", "source") and rest and not rest[0].startswith("/"):
                beside = self.path.parent / _name(rest[0])
                yield from self._run_text(_text(beside), arguments, depth + 1)
            elif program:
                yield reading

    def _is_python(self, word: str) -> bool:
        if NAMES_A_PYTHON.fullmatch(word):
            return True
        if "=" in word:
            return False
        if PYTHON.fullmatch(_name(word)):
            return True
        inner = Path(word) if word.startswith("/") else self.path.parent / _name(word)
        return "/" in word and self.depth < MAX_DEPTH and is_wrapper(inner, self.depth + 1)

    def _given_to_python(self, words: Words) -> Words | None:
        """What follows the Python that a command starts, by itself or through launchers."""
        for index, word in enumerate(words if LAUNCHER.fullmatch(_name(words[0])) else words[:1]):
            if self._is_python(word):
                return words[index + 1 :]
            if re.fullmatch(r"c?make|ninja|build|install|activate|.*\.py", word):
                break
        return None

    def _is_shim(self, words: Words) -> bool:
        """A shim, such as pyenv's, finds the Python by its own name."""
        return words[0] == "exec" and len(words) > 1 and bool(PYTHON.fullmatch(self.path.name))

    def _hands_on(self, words: Words) -> bool:
        if OURS not in words[1:]:
            return False
        before = words[: words.index(OURS)]
        given = self._given_to_python(before)
        if given is None:
            return self._is_shim(words) and not JOB.fullmatch(_name(before[-1]))
        # The first may have been the name of an environment: conda run -n python3 python.
        options = "".join(f" {word}" for word in given if not self._is_python(word))
        return bool(OPTIONS.fullmatch(options)) and before[-1] != "--"

    def _is_job(self, words: Words) -> bool:
        captured = words[0] == CAPTURED
        words = tuple(dropwhile(ASSIGNMENT.fullmatch, words[captured:]))
        if not words or words[:2] == ("command", "-v") or words[-1] == "]]":
            return False
        if (given := self._given_to_python(words)) is not None:
            # A wrapper may ask a Python for a path or its version.
            asks = captured and ("-c" in given[:2] or given[:2] == ("-m", "site"))
            return not asks and given not in (("-V",), ("--version",))
        if words[0] not in ("echo", "printf") and PYTHON_JOB.search(" ".join(words)):
            return True
        launches = LAUNCHER.fullmatch(_name(words[0])) and "activate" not in words
        return self._is_shim(words) or any(
            JOB.fullmatch(_name(word))
            or (not captured and OWN_PROGRAM.fullmatch(word) and not LAUNCHER.match(_name(word)))
            for word in (words if launches else words[:1])
            if "=" not in word
        )

    def is_wrapper(self) -> bool:
        try:
            commands = set(self._run_text(self.text, [(OURS,)], 0))
        except _TooLong:
            return False
        others = [words for words in commands if not self._hands_on(words)]
        return len(others) < len(commands) and not any(map(self._is_job, others))


def _is_wrapper_in_python(text: str) -> bool:
    text = re.sub(r"(?m)^\s*#.*", "", text)
    imports = re.findall(r"(?m)(?:^|[;:])[ \t]*(?:from (\S+) import|import ([^;#\n]+))", text)
    modules = {name for line in imports for name in re.findall(r"(?:^|,) *(\w+)", "".join(line))}
    handings = len(IN_PYTHON.findall(text))
    # Importing its own module or starting another process may be the job.
    own_job = modules - sys.stdlib_module_names or len(STARTS_IN_PYTHON.findall(text)) > handings
    return handings > 0 and not own_job and not OTHER_ARGUMENTS_IN_PYTHON.search(text)


def is_wrapper(path: Path, depth: int = 0) -> bool:
    """Whether this script gives a Python its arguments as they are, and starts no job besides."""
    text = _text(path)
    if re.match("#!.*python", text):
        return _is_wrapper_in_python(text)
    if JOB_ON_ITS_FACE.search(text):
        return False
    if text.startswith("#!"):
        return _Script(path, text, depth).is_wrapper()
    # With no such line, it may be a paste that quotes a wrapper, or a Dockerfile that writes one.
    lines = [line for line in text.splitlines() if line.strip() and not line.startswith("#")]
    only_sets = all(re.match(r"(export|unset|source|\.) |\w+=", line) for line in lines[:-1])
    return only_sets and _Script(path, text, depth).is_wrapper()
