"""Builds the policy that the gate enforces. Flags, files and the API are validated alike."""

import difflib
import math
import os
import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from buildcheck import wording
from buildcheck.errors import BuildcheckError
from buildcheck.facts.blas import VENDOR_SYMBOLS
from buildcheck.gate import defaults, policy_file
from buildcheck.model import kernels
from buildcheck.model.causes import every_cause
from buildcheck.model.facts import FEATURE_TITLES

BLAS = "blas="
VENDORS = (*dict.fromkeys(VENDOR_SYMBOLS.values()), "reference")
ALIASES = {"onednn": "mkldnn", "dnnl": "mkldnn"}
RULE_NAMES = (*defaults.RULES, "max-slowdown", "baseline")


@dataclass(frozen=True)
class Policy:
    require: tuple[str, ...] = ()  # features, or blas=VENDOR
    forbid: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()  # finding codes and rule names
    max_slowdown: float | None = None
    kernels: tuple[str, ...] = ()
    against: str | None = None
    baseline: str | None = None
    allow_writes: bool = False
    allow_network: bool = False
    file: Path | None = None


def _known(name: str, known: Collection[str], noun: str, otherwise: str = "") -> str:
    if name in known:
        return name
    close = difflib.get_close_matches(name.lower(), known, n=1, cutoff=0.7)
    hint = f"did you mean {close[0]}?" if close else otherwise or f"use one of {', '.join(known)}"
    raise BuildcheckError(f"there is no {noun} named {name!r}; {hint}")


def _feature(name: str) -> str:
    name = re.sub(r"\s*=\s*", "=", name.lower())
    if name.startswith(BLAS):
        return BLAS + _known(name.removeprefix(BLAS), VENDORS, "BLAS vendor")
    if name in VENDORS:
        raise BuildcheckError(f"{name} is a BLAS vendor, not a feature; write {BLAS}{name}")
    if "=" in name and (alone := name.partition("=")[0]) in FEATURE_TITLES:
        raise BuildcheckError(f"only blas takes a value; require or forbid {alone} alone")
    if name == "blas":
        raise BuildcheckError(f"blas needs a vendor; write it as in {BLAS}openblas")
    return _known(ALIASES.get(name, name), [*FEATURE_TITLES, f"{BLAS}VENDOR"], "feature")


def _waiver(name: str) -> str:
    otherwise = f"give a code from `buildcheck explain`, or one of {', '.join(RULE_NAMES)}"
    return _known(name.lower(), [*every_cause(), *RULE_NAMES], "finding code or rule", otherwise)


def _kernel(name: str) -> str:
    known = [*kernels.KERNELS, *kernels.FAMILIES]
    return _known(name, known, "kernel or family", "see `buildcheck diagnose --help`")


def _names(check: Callable[[str], str], value: object) -> tuple[str, ...]:
    items = [value] if isinstance(value, str) else value
    if not isinstance(items, list | tuple | set | frozenset) or not all(
        isinstance(item, str) for item in items
    ):
        raise BuildcheckError(f"{value!r} is not a list of names; give each as a string")
    names = [name.strip() for item in items for name in item.split(",") if name.strip()]
    if items and not names:
        raise BuildcheckError("the name is empty; give at least one, or leave it out")
    return tuple(dict.fromkeys(map(check, names)))


def _ratio(value: object) -> float:
    if isinstance(value, str):
        raise BuildcheckError(f"{value!r} is text; write 1.25, or your own ratio, without quotes")
    if isinstance(value, bool) or not isinstance(value, int | float) or not 1 <= value < math.inf:
        raise BuildcheckError(
            f"{value!r} is not a number from 1 up; write 1.25 to allow 25% more time"
        )
    return float(min(value, 1e9))


def _path(value: object) -> str:
    text = os.fspath(value) if isinstance(value, os.PathLike) else value
    if not isinstance(text, str) or not text or "\0" in text:
        raise BuildcheckError(f"{value!r} names nothing; give one name, as a string")
    return text


def _switch(value: object) -> bool:
    if not isinstance(value, bool):
        raise BuildcheckError(f"{value!r} is not a switch; write true or false, without quotes")
    return value


READERS: dict[str, Callable[[object], object]] = {
    "require": partial(_names, _feature),
    "forbid": partial(_names, _feature),
    "ignore": partial(_names, _waiver),
    "max-slowdown": _ratio,
    "kernels": partial(_names, _kernel),
    "against": _path,
    "baseline": _path,
    "allow-writes": _switch,
    "allow-network": _switch,
}


def _validated(settings: Mapping[str, object], file: Path | None = None) -> dict[str, Any]:
    values = {}
    for key, value in settings.items():
        where = str(file)
        try:
            reader = READERS[_known(key, READERS, "key")]
            where = f"{key} in {file}" if file else f"--{key}"
            values[key.replace("-", "_")] = reader(value)
        except BuildcheckError as error:
            raise BuildcheckError(f"{where}: {error}") from None
    return values


def _from_file(file: policy_file.PolicyFile) -> dict[str, Any]:
    values, folder = _validated(file.settings, file.path), file.path.parent
    if baseline := values.get("baseline"):
        values["baseline"] = str(folder / os.path.expanduser(baseline))
    if against := values.get("against"):
        beside = folder / os.path.expanduser(against)
        # pip:mxnet==1.9.1 and python3.8 are no paths.
        if os.path.exists(beside) or not re.fullmatch(r"\w+:.*|(python|pypy)[^/]*", against):
            values["against"] = str(beside)
    return values


def _check_consistent(policy: Policy) -> None:
    source = f" (counting {policy.file})" if policy.file else ""
    if both := [name for name in policy.require if name in policy.forbid]:
        raise BuildcheckError(
            f"{both[0]} is both required and forbidden{source}; take it out of one list"
        )
    if len(vendors := [name for name in policy.require if name.startswith(BLAS)]) > 1:
        raise BuildcheckError(
            f"{wording.listing(vendors)} are required{source}, but one BLAS serves a build; "
            "require one, or forbid the others"
        )


def resolve(flags: Mapping[str, object], named_file: object = None) -> Policy:
    """Build the policy from its file and `flags`, which have the same keys and override it."""
    off = [key for key in flags if READERS.get(key) is _switch and not flags[key]]
    given = _validated({k: v for k, v in flags.items() if v is not None and k not in off})
    file = policy_file.find() if named_file is None else policy_file.named(_path(named_file))
    inherited = _from_file(file) if file else {}
    policy = Policy(**inherited | given, file=file.path if file else None)
    _check_consistent(policy)
    if given.get("kernels") and policy.max_slowdown is None:
        raise BuildcheckError("--kernels chooses what to time, but nothing is; add --max-slowdown")
    return policy
