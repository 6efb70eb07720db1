"""Reading profiler dumps. The samples come from the official wheels, through record.py."""

import gzip
import io
import json
import textwrap

import pytest
from buildcheck.probes.scripts import traces
from hypothesis import given
from hypothesis import strategies as st

from buildcheck.errors import TargetError
from buildcheck.profiles import aggregates, dumps
from tests.support import SAMPLES

PROFILES = SAMPLES / "profiles"
TRACE = (PROFILES / "1.1-train.trace.json").read_text()


def load(name):
    return dumps.load(str(PROFILES / name)).profile


def reduce(text, chunk=traces.CHUNK):
    stream = io.StringIO(text)
    sizes = iter([100])  # the opening comes whole
    return traces.reduce_stream(lambda _: stream.read(next(sizes, chunk)))


def trace_of(*stretches):
    """Each is a name, a start, an end and a thread."""
    events = [
        {"name": name, "cat": "operator", "ph": phase, "ts": time, "pid": 0, "tid": thread}
        for name, start, end, thread in stretches
        for phase, time in (("B", start), ("E", end))
    ]
    return json.dumps({"traceEvents": events})


@pytest.mark.parametrize(
    ("name", "steps"),
    [
        ("1.1-train.trace.json", 2),
        ("1.4-train.trace.json.gz", 2),
        ("1.4-train.table.txt", 2),
        ("1.8-infer.aggregate.json", 3),
        ("1.9-train.trace.json.gz", 3),
        ("2.0-infer.trace.json.gz", 2),
    ],
)
def test_each_call_counts_once(name, steps):
    profile = load(name)
    assert profile.complete
    assert profile.operators["Convolution"].calls == steps
    assert not [name for name in profile.operators if name.startswith(("MX", "Memory", "WaitFor"))]


@pytest.mark.parametrize(
    "name",
    [
        "1.2-eager.table.txt",
        "1.4-train.table.txt",
        "1.9-train.table.txt",
        "1.9-train.aggregate.json",
        "1.9-train-bulked.table.txt",
        "2.0-infer.table.txt",
        "2.0-infer.aggregate.json",
    ],
)
def test_a_trace_adds_up_to_mxnets_own_totals(name):
    theirs, ours = load(name), load(name.rsplit(".", 2)[0] + ".trace.json.gz")
    assert {n: t.calls for n, t in ours.operators.items()} == {
        n: t.calls for n, t in theirs.operators.items()
    }
    assert ours.seconds == pytest.approx(theirs.seconds, rel=0.02)


def test_nested_time_counts_once_and_overlap_is_not_idle():
    found = reduce(trace_of(("in", 10, 30, 1), ("out", 0, 100, 1), ("beside", 50, 150, 2),
                            ("late", 200, 210, 1)))  # fmt: skip
    micros = {name: round(t["seconds"] * 1e6) for name, t in found["operators"].items()}
    assert micros == {"in": 20, "out": 80, "beside": 100, "late": 10}
    assert (found["busy"], found["elapsed"]) == pytest.approx((160e-6, 210e-6))


@given(st.lists(st.tuples(st.integers(0, 9), st.integers(1, 9), st.integers(0, 2)), min_size=1))
def test_busy_time_is_the_time_in_which_anything_ran(steps):
    clocks, stretches = [0, 0, 0], []
    for pause, length, thread in steps:
        start = clocks[thread] + pause
        clocks[thread] = start + length
        stretches.append(("dot", start, clocks[thread], thread))
    ticks = {tick for _, start, end, _ in stretches for tick in range(start, end)}
    assert reduce(trace_of(*stretches))["busy"] == pytest.approx(len(ticks) * 1e-6)


@given(st.integers(0, TRACE.index("]") - 1), st.integers(1, 500))
def test_a_trace_cut_anywhere_gives_the_calls_that_ended(length, chunk):
    kept = TRACE[:length]
    found = reduce(kept, chunk)
    assert not found["complete"]
    ended = kept[: kept.rfind("}")].count('"ph": "E"') if "}" in kept else 0
    waits = kept[: kept.rfind("}")].count('"WaitForVar"') // 2
    assert sum(total["calls"] for total in found["operators"].values()) == ended - waits


JSON = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers() | st.sampled_from("BEX") | st.text(),
    lambda inner: st.lists(inner, max_size=2),
    max_leaves=3,
)


