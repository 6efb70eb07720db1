"""Tells a script that stands for a Python from one that is evidence, and must never be run."""

import re
from collections.abc import Iterator
from pathlib import Path

MAX_BYTES, MAX_DEPTH = 1 << 16, 3
PYTHON = re.compile(r"(?:platform-)?(?:python|pypy)[\d.]*[dmut]{0,2}(?:[-_.](?!py$|config$)\w+)?")
ALL_ARGUMENTS = re.compile(r"\$[@*]|\$\{[@*]\}|\$\{1:?\+\$@\}|\$\{@:1\}|\$argv(?::q)?")
ASSIGNMENT = re.compile(r"(\w+)\+?=(.*)", re.DOTALL)
VARIABLE = re.compile(r"\$\{?(\w+)(?:\[@\])?(?::?[-=](.*))?\}?")
# These run the rest of their line.
LAUNCHER = re.compile(
    r"exec|env|command|eval|set|time|nice|ionice|nohup|setsid|stdbuf|timeout|taskset|numactl|chrt"
    r"|prlimit|setarch|sudo|gosu|conda|(?:micro)?mamba|poetry|pipenv|uv|pyenv|scl|singularity"
    r"|apptainer|srun|mpirun|mpiexec|qemu-[\w-]+|ld-[\w.-]+"
)
KEYWORDS = ("if", "then", "elif", "else", "do", "!")
HERE_DOCUMENT = re.compile(r"(?ms)(?<!<)<<-? *\\?['\"]?([A-Za-z_]\w*)['\"]?([^\n]*)$.*?^\s*\1$")
QUOTED = r"""\$\([^()]*\)|"(?:\$\([^()"]*"[^()]*\)|\\.|[^"\\]){0,2000}"|'[^']*'"""
WORD = re.compile(rf"#.*|(?:{QUOTED}|\\.|[^\s;&|()])+|[;&|()\n]")
# As in os.execv(python, [python] + sys.argv[1:]), with no script named in between.
IN_PYTHON = re.compile(
    r"""(?ix) [\[(] \s* (?: sys\.executable | \w*python\w* | py | real | interpreter
                          | ["'] [^"'\n]{0,200} python[\d.]* ["'] )
    (?: \s*,\s* ["'] -(?![cm]["'])\w+ ["'] )*
    \s* (?: ,?\s*[\])]\s*\+ | ,\s*\* ) \s* (?:\w+\()? sys\.argv\[1:\]"""
)


def _commands(script: str) -> Iterator[tuple[str | None, list[str]]]:
    """Each simple command without its quotes, and the function that it stands in."""
    script = HERE_DOCUMENT.sub(r"\2", script.replace("\\\n", " "))
    script = re.sub(r"(?m)^\s*function\s+([\w-]+)(?:\s*\(\))?", r"\1()", script)
    script = re.sub(r"(?m)^(\s*\w+=)\(([^()]*)\)", r"\1\2", script)  # an array
    words: list[str] = []
    blocks: list[str | None] = [None]
    defined = None
    for word in [*WORD.findall(script), "\n"]:
        if word == "(" and len(words) == 1:
            defined, words = words[0], []
        elif word == "{" and not words:
            blocks.append(defined or blocks[-1])
            defined = None
        elif word == "}" and not words:
            blocks = blocks[:-1] or [None]
        elif word in tuple(";&|()\n"):
            if words:
                yield defined or blocks[-1], words
            words = []
        elif not word.startswith("#") and (words or word not in KEYWORDS):
            words.append(re.sub("[\"']", "", word))


class _Script:
    def __init__(self, path: Path, text: str, depth: int) -> None:
        self.path, self.depth = path, depth
        self.commands = list(_commands(text))
        settings = (ASSIGNMENT.fullmatch(word) for _, words in self.commands for word in words)
        self.values = {found[1]: found[2] for found in settings if found}

    def _is_arguments(self, word: str) -> bool:
        variable = VARIABLE.fullmatch(word)
        value = self.values.get(variable[1], word) if variable else word
        return bool(ALL_ARGUMENTS.fullmatch(value))

    def _is_python(self, word: str) -> bool:
        if variable := VARIABLE.fullmatch(word):
            word = self.values.get(variable[1]) or variable[2] or ""
            if re.fullmatch(r"(?i)(\w+_)?py(thon\d?)?(_?(bin|exe|executable|cmd))?", variable[1]):
                return True
        elif "=" in word:
            return False
        name = re.split(r"[/ ]|:-", word.rstrip(")}`"))[-1]
        if PYTHON.fullmatch(name):
            return True
        inner = Path(word) if word.startswith("/") else self.path.with_name(name or "-")
        return "/" in word and self.depth < MAX_DEPTH and is_wrapper(inner, self.depth + 1)

    def _starts_python(self, words: list[str]) -> bool:
        """`words` stand before the arguments: launchers, the Python, and its own options."""
        while words and ASSIGNMENT.fullmatch(words[0]):
            words = words[1:]
        launched = bool(words) and LAUNCHER.fullmatch(words[0].rpartition("/")[2])
        for index, word in enumerate(words if launched else words[:1]):
            options = "".join(f" {option}" for option in words[index + 1 :])
            if re.fullmatch(r"(?: -[XW] \S+| -(?![cm])\S+| \$\S*(?:OPT|FLAG)\S*)*", options):
                if self._is_python(word):
                    return True
            if re.fullmatch("c?make|ninja|build|install", word):
                break
        return False

    def hands_on(self, function: str | None = None, depth: int = 0) -> bool:
        """Inside a function, "$@" is the script's arguments only if the function is given them."""
        for inside, words in self.commands:
            at = next((i for i, word in enumerate(words) if self._is_arguments(word)), 0)
            if inside != function or not at:
                continue
            # A shim, such as pyenv's, finds the Python by its own name.
            if self._starts_python(words[:at]) or (
                words[0] == "exec" and PYTHON.fullmatch(self.path.name)
            ):
                return True
            if at == 1 and depth < MAX_DEPTH and self.hands_on(words[0], depth + 1):
                return True
        return False


def is_wrapper(path: Path, depth: int = 0) -> bool:
    """Whether this script hands its arguments on to a Python, as that Python's own."""
    try:
        if not path.is_file():
            return False
        with path.open("rb") as stream:
            text = stream.read(MAX_BYTES).decode(errors="replace").replace("\r\n", "\n")
    except (OSError, ValueError):
        return False
    if re.match("#!.*python", text):
        return bool(IN_PYTHON.search(text))
    if text.startswith("#!"):
        return _Script(path, text, depth).hands_on()
    # With no such line, it may be a paste that quotes a wrapper, or a Dockerfile that writes one.
    lines = [line for line in text.splitlines() if line.strip() and not line.startswith("#")]
    only_sets = all(re.match(r"(export|unset|source|\.) |\w+=", line) for line in lines[:-1])
    return only_sets and _Script(path, text, depth).hands_on()
