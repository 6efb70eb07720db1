"""Removes secrets from a result. No option turns this off."""

import os
import re
import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence
from urllib.parse import quote

from msgspec.structs import replace

from buildcheck.model.facts import Snapshot
from buildcheck.model.results import Diagnosis
from buildcheck.model.variables import ALLOW_LIST
from buildcheck.privacy import strings, vocabulary
from buildcheck.privacy.strings import Place

KIND, REMOVED = "secrets", "[secret]"
SHORTEST_SECRET, SHORTEST_VALUE, SHORTEST_CUT_TEXT = 4, 8, 200
# As in USE_AUTH=true. Any other word under a secret's name may be the password.
SWITCH_WORDS = ("true", "false", "enabled", "disabled", "none")

# They say who and where the user is, which is for redaction to remove.
HARMLESS_NAME = re.compile(
    r"HOME|PWD|OLDPWD|USER|USERNAME|LOGNAME|SUDO_USER|HOSTNAME|HOST|LANG|LANGUAGE|LC_[A-Z]+|TERM"
    r"|SHELL|PATH|TMPDIR|TZ|_|VIRTUAL_ENV(_PROMPT)?|PYENV_(VERSION|ROOT|DIR|VIRTUAL_ENV)"
    r"|CONDA_(PREFIX(_\d+)?|DEFAULT_ENV)|BUILDCHECK_(CACHE|KEEP_ENV)"
    r"|CI_PROJECT_(NAME|NAMESPACE|PATH)|GITHUB_REPOSITORY|JOB_(BASE_)?NAME"  # the checkout's folder
)
SECRET_NAME = re.compile(
    r"(?:token|secret|passw(?:or)?d|passphrase|credential|(?:api|access)key)s?(?![a-z])"
    r"|(?:^|[_-])(?:key|pass|pwd|auth|cookie)(?:$|[_-])",
    re.IGNORECASE,
)
VERSION = re.compile(r"v?\d{1,4}(\.\d{1,4})+([.+-]?(post|rc|dev|a|b|cu|cuda)?[\d.]{1,8})?")
SETTING = re.compile(r"(?:--[\w-]+=)?([A-Za-z_]\w*)=(?!=)(.*)", re.DOTALL)
QUOTED_WORD = re.compile(r"((?<![\w'])'[^']*')")

_LABEL = r"(?:passw(?:or)?d|passphrase|secret|(?:api|access|secret|private|account)[_-]?key)"
_VALUE = r"""(?!["']?(?:\$[{A-Za-z_]|\[secret\]))(?:"[^"\n]+"|'[^'\n]+'|["']?[^\s"'&]+)"""
# In each, the first group is what leads up to the secret, and stays.
SHAPES = tuple(
    map(
        re.compile,
        (
            r"(://)(?:[^\s/]{1,999}|[^\s/:@]{1,99}:(?!\d+/)[^\s@]{1,999})(?=@)",
            r"(?s)()-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----.*?(?:-----END [A-Z ]+-----|$)",
            r"()(?<![A-Za-z0-9])(?:(?:AKIA|ASIA)[A-Z0-9]{16}|(?:gh[pousr]|hf|npm)_[A-Za-z0-9]{20,}"
            r"|(?:github_pat_|glpat-|sk-|[sr]k_live_|pypi-Ag|AIza|ya29\.|dckr_pat_)[\w-]{20,}"
            r"|xox[a-z]-[\w-]{10,}|eyJ[\w-]{8,999}\.[\w-]{8,}\.[\w-]*)",
            r"((?i:authorization)[\"']?: *[\"']?\w+ |\bBearer )[\w.~+/=-]{8,}",
            rf"(?i)((?:{_LABEL}|token|credentials?|signature|[?&](?:sig|key))=){_VALUE}",
            # Python's "invalid token: x" names no secret.
            rf"(?i)((?:{_LABEL}|[_\"'-]token)(?:[\"']? ?: +|[\"']:| = )){_VALUE}",
            rf"(?i)(--(?:[a-z]{{1,20}}[_-]){{0,3}}(?:{_LABEL}|token) +)(?!-){_VALUE}",
            rf"(\bsshpass +-p *){_VALUE}",
        ),
    )
)


def _spellings(value: str) -> set[str]:
    """As an error, a URL or a shell command would show it, whole or line by line."""
    lines = {line.strip() for line in value.splitlines() if len(line.strip()) >= 2 * SHORTEST_VALUE}
    escaped = {repr(value)[1:-1], ascii(value)[1:-1], value.replace("'", "'\"'\"'")}
    return {value, " ".join(value.split()), quote(value, "", errors="replace"), *escaped, *lines}


def _is_harmless(name: str, value: str, facts: Sequence[tuple[str, Place]]) -> bool:
    if SECRET_NAME.search(name):
        return len(value) < SHORTEST_SECRET or value.lower() in SWITCH_WORDS
    if len(value) < SHORTEST_VALUE or VERSION.fullmatch(value):
        return True
    places = {place.field for text, place in facts if value in text}
    # A folder such as CUDA_HOME is no secret of its variable's once a library is found in it.
    locates = value.startswith("/") and places - strings.PROSE_FIELDS
    return bool(locates or places & strings.IDENTIFYING_FIELDS or vocabulary.ordinary(value))


