"""Results for programs: JSON and its schema."""

import json
from typing import Any

import msgspec

from buildcheck.model.results import Diagnosis


def to_json(record: Any) -> str:
    """ASCII throughout, so that no locale and no oddly named file can spoil it."""
    return json.dumps(msgspec.to_builtins(record), indent=1) + "\n"


def schema(record: type = Diagnosis) -> dict[str, Any]:
    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    return dialect | msgspec.json.schema(record)
