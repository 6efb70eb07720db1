"""Results for programs: JSON, its schema, and the file of proven settings."""

import json
import re
from typing import Any

import msgspec

from buildcheck.model.results import Diagnosis

# What a shell and `docker --env-file` read alike: the second takes quotes literally.
PLAIN_VALUE = re.compile(r"[\w@%+=:,./-]*", re.ASCII)


def to_json(record: Any) -> str:
    """ASCII throughout, so that no locale and no oddly named file can spoil it."""
    return json.dumps(msgspec.to_builtins(record), indent=1) + "\n"


def schema(record: type = Diagnosis) -> dict[str, Any]:
    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    return dialect | msgspec.json.schema(record)


def env_file(diagnosis: Diagnosis) -> str:
    # Tuning ranks after the slowdowns and was timed on top of their fixes, so its value wins.
    settings = {name: value for f in diagnosis.findings for name, value in f.settings.items()}
    lines = [
        "# Settings that buildcheck proved faster on this machine.",
        "# Shell: set -a; . ./THIS_FILE; set +a    Docker: --env-file THIS_FILE",
    ]
    for name, value in settings.items():
        if value is None:
            lines.append(f"# A file cannot unset a variable. Remove {name!a} where it is set.")
        elif PLAIN_VALUE.fullmatch(value):
            lines.append(f"{name}={value}")
        else:
            lines.append(f"# Set by hand, since it needs quotes: {name}={value!a}")
    return "\n".join(lines if settings else [*lines, "# None was found."]) + "\n"
