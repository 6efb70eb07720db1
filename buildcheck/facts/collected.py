"""From what the collector printed on some nodes to a `Snapshot` of each."""

import base64
import json
import zlib
from dataclasses import dataclass
from pathlib import Path

import msgspec
from msgspec import Struct

from buildcheck import wording
from buildcheck.errors import TargetError
from buildcheck.facts import collect, collected_lines
from buildcheck.facts.collected_lines import Printed
from buildcheck.facts.survey import Survey, Timing
from buildcheck.model import variables
from buildcheck.model.facts import Snapshot
from buildcheck.probes.core import framing, limits

SCRIPT_MARK = "# The collector of buildcheck"
LIMIT_MB, RECORD_BYTES, RECORD_VALUES = 256, 16 << 20, 500_000
MOST_GROWTH = 100  # or a short log of many records could fill the memory
AGAIN = "run the collector again, and send its output straight to a file"


class Record(Struct, frozen=True):
    """As `probes/entry/collector.py` prints it."""

    environ: dict[str, str]
    python: str | None = None
    survey: Survey | None = None
    timing: Timing | None = None
    error: str | None = None


@dataclass(frozen=True)
class Collected:
    """One node: its facts, or else the problem."""

    name: str
    identifier: str
    snapshot: Snapshot | None = None
    problem: str | None = None
    timing: Timing | None = None
    host_mark: str | None = None


def _damage(printed: Printed) -> str | None:
    if not printed.parts and not printed.sightings:
        return "the collector started, but printed no facts; see whether the job was ended early"
    if not printed.parts:
        return f"its output is damaged (no line is whole); {AGAIN}"
    if lost := len(set(range(1, printed.count + 1)) - set(printed.parts)):
        return f"its output is damaged ({lost} of {printed.count} lines lost or changed); {AGAIN}"
    return None


def unpacked(printed: Printed) -> bytes:
    text = b"".join(part for _, part in sorted(printed.parts.items()))
    packed = base64.urlsafe_b64decode(text + b"==")
    if packed.startswith(b"{"):
        return packed
    most = MOST_GROWTH * len(packed)
    data = zlib.decompressobj().decompress(packed, min(most, RECORD_BYTES) + 1)
    if len(data) > most:
        raise limits.PastLimit(f"unpacks to over the limit of {MOST_GROWTH} times its size")
    return data


def _node(printed: Printed, spec: str) -> Collected:
    known = printed.name or f"node-{printed.node}", printed.node
    if damage := _damage(printed):
        return Collected(*known, problem=damage)
    try:
        # json, unlike msgspec's parser, takes the surrogates of oddly named files.
        document = limits.json_within(json.loads, unpacked(printed), RECORD_BYTES, RECORD_VALUES)
        record = msgspec.convert(document, Record)
    except limits.PastLimit as problem:
        return Collected(*known, problem=f"its output {problem}; {AGAIN}")
    except (ValueError, zlib.error, msgspec.MsgspecError) as error:
        why = f"its output is no collector's record ({str(error)[:200]})"
        return Collected(*known, problem=f"{why}; write a new collector, and run that")
    if record.survey is None:
        why = " ".join((record.error or "").split())[:400]
        return Collected(*known, problem=f"the collector failed ({why}); mend that and rerun it")
    python = record.survey.python
    environ = variables.with_changes(record.environ, python.set_inside if python else {})
    named = Snapshot(spec=spec, python=record.python, variables=variables.recorded(environ))
    timing = record.timing or (Timing(stopped={"error": record.error}) if record.error else None)
    snapshot = collect.interpret(record.survey, named)
    return Collected(*known, snapshot, None, timing, record.survey.host_mark)


def nodes(data: bytes, path: Path | None) -> list[Collected]:
    """Empty if this is not the collector's output. `path` is None for standard input."""
    name, data = str(path or "standard input"), collected_lines.without_nuls(data)
    if SCRIPT_MARK.encode() in data[:200]:
        raise TargetError(f"{name} is the collector itself; run it, and give what it prints")
    first = collected_lines.MARK.search(data)
    if first is None:
        return []
    if int(first[1]) > framing.FORMAT_VERSION:
        raise TargetError(
            f"{name} holds collector output of format {int(first[1])}, and this buildcheck reads "
            f"only {framing.FORMAT_VERSION}; upgrade buildcheck"
        )
    found = collected_lines.read(data) or [Printed(first[2].decode(), sightings=1)]
    return [_node(printed, str(path or "-")) for printed in found]


def only(found: list[Collected], path: Path | None) -> Snapshot:
    """The one node's build, for the commands that examine just one."""
    name, node = str(path or "standard input"), found[0]
    if len(found) > 1:
        names = wording.listing((f"{other.name} ({other.identifier})" for other in found), 3)
        raise TargetError(
            f"{name} holds the output of {len(found)} nodes: {names}; give it to `buildcheck "
            f"fleet`, or keep one node's lines, as in: grep {node.identifier}"
        )
    if node.snapshot is None:
        raise TargetError(f"{node.name} in {name}: {node.problem}")
    return node.snapshot
