"""Tells which names give nobody away, by the word lists in `vocabulary.toml`."""

import re
import sys

from buildcheck import tables

_TEXTS = tables.beside(__file__, dict[str, str])
_LISTS = {name: frozenset(text.split()) for name, text in _TEXTS.items()}

SOFTWARE = _LISTS["software"]
PATH_WORDS = SOFTWARE | _LISTS["paths"]
ORDINARY_WORDS = PATH_WORDS | _LISTS["other"] | _LISTS["sentences"]
PACKAGES = SOFTWARE | _LISTS["packages"]
LOADERS = _LISTS["loaders"]
LIBRARY_WORDS = PACKAGES | PATH_WORDS | _LISTS["libraries"]


def _words(text: str) -> list[str]:
    return re.findall(r"[^\W\d_]+", text.lower())


def _made_of(name: str, known: frozenset[str]) -> bool:
    # A long number may be an account or a ticket; a version's parts are short.
    return not re.search(r"\d{5}", name) and all(word in known for word in _words(name))


def well_known(component: str) -> bool:
    """Tell whether a part of a path is public, like site-packages or mxnet-mkl-1.5.0."""
    return _made_of(component, PATH_WORDS)


def ordinary(name: str) -> bool:
    """Tell whether buildcheck's own sentences could hold this name, so that it must stay."""
    return _made_of(name, ORDINARY_WORDS)


def public_package(name: str) -> bool:
    return name.lower() in PACKAGES or name in sys.stdlib_module_names


def public_library(file: str) -> bool:
    """Tell whether a library's file name is public, like libopenblasp-r0-34a18dc3.3.7.so."""
    name = re.sub(r"^lib|-[0-9a-f]{8}\b", "", file.partition(".")[0])
    return public_package(name) or _made_of(name, LIBRARY_WORDS)
