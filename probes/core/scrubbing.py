"""Finds secrets in text, for `buildcheck.privacy.secrets` and for the collector's record.

`rules` are the lists of variables and words in `buildcheck.privacy.secrets.RULES`.
"""
import json
import re
import sys

from .protocol import portable, text

if sys.version_info[0] == 2:
    from urllib import quote
else:
    from urllib.parse import quote

MYPY = False
if MYPY:
    from typing import Any, Callable, Collection, Dict, Iterator, List, Optional, Set, Tuple

    Pairs = List[Tuple[str, str]]
    Spared = Optional[Callable[[Any], bool]]

REMOVED = "[secret]"
SHORTEST_SECRET, SHORTEST_VALUE, SHORTEST_CUT_TEXT = 4, 8, 200
# As in USE_AUTH=true. Any other word under a secret's name may be the password.
SWITCH_WORDS = ("true", "false", "enabled", "disabled", "none")
# They say who and where the user is, which is for redaction to remove, or are well-known settings.
HARMLESS_NAME = re.compile(
    r"(HOME|PWD|OLDPWD|USER|USERNAME|LOGNAME|SUDO_USER|HOSTNAME|HOST|LANG|LANGUAGE|LC_[A-Z]+|TERM"
    r"|SHELL|PATH|TMPDIR|TZ|_|VIRTUAL_ENV(_PROMPT)?|PYENV_(VERSION|ROOT|DIR|VIRTUAL_ENV)"
    r"|CONDA_(PREFIX(_\d+)?|DEFAULT_ENV)|BUILDCHECK_(CACHE|KEEP_ENV)"
    r"|CI_PROJECT_(NAME|NAMESPACE|PATH)|GITHUB_REPOSITORY|JOB_(BASE_)?NAME"  # the checkout's folder
    r"|(KERAS_|MPL|DGL|TENSORLY_)BACKEND|DEBIAN_FRONTEND|NVIDIA_DRIVER_CAPABILITIES|PYTHONIOENCODING|EDITOR|PAGER"
    r")\Z")
_PASS = r"(?<!by)(?<!ask)(?<!com)(?<!low)(?<!high)(?<!band)(?<!multi)pass"
SECRET_NAME = re.compile(
    r"(?i)(?:token|secret|passw(?:or)?d|passphrase|credential|(?:api|access|auth|private)key)s?(?![a-z])"
    r"|(?:(?:^|[_-])(?:key|auth|authorization|cookie|creds|jwt|bearer)|pwd?|%s)"
    r"(?:\d{0,2}$|[_-])" % _PASS)
VERSION = re.compile(r"v?\d{1,4}(\.\d{1,4})+([.+-]?(post|rc|dev|a|b|cu|cuda)?[\d.]{1,8})?\Z")
# Of a name that a person chose, such as Fraud, resnet50v2 or cp37m. A generated key has none.
NAME_PART = re.compile(r"(?:[A-Z]?[a-z]{0,15}|[A-Z]{2,15})\d{0,4}(?:[a-z]\d?)?\Z")
# A word also starts after an escape, and after a short option as in -pWORD.
_GLUED = r"(?<=\\[nrt])|(?<=%[0-9A-F]{2})|(?<= -[A-Za-z])"

