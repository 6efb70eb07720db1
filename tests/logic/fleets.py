"""Fleets made of the kept collector output: four nodes under mpirun, node3 with mxnet-native."""

import io
import json

import jsonschema
from buildcheck.probes.core import framing

from buildcheck.facts import collected, collected_lines
from buildcheck.fleet.run import FleetRequest, compare
from buildcheck.render import fleet as rendering
from buildcheck.render.documents import to_json
from buildcheck.render.page import Page
from tests.support import ROOT, SAMPLES

LOG = SAMPLES / "format-1-collector/mpirun.log"
FLEET_SCHEMA = json.loads((ROOT / "buildcheck/fleet/schema.json").read_text())
PRINTED = {printed.name: printed for printed in collected_lines.read(LOG.read_bytes())}


def lines_of(name):
    """One node's lines, without mpirun's labels."""
    rows = LOG.read_bytes().splitlines()
    return [row[row.index(b"@") :] for row in rows if PRINTED[name].node.encode() in row]


def record(name="node1"):
    return json.loads(collected.unpacked(PRINTED[name]))


def log_of(records):
    """As collectors that found these would print them."""
    lines = []
    for number, (name, its) in enumerate(records.items()):
        node = f"{number:08x}"
        lines += [framing.name_line(node, name), *framing.data_lines(node, its)]
    return b"".join(lines)


def fleet_of(folder, records, *more, **options):
    (folder / "job.log").write_bytes(log_of(records))
    result = compare(FleetRequest([str(folder / "job.log"), *map(str, more)], **options))
    jsonschema.Draft202012Validator(FLEET_SCHEMA).validate(json.loads(to_json(result)))
    return result


def shown(fleet, verbose=False):
    out = io.StringIO()
    rendering.show(Page(out, width=80), fleet, verbose)
    return out.getvalue()
