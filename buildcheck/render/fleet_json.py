"""The schema of `buildcheck fleet --json`."""

import msgspec

from buildcheck.model.fleet import Fleet
from buildcheck.render.documents import schema, to_json


def schema_text() -> str:
    return to_json({"$schema": schema()["$schema"]} | msgspec.json.schema(Fleet))