_LABEL = r"(?:passw(?:or)?d|passphrase|secret|(?:api|access|secret|private|account)[_-]?key)"
# These are labels only in a command: "forward pass: 3 ms" holds no secret, and PWD is a folder.
_SHORT_LABEL = r"(?:%s|pw|(?:[_-]|db)pwd)" % _PASS
_VALUE = r"""(?!["']{0,12}(?:\$[{A-Za-z_]|\[secret\]))(?:"[^"\n]+"|'[^'\n]+'|["']?[^\s"'&]+)"""
# In each, the first group is what comes before the secret, and stays.
SHAPES = [re.compile(shape) for shape in (
    r"(://)(?:[^\s/]{1,999}|[^\s/:@]{1,99}:(?!\d+/)[^\s@]{1,999})(?=@)",
    r"(?s)()-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----.*?(?:-----END [A-Z ]+-----|$)",
    r"()(?<![A-Za-z0-9])(?:(?:AKIA|ASIA)[A-Z0-9]{16}|(?:gh[pousr]|hf|npm)_[A-Za-z0-9]{20,}"
    r"|(?:github_pat_|glpat-|sk-|[sr]k_live_|pypi-Ag|AIza|ya29\.|dckr_pat_)[\w-]{20,}"
    r"|xox[a-z]-[\w-]{10,}|eyJ[\w-]{8,999}\.[\w-]{8,}\.[\w-]*)",
    r"""(?i)(authorization["']?: *["']?\w+ )[\w.~+/=-]{8,}""",
    r"(\bBearer )[\w.~+/=-]{8,}",
    r"(?i)((?:%s|token|credentials?|signature|[?&](?:sig|key)|%s)=)%s"
    % (_LABEL, _SHORT_LABEL, _VALUE),
    # Python's "invalid token: x" names no secret.
    r"""(?i)((?:%s|[_"'-]token)(?:["']? ?: +|["']:| = ))%s""" % (_LABEL, _VALUE),
    # Also as Python prints a list of arguments.
    r"""(?i)(--[\w-]{0,60}?(?:%s|%s|(?<=[_-])(?:token|pwd))(?: +|', u?'))(?!-)%s"""
    % (_LABEL, _SHORT_LABEL, _VALUE),
    r"""(\bcurl [^\n]{0,200}?(?<= )(?:-u|--user)[ =]?["']?[^\s:]{1,99}:)""" + _VALUE,
    r"(\bsshpass +-p *)" + _VALUE,
    # The ways in which ODBC, Go's MySQL driver and Oracle write a login.
    r"""(?i)(; ?pwd=)(?!\[secret\])[^\s;'"]+""",
    r"""(\b[\w.-]{1,64}:)(?!\[secret\])[^\s:/@'"]{1,99}(?=@(?:tcp|unix)?[(/])""",
    r"""((?<![\w./@-])[A-Za-z]\w{0,30}/)(?=[^\s@]{0,99}[A-Z\d])"""
    r"[\w#$!+-]{4,99}(?=@[A-Za-z/](?!ha256:))",
)]

# The fields of the collector's record.
SEALED = ("openings", "opening", "code", "sha256", "host_mark")  # machine code and digests
PROSE = ("error", "log", "import_log", "kernel_log", "lines")
# What was found, as opposed to where: a variable that holds the same gives nothing away.
IDENTIFYING = ("name", "version", "numpy_version", "cpu_model", "distribution", "release",
               "libc", "driver", "needed", "binding", "compiler", "architecture")
# Our own names and MXNet's, which rules go by. A password may be spelt like one.
FIXED = ("symbols", "signs", "bridged", "binding", "architecture", "cpu_flags", "kernel", "needed")
ASKED_FOR = r"(?m)^(?:Core: \w+|\w+_verbose,.*)$"
LOG_TAIL = 4096


def readable(value):
    # type: (Any) -> str
    return text(value) if isinstance(value, bytes) else portable(value)


def walk(value, change, field=""):
    # type: (Any, Callable[[str, str], str], str) -> Any
    if field in SEALED:
        return value
    if isinstance(value, dict):  # a key is a field's name, unless it is a path
        return dict((change(readable(key), field) if "/" in key else key, walk(item, change, key))
                    for key, item in value.items())
    if isinstance(value, (list, tuple)):
        return [walk(item, change, field) for item in value]
    return change(readable(value), field) if isinstance(value, (bytes, type(u""))) else value


def recorded(environ, rules):
    # type: (Dict[str, str], Dict[str, Any]) -> Dict[str, str]
    """Outside the allow-list, only the names that bear on speed are kept."""
    allowed, prefixes = rules["allowed"], tuple(rules["named_prefixes"])
    return dict((name, value if name in allowed else "") for name, value in environ.items()
                if name in allowed or name.startswith(prefixes))


