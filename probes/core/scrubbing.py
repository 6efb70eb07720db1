"""Takes secrets out of the collector's record before it leaves the node.

The rules arrive as data: they are those of `buildcheck.privacy.secrets`.
"""
import json
import re

from .protocol import portable, text

MYPY = False
if MYPY:
    from typing import Any, Callable, Dict, List, Set

SEALED = ("openings", "opening", "code", "sha256", "host_mark")  # machine code and digests
PROSE = ("error", "log", "import_log", "kernel_log", "lines")
# What was found, as opposed to where: a variable that holds the same gives nothing away.
IDENTIFYING = ("name", "version", "numpy_version", "cpu_model", "distribution", "release",
               "libc", "driver", "needed", "binding", "compiler", "architecture")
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
    quoted = "".join(chr(byte) if re.match(r"[A-Za-z0-9_.~-]", chr(byte)) else "%%%02X" % byte
                     for byte in bytearray(raw))
    lines = [line.strip() for line in value.splitlines() if len(line.strip()) >= 16]
    escaped = [repr(form).lstrip("bu")[1:-1] for form in (value, raw)] + [json.dumps(value)[1:-1]]
    return set([value, " ".join(value.split()), quoted] + lines + escaped)


class Scrubber(object):
    def __init__(self, record, environs, rules):
        # type: (Any, List[Dict[str, str]], Dict[str, Any]) -> None
        self.rules, self.shapes = rules, [re.compile(shape) for shape in rules["shapes"]]
        self.texts = {}  # type: Dict[str, List[str]]
        walk(record, self.note)
        self.facts = self.joined(set(self.texts) - set(PROSE))
        self.identity, everything = self.joined(IDENTIFYING), self.joined(self.texts)
        # What its label gave away in one place may stand bare in another.
        hidden = [("", found.group(0)[len(found.group(1)):].strip("'\",.;)").rpartition(":")[2])
                  for shape in self.shapes for found in shape.finditer(self.joined(PROSE))]
        hidden += [(name, readable(value).strip()) for environ in environs
                   for name, value in sorted(environ.items())]
        self.names = dict((spelling, name) for name, value in hidden
                          if not self.harmless(name, value)
                          for spelling in spellings(value) if spelling in everything)
        self.values = re.compile("|".join(
            re.escape(value) if len(value) >= rules["shortest_value"]
            else r"(?<![^\W_])%s(?![^\W_])" % re.escape(value)
            for value in sorted(self.names, key=len, reverse=True)) or "(?!)")

    def note(self, string, field):
        # type: (str, str) -> str
        self.texts.setdefault(field, []).append(string)
        return string

    def joined(self, fields):
        # type: (Any) -> str
        return "\n".join(string for field in fields for string in self.texts.get(field, []))

    def harmless(self, name, value):
        # type: (str, str) -> bool
        rules = self.rules
        if name in rules["allowed"] or re.match(rules["harmless_name"], name):
            return True
        words = re.findall(r"(?u)[^\W\d_]+", value.lower())
        ordinary = bool(words) and set(words) <= set(rules["words"])
        if re.search(rules["secret_name"], name):
            return len(value) < rules["shortest_secret"] or value.lower() in rules["switch_words"]
        if len(value) < rules["shortest_value"] or value in self.identity:
            return True
        # As CUDA_HOME and CUDNN_VERSION, once a library's path is found to hold them.
        locates = value.startswith("/") or re.match(rules["version"], value)
        ordinary = ordinary and not re.search(r"\d{5}", value)
        return value in self.facts and bool(locates or ordinary)

    def stand_in(self, found):
        # type: (Any) -> str
        name = self.names[found.group(0)]
        return "${%s}" % name if re.match(r"[A-Za-z_]\w*$", name) else self.rules["removed"]

    def __call__(self, string, field):
        # type: (str, str) -> str
        if field in ("import_log", "kernel_log"):
            string = "\n".join(re.findall(ASKED_FOR, string))
        string = self.values.sub(self.stand_in, string)
        for shape in self.shapes:
            string = shape.sub(r"\1" + self.rules["removed"], string)
        return string[-LOG_TAIL:] if field == "log" else string  # last, so no secret is cut in two


def scrubbed(record, rules):
    # type: (Dict[str, Any], Dict[str, Any]) -> Dict[str, Any]
    survey = record.get("survey") or {}
    holders = [record, survey.get("python"), survey.get("run", {}).get("process")]
    environs = []
    for holder in filter(None, holders):
        environs.append(holder["environ"])
        holder["environ"] = recorded(holder["environ"], rules)
    return walk(record, Scrubber(record, environs, rules))
