"""Reading the collector's output, whatever a launcher did to it."""

import itertools
import json
import random
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from buildcheck.facts import collected
from buildcheck.fleet import script
from tests.logic.fleets import LOG, lines_of, log_of, record
from tests.support import buildcheck, codes, document, error_line

NAMES = ("node1", "node2", "node3", "node4")
STREAMS = [b"\n".join(lines_of(name)) + b"\n" for name in NAMES]


def read(data):
    return {node.name: node.snapshot or node.problem for node in collected.nodes(data, None)}


WHOLE = read(LOG.read_bytes())


def pieces(data, size):
    return [data[start : start + size] for start in range(0, len(data), size)]


def in_turn(rows_of_each):
    return b"".join(map(b"".join, itertools.zip_longest(*rows_of_each, fillvalue=b"")))


def labelled(label, width=1000):
    """Each node's lines, cut to a width, each piece with the label, and all interleaved."""
    return in_turn(
        [label % rank + piece + b"\n" for row in stream.split() for piece in pieces(row, width)]
        for rank, stream in enumerate(STREAMS)
    )


def forwarded(size, tag=b""):
    """As mpirun does: whatever it has read of each rank, even half a line."""
    return in_turn(
        [tag + chunk.replace(b"\n@", b"\n" + tag + b"@") for chunk in pieces(stream, size)]
        for stream in STREAMS
    )


def wrapped(data, width):
    return b"\n".join(piece for row in data.splitlines() for piece in pieces(row, width))


MANGLED = {
    "srun --label": labelled(b"%2d: "),
    "kubectl logs --prefix": labelled(b"[pod/collect-%d-x7k2p/main] 2024-03-02T09:15:01.5Z "),
    "docker's JSON log": labelled(b'{"n":%d,"log":"').replace(b";\n", b';\\n"}\n'),
    "colours": labelled(b"\x1b[1;3%dm").replace(b"\n", b"\x1b[0m\n"),
    "CRLF": labelled(b"[%d] ").replace(b"\n", b"\r\n"),
    "UTF-16": labelled(b"[%d] ").decode().encode("utf-16"),
    "two encodings": b"".join(STREAMS[1:]) + STREAMS[0].decode().encode("utf-16"),
    "colours and a stray byte": b"\xff\n" + labelled(b"\x1b[1;3%dm"),
    "banners": b"Welcome; root@host \xff\n" + labelled(b"%d: ").replace(b"\n", b"\nbusy\n", 50),
    "no line ends": labelled(b"%d: ").replace(b"\n", b" "),
    "twice": labelled(b"%d: ") * 2,
    "cut in two, with labels": labelled(b"%d: ", 200),
    "cut in three, with labels": labelled(b"%d: ", 100),
    "wrapped by a terminal": wrapped(labelled(b"[1,%d]<stdout>:"), 80),
    "wrapped narrowly": wrapped(labelled(b"%d: "), 40),
    "half lines mixed": forwarded(4095),
    "half lines mixed, with tags": forwarded(1000, b"[1,0]<stdout>:"),
}


def test_the_kept_sample_still_opens():
    wheels = {name: build.official_wheel for name, build in WHOLE.items()}
    assert wheels == dict.fromkeys(NAMES, "mxnet==1.8.0.post0") | {
        "node3": "mxnet-native==1.8.0.post0"
    }
    build = WHOLE["node3"]
    assert (build.state("mkldnn"), build.blas.kernel, build.failure) == ("off", "Haswell", None)
    assert build.variables == {
        "DMLC_PS_ROOT_URI": None,
        "DMLC_ROLE": "worker",
        "OPENBLAS_CORETYPE": "Haswell",
        "PYTHONPATH": "/tmp/cluster/mxnet-native/site-packages",
    }


@pytest.mark.parametrize("how", MANGLED)
def test_what_launchers_do_loses_nothing(how):
    assert read(MANGLED[how]) == WHOLE


def test_lines_may_come_in_any_order():
    rows = LOG.read_bytes().splitlines()
    random.Random(1).shuffle(rows)
    assert read(b"\n".join(rows)) == WHOLE


@pytest.mark.parametrize(
    ("damage", "said"),
    [
        (lambda rows: rows[:9] + rows[10:], r"damaged \(1 of \d+ lines"),
        (lambda rows: rows[:30], r"damaged \(\d+ of \d+ lines"),
        (lambda rows: [*rows[:5], rows[5][:99] + b"***" + rows[5][102:], *rows[6:]], "1 of"),
        (lambda rows: [*rows[:5], rows[5][:30] + rows[5][30:240][::-1] + rows[5][240:]], "damaged"),
        (lambda rows: [row[:120] for row in rows], "no line is whole"),
        (lambda rows: rows[:1], "started, but printed no facts"),
    ],
    ids=["lost", "cut short", "masked", "changed", "truncated", "killed"],
)
def test_damage_is_reported_for_that_node_alone(damage, said):
    found = read(b"".join(STREAMS[1:]) + b"\n".join(damage(lines_of("node1"))))
    assert re.search(said, found.pop("node1"))
    assert found == {name: WHOLE[name] for name in NAMES[1:]}


@given(st.integers(0, len(STREAMS[0])), st.integers(0, 600), st.binary(max_size=4))
def test_no_edit_gives_other_facts(start, length, put):
    found = read(STREAMS[0][:start] + put + STREAMS[0][start + length :])
    [node] = found.values()
    assert isinstance(node, str) or node == WHOLE["node1"]


@pytest.mark.parametrize("name", ["node.txt", "node.json", "slurm-1.out", "-"])
def test_one_node_is_a_target_under_any_name(name, tmp_path):
    (tmp_path / name).write_bytes(STREAMS[2])
    result = document("inspect", name, input=STREAMS[2].decode(), cwd=tmp_path)
    assert result["target"]["official_wheel"] == "mxnet-native==1.8.0.post0"
    assert "mkldnn-missing" in codes(result, "slowdown")


def test_every_command_takes_it_on_either_side(tmp_path):
    slow, fast = tmp_path / "slow", tmp_path / "fast"
    slow.write_bytes(STREAMS[2])
    fast.write_bytes(b"Epoch[3] Speed: 199.2 samples/s\n" * 400_000 + STREAMS[0])  # over 10 MB
    result = document("diagnose", slow, "--against", fast)
    assert (result["verdict"], codes(result, "slowdown")) == ("not-measured", ["mkldnn-missing"])
    assert [buildcheck("check", node).returncode for node in (slow, fast)] == [1, 0]
    assert buildcheck("report", slow, "-o", tmp_path / "report.json").returncode == 0
    assert json.loads((tmp_path / "report.json").read_text())["target"]["version"] == "1.8.0"


@pytest.mark.parametrize(
    ("data", "said"),
    [
        (LOG.read_bytes(), "holds the output of 4 nodes"),
        (STREAMS[0][:5000], "damaged"),
        (STREAMS[0].replace(b"@bc1", b"@bc2"), "upgrade buildcheck"),
        (log_of({"a": record() | {"survey": 1}}), "no collector's record"),
        (log_of({"a": {"environ": {}, "error": "it has no Python at /x"}}), "no Python at /x"),
        (script.text().encode(), "the collector itself"),
    ],
    ids=["several", "damaged", "newer", "misshapen", "failed", "script"],
)
def test_what_is_no_single_node_is_refused(data, said, tmp_path):
    (tmp_path / "log").write_bytes(data)
    assert said in error_line(buildcheck("inspect", tmp_path / "log"))