def spellings(value):
    # type: (str) -> Set[str]
    """As an error, a URL or a shell command would show it, whole or line by line."""
    raw = value.encode("utf-8", "replace")
    shown = [repr(form).lstrip("bu")[1:-1] for form in (value, raw)]
    in_ascii = text(shown[0].encode("ascii", "backslashreplace"))
    escaped = [in_ascii, json.dumps(value)[1:-1], quote(raw, "~"), value.replace("'", "'\"'\"'")]
    lines = [line.strip() for line in value.splitlines() if len(line.strip()) >= 2 * SHORTEST_VALUE]
    return set([value, " ".join(value.split())] + shown + escaped + lines)


def labelled_secrets(string):
    # type: (str) -> Iterator[str]
    """Each whole, and the password alone where it may be USER:PASSWORD."""
    for shape in SHAPES:
        for found in shape.finditer(string):
            secret = found.group(0)[len(found.group(1)):].strip("'\",.;)")
            for part in (secret, secret.partition(":")[2], secret.rpartition(":")[2]):
                if part != REMOVED:
                    yield part


def is_name(value):
    # type: (str) -> bool
    return all(NAME_PART.match(part) for part in re.split(r"[ ._/:,+-]", value))


def is_software(value, document):
    # type: (str, str) -> bool
    """Whether the document itself shows it to be the name of a package or a library."""
    forms = r"-packages/{0}(?![^\W_])|No module named '?{0}\b|\b(?:lib)?{0}\.so\b|\b{0}(?<=\.so)"
    return value in document and bool(re.search(forms.format(re.escape(value)), document))


def without_start_of(value, line):
    # type: (str, str) -> str
    """The line may close a bracket after it."""
    if len(line) >= SHORTEST_CUT_TEXT and value[:SHORTEST_VALUE] in line:
        for length in range(min(len(value) - 1, len(line)), SHORTEST_VALUE - 1, -1):
            for after in ("", ")"):
                if line.endswith(value[:length] + after):
                    return line[:-length - len(after)] + REMOVED + after
    return line