def _settings(words: Iterable[str]) -> list[dict[str, str]]:
    settings = filter(None, map(SETTING.fullmatch, words))
    return [{found[1]: found[2]} for found in settings if found[2].strip("${}") != found[1]]


def _remote_words(facts: Sequence[tuple[str, Place]]) -> Iterator[str]:
    """Of exec: targets, which may set variables that no recorded environment holds."""
    for text, place in facts:
        if place.field == "spec" and text.startswith("exec:"):
            yield from _shell_words(text)
        elif place.field == "command":
            for word in _shell_words(text):
                yield from _shell_words(word) if word.startswith("exec:") else ()


def _shell_words(command: str) -> list[str]:
    try:
        return shlex.split(command)
    except ValueError:
        return command.split()


def _labelled_secrets(text: str) -> Iterator[str]:
    for shape in SHAPES:
        for found in shape.finditer(text):
            secret = found[0][len(found[1]) :].strip("'\",.;)")
            # A URL's user alone may be a name, which is for redaction to remove.
            yield secret.partition(":")[2] if found[1] == "://" else secret


class _Scrubber:
    def __init__(
        self, environs: Iterable[Mapping[str, str]], facts: Sequence[tuple[str, Place]]
    ) -> None:
        everything = "\n".join(text for text, _ in facts)
        words = _remote_words(facts)
        variables = {
            (name, value.strip())
            for environ in (*environs, *_settings(words))
            for name, value in environ.items()
            if name not in ALLOW_LIST and not HARMLESS_NAME.fullmatch(name)
        }
        # What its label gave away in one place may stand bare in another. It has no name.
        self._names = {
            value: ""
            for text, _ in facts
            for value in _labelled_secrets(text)
            if value != REMOVED and not _is_harmless("", value, facts)
        }
        self._names |= {
            spelling: name
            for name, value in sorted(variables)
            for spelling in _spellings(value)
            if spelling and spelling in everything and not _is_harmless(name, value, facts)
        }
        patterns = (
            re.escape(value)
            if len(value) >= SHORTEST_VALUE
            else rf"(?<![^\W_]){re.escape(value)}(?![^\W_])"
            for value in sorted(self._names, key=len, reverse=True)
        )
        self._values = re.compile("|".join(patterns) or "(?!)")
        self._long = [
            value
            for name, value in sorted(variables)
            if value[:SHORTEST_VALUE] in everything
            and len(value) > SHORTEST_VALUE
            and not _is_harmless(name, value, facts)
        ]

    def _without_cut_value(self, text: str) -> str:
        """A long error is cut short before it gets here, perhaps in the middle of a value."""
        for value in self._long if len(text) >= SHORTEST_CUT_TEXT else ():
            for length in range(min(len(value) - 1, len(text)), SHORTEST_VALUE - 1, -1):
                if text.endswith(value[:length]):
                    return text[:-length] + REMOVED
        return text

    def _naming(self, text: str, form: str) -> str:
        def stand_in(found: re.Match[str]) -> str:
            name = self._names[found[0]]
            return form % name if re.fullmatch(r"[A-Za-z_]\w*", name) else REMOVED

        return self._values.sub(stand_in, text)

    def __call__(self, text: str, place: Place) -> str:
        if text and place.field in ("build_options", "variables") and SECRET_NAME.search(place.key):
            return REMOVED
        if strings.is_own_name(place):  # a password may be spelt like one, as "debug" is
            return text
        if place.field in strings.COMMAND_FIELDS:
            # The shell puts the value back, so the command still runs.
            text = "".join(
                self._naming(part, "'\"$%s\"'" if index % 2 else '"$%s"')
                for index, part in enumerate(QUOTED_WORD.split(text))
            )
        text = self._naming(self._without_cut_value(text), "${%s}")
        for shape in SHAPES:
            text = shape.sub(rf"\1{REMOVED}", text)
        return text


def without_folders(environ: Mapping[str, str], build: Snapshot) -> dict[str, str]:
    """Less the variables that only name a folder on the way to this build."""
    paths = f"{build.library}\n{build.package}\n{build.python}"
    return {
        name: value
        for name, value in environ.items()
        if f"/{value}/" not in paths or SECRET_NAME.search(name)
    }


def scrubbed_error(message: str, arguments: Sequence[str]) -> str:
    """Without the values of our variables, or of those in `arguments`. Paths stay."""
    remote = _remote_words([(word, Place(field="spec")) for word in arguments])
    environs = [os.environ, *_settings([*arguments, *remote])]
    return _Scrubber(environs, [(message, Place())])(message, Place())


def scrubbed(diagnosis: Diagnosis, environs: Iterable[Mapping[str, str]]) -> Diagnosis:
    """`environs` are the whole environments of the examined processes."""
    clean = strings.changed(diagnosis, _Scrubber(environs, strings.collected(diagnosis)))
    if clean == diagnosis or KIND in clean.redacted:
        return clean
    return replace(clean, redacted=(*clean.redacted, KIND))