@given(st.dictionaries(st.sampled_from(["name", "ph", "ts", "dur", "pid", "tid"]), JSON))
def test_a_stray_event_spoils_nothing(changes):
    event = {"name": "x", "cat": "operator", "ph": "X", "ts": 5, "dur": 1, "pid": 7, "tid": 7}
    whole = json.loads(trace_of(("dot", 0, 10, 1)))
    whole["traceEvents"].insert(1, event | changes)
    found = reduce(json.dumps(whole))
    assert found["operators"]["dot"]["calls"] == 1
    json.dumps(found, allow_nan=False)


def test_a_call_without_its_start_or_end_is_told():
    for phase in "BE":
        assert not reduce(TRACE.replace(f'"ph": "{phase}"', '"ph": "?"', 3))["complete"]


def test_a_cut_off_archive_is_read_as_far_as_it_goes(tmp_path):
    packed = gzip.compress(TRACE.encode())
    (path := tmp_path / "trace.gz").write_bytes(packed[: len(packed) * 3 // 4])
    saved = dumps.load(str(path))
    assert (
        0
        < saved.summary().calls
        < dumps.load(str(PROFILES / "1.1-train.trace.json")).summary().calls
    )
    assert saved.remarks == (dumps.CUT_OFF,)


def each_line(change):
    return lambda text: "\n".join(map(change, text.split("\n"))).encode()


def as_markdown_row(line):
    return "| " + " | ".join(line.split()) + " |" if "." in line else line


PACKAGING = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "utf-16": lambda text: text.encode("utf-16"),
    "bom": lambda text: text.encode("utf-8-sig"),
    "issue": lambda text: f"Slow on 1.5, 3 times:\n\n```\n{text}```\nTook 1.25 s. Why?".encode(),
}
PASTING = {
    "quoted": each_line(lambda line: "> " + line),
    "logged": each_line(lambda line: "2020-03-02 09:15:01,120 - INFO - " + line),
    "logged tersely": each_line(lambda line: "2020-03-02 09:15:01 INFO " + line),
    "squeezed": each_line(lambda line: " ".join(line.split())),
    "mail": each_line(lambda line: textwrap.fill(line, 72, break_long_words=False)),
    "terminal": each_line(lambda x: "\n".join(x[i : i + 80] for i in range(0, len(x), 80))),
    "notebook": lambda text: repr(text).encode(),
    "cp1252": lambda text: f"Voil\xe0 \u2013 le profil\n{text}".encode("cp1252"),
}
TABLES = {
    "markdown table": each_line(as_markdown_row),
    "escaped": lambda text: text.replace("_", "\\_").encode(),
    "rows alone": lambda text: text.rpartition("-----\n")[2].encode(),
}


@pytest.mark.parametrize(
    ("name", "how"),
    [
        *(("1.1-train.trace.json", how) for how in PACKAGING),
        *(("1.9-train.aggregate.json", how) for how in PACKAGING | PASTING),
        *(("1.4-train.table.txt", how) for how in PACKAGING | PASTING),
        *(("2.0-infer.table.txt", how) for how in PACKAGING | PASTING | TABLES),
        *(("1.9-train-bulked.table.txt", how) for how in PACKAGING | PASTING | TABLES),
    ],
)
def test_packaging_makes_no_difference(name, how, tmp_path):
    path = tmp_path / "dump"
    path.write_bytes((PACKAGING | PASTING | TABLES)[how]((PROFILES / name).read_text()))
    assert dumps.load(str(path)).profile == load(name)


@given(st.sampled_from(["1.9-train.table.txt", "1.9-train.aggregate.json"]), st.floats(0, 1))
def test_a_cut_aggregate_gives_only_true_rows(name, part):
    text = (PROFILES / name).read_text()
    found = aggregates.read(text[: int(part * len(text))])
    assert not found or found.profile.operators.items() <= load(name).operators.items()


def test_of_several_dumps_the_last_is_read_and_a_damaged_row_is_told():
    first, last = ((PROFILES / f"{n}.table.txt").read_text() for n in ("1.2-eager", "2.0-infer"))
    found = aggregates.read(first + last + "softmax  2  0.5000  0.2\n")
    assert found.profile.operators == load("2.0-infer.table.txt").operators
    assert "1 line with times" in found.remarks[0]
    assert "holds 2 dumps" in found.remarks[1]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (bytes(range(256)) * 9, "holds no text"),
        (b'{"nodes": []}', "holds no operator times"),
        (b'{"traceEvents": [{"ph": "M"},\n]}', "no MXNet operator"),
        (b'{"traceEvents": [' + b"[" * 100_000, "before it is cut off"),
    ],
    ids=["empty", "binary", "other JSON", "idle", "nested"],
)
def test_what_is_no_profile_is_refused(content, cause, tmp_path):
    (path := tmp_path / "dump").write_bytes(content)
    with pytest.raises(TargetError, match=cause):
        dumps.load(str(path))