class Scrubber(object):
    """Removes the secrets of one document from any of its texts."""

    def __init__(self, texts, variables, rules, prose, identifying):
        # type: (Pairs, Pairs, Dict[str, Any], Collection[str], Collection[str]) -> None
        """`texts` are all its (text, field), and `variables` are (name, value).

        The `prose` fields may quote anything. The `identifying` ones say what was found.
        """
        self.allowed, self.words = set(rules["allowed"]), set(rules["words"])
        self.software = set(rules["software"])
        self.facts = "\n".join(string for string, field in texts if field not in prose)
        self.identity = "\n".join(string for string, field in texts if field in identifying)
        self.everything = "\n".join(string for string, _ in texts)
        # What its label gave away in one place may stand bare in another. It has no name.
        labelled = set(string for string, _ in texts) | set(value for _, value in variables)
        values = set(("", value) for string in labelled for value in labelled_secrets(string))
        values.update((name, value.strip()) for name, value in variables)
        hidden = [(name, value) for name, value in sorted(values) if not self.harmless(name, value)]
        self.names = {}  # type: Dict[str, str]
        patterns = set()
        for name, value in hidden:
            for spelling in spellings(value):
                if spelling in self.everything:
                    self.names[spelling] = name
                    patterns.add((len(spelling), self.where_hidden(name, value, spelling)))
        # What an earlier pass left stays whole, even if the password is "secret".
        done = [re.escape(REMOVED)] + [r"\$\{?%s\b" % re.escape(name)
                                       for name in set(self.names.values()) if name]
        longest_first = [pattern for _, pattern in sorted(patterns, reverse=True)]
        self.pattern = re.compile("|".join(longest_first + done))
        self.begun = [value for name, value in hidden
                      if name and value[:SHORTEST_VALUE] in self.everything]

    def harmless(self, name, value):
        # type: (str, str) -> bool
        if name in self.allowed or HARMLESS_NAME.match(name) or value.lower() in SWITCH_WORDS:
            return True
        if SECRET_NAME.search(name):
            return len(value) < SHORTEST_SECRET
        if len(value) < SHORTEST_VALUE or value in self.identity:
            return True
        if value.startswith("/") and value in self.facts:  # as CUDA_HOME, in a library's path
            return True
        if not name:
            return False
        words = set(re.findall(r"[a-z]+", value.lower()))
        ordinary = words and words <= self.words
        if is_name(value) and (ordinary or is_software(value, self.everything)):
            return True
        return bool(VERSION.match(value))

    def where_hidden(self, name, value, spelling):
        # type: (str, str, str) -> str
        """The pattern for a value. The more it is like a word, the more it has to stand alone."""
        exact = re.escape(spelling)
        if name and not SECRET_NAME.search(name):
            if is_name(value):  # acme is no part of acme_core or acme-tools
                return r"(?:(?<!\w)(?<!\w-)|%s)%s(?!-?\w)" % (_GLUED, exact)
            return exact
        alone = r"(?:(?<![^\W_])|%s)%s(?![^\W_])" % (_GLUED, exact)
        if re.match(r"(?i)(?:%s|token)\Z" % _LABEL, value):  # as a label, it marks another secret
            return alone + r"""(?!["']?(?:=|: | = ))"""
        if value in self.software:  # anyone could guess what pip:${PASSWORD}==1.9.1 hides
            return r"(?<!/)%s(?![/-]|==)" % alone
        return alone if len(spelling) < SHORTEST_VALUE or value.lower() in self.words else exact

    def without_cut_value(self, string):
        # type: (str) -> str
        """A long error is cut short before it gets here, perhaps in the middle of a value."""
        for value in self.begun if len(string) >= SHORTEST_CUT_TEXT else ():
            # A value may have several lines itself.
            pieces = [string] if value in string else string.split("\n")
            string = "\n".join(without_start_of(value, piece) for piece in pieces)
        return string

    def with_names(self, string, form, spared=None):
        # type: (str, str, Spared) -> str
        """Each value gives way to `form` % the name of its variable, unless its match is spared."""
        def stand_in(found):
            # type: (Any) -> str
            name = self.names.get(found.group(0))
            if name is None or (spared and spared(found)):
                return found.group(0)
            return form % name if re.match(r"[A-Za-z_]\w*\Z", name) else REMOVED

        return self.pattern.sub(stand_in, string)

    def scrubbed(self, string, spared=None):
        # type: (str, Spared) -> str
        string = self.with_names(self.without_cut_value(string), "${%s}", spared)
        for shape in SHAPES:
            string = shape.sub(r"\1" + REMOVED, string)
        return string


def scrubbed(record, rules):
    # type: (Dict[str, Any], Dict[str, Any]) -> Dict[str, Any]
    """The collector's record, fit to leave the node."""
    survey = record.get("survey") or {}
    holders = [record, survey.get("python"), survey.get("run", {}).get("process")]
    variables, texts = [], []  # type: Pairs, Pairs
    for holder in filter(None, holders):
        variables += [(name, readable(value)) for name, value in holder["environ"].items()]
        holder["environ"] = recorded(holder["environ"], rules)

    def note(string, field):
        # type: (str, str) -> str
        texts.append((string, field))
        return string

    walk(record, note)
    scrubber = Scrubber(texts, variables, rules, PROSE, IDENTIFYING)

    def scrub(string, field):
        # type: (str, str) -> str
        if field in FIXED:
            return string
        if field in ("import_log", "kernel_log"):
            string = "\n".join(re.findall(ASKED_FOR, string))
        string = scrubber.scrubbed(string)
        return string[-LOG_TAIL:] if field == "log" else string  # last, so no secret is cut in two

    return walk(record, scrub)
