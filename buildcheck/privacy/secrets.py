"""Removes secrets from a result. No option turns this off."""

import os
import re
import shlex
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from buildcheck.model.facts import Snapshot
from buildcheck.model.variables import ALLOW_LIST, CLUSTER_PREFIXES, SPEED_PREFIXES
from buildcheck.privacy import strings, vocabulary
from buildcheck.privacy.own_words import OwnWords, is_word
from buildcheck.privacy.strings import Place, Result
from buildcheck.probes.core.scrubbing import REMOVED, SECRET_NAME, Scrubber

KIND = "secrets"
# What `probes/core/scrubbing.py` cannot import. The collector carries a copy.
RULES = {
    "allowed": sorted(ALLOW_LIST),
    "named_prefixes": SPEED_PREFIXES + CLUSTER_PREFIXES,
    "words": sorted(vocabulary.ORDINARY_WORDS),
    "software": sorted(vocabulary.SOFTWARE),
}
SETTING = re.compile(r"(?:--[\w-]+=)?([A-Za-z_]\w*)=(?!=)(.*)", re.DOTALL)
QUOTED_WORD = re.compile(r"((?<![\w'])'[^']*')")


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


def _scrubber(environs: Iterable[Mapping[str, str]], facts: Sequence[tuple[str, Place]]) -> Any:
    environs = (*environs, *_settings(_remote_words(facts)))
    variables = [variable for environ in environs for variable in environ.items()]
    texts = [(text, place.field) for text, place in facts]
    return Scrubber(texts, variables, RULES, strings.PROSE_FIELDS, strings.IDENTIFYING_FIELDS)


def _scrubbing(
    environs: Iterable[Mapping[str, str]], facts: Sequence[tuple[str, Place]]
) -> strings.Change:
    scrubber = _scrubber(environs, facts)
    ours = OwnWords(text for text, place in facts if strings.is_foreign(place))
    sparing: dict[str, Callable[[re.Match[str]], bool]] = {
        **dict.fromkeys(strings.SENTENCE_FIELDS, ours.outside_quotes),
        "summary": ours.not_repeated,  # it quotes only what the result holds elsewhere
        **dict.fromkeys(strings.IDENTIFYING_FIELDS, is_word),
    }

    def scrub(text: str, place: Place) -> str:
        if text and place.field in ("build_options", "variables") and SECRET_NAME.search(place.key):
            return str(REMOVED)
        if strings.is_own_name(place):  # a password may be spelt like one, as "debug" is
            return text
        spared = sparing.get(place.field)
        if place.field in strings.COMMAND_FIELDS:
            # The shell puts the value back, so the command still runs.
            text = "".join(
                scrubber.with_names(part, "'\"$%s\"'" if index % 2 else '"$%s"', spared)
                for index, part in enumerate(QUOTED_WORD.split(text))
            )
        return str(scrubber.scrubbed(text, spared))

    return scrub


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
    typed = OwnWords(re.findall(r"\w+", " ".join(arguments)))
    return str(_scrubber(environs, [(message, Place())]).scrubbed(message, typed.outside_quotes))


def without_values(message: str, environs: Iterable[Mapping[str, str]]) -> str:
    return str(_scrubber(environs, [(message, Place())]).scrubbed(message))


def scrubbed(result: Result, environs: Iterable[Mapping[str, str]]) -> Result:
    """`environs` are the whole environments of the examined processes."""
    clean = strings.changed(result, _scrubbing(environs, strings.collected(result)))
    if clean == result or KIND in clean.redacted:
        return clean
    return replace(clean, redacted=(*clean.redacted, KIND))
