"""Matching two sides' operators, and `buildcheck profile-diff`."""

import json

import jsonschema
import pytest
from hypothesis import given
from hypothesis import strategies as st

from buildcheck.profiles import diff, dumps, matching
from buildcheck.profiles.profile import Profile, Total
from buildcheck.render import documents, schemas
from tests.support import ROOT, SAMPLES, buildcheck, error_line

PROFILES = SAMPLES / "profiles"
SCHEMA = json.loads((ROOT / "buildcheck/profile-diff.schema.json").read_text())


def profile(seconds, **times):
    return Profile({name: Total(1, spent) for name, spent in seconds.items()}, **times)


def rows(ours, theirs):
    table = matching.table(profile(ours), profile(theirs), "batch")
    return {(r.name, r.phase): (r.target.seconds, r.reference.seconds) for r in table.rows}


def compared(slow, fast, batches=None):
    return diff.compare(*(dumps.load(str(PROFILES / name)) for name in (slow, fast)), batches)


def test_rows_come_by_share_of_the_gap_with_idle_time_among_them():
    ours = profile({"dot": 50, "Pooling": 7, "_backward_dot": 1}, busy=58, elapsed=65)
    theirs = profile({"dot": 50, "Pooling": 1, "_backward_dot": 2}, busy=53, elapsed=55)
    assert [(r.name, r.phase, r.share) for r in matching.table(ours, theirs, "batch").rows] == [
        ("Pooling", "forward", 0.6),
        ("outside operators", "both", 0.5),
        ("dot", "forward", 0),
        ("dot", "backward", -0.1),
    ]


def test_one_side_has_shares_of_its_time_and_level_sides_have_none():
    ours = profile({"dot": 3, "relu": 1})
    assert [row.share for row in matching.table(ours, None, "batch").rows] == [0.75, 0.25]
    assert [row.share for row in matching.table(ours, ours, "batch").rows] == [None, None]


def test_a_profile_is_stretched_to_the_time_without_the_profiler():
    one = profile({"dot": 6}, busy=6, elapsed=8).per(2, lasting=2)
    assert (one.operators["dot"], one.outside) == (Total(0.5, 1.5), 0.5)


def test_only_what_was_fused_away_joins_the_fused_row():
    ours = {"Convolution": 5, "BatchNorm": 2, "Activation": 1}
    assert rows(ours, {"_sg_onednn_conv": 3, "Activation": 1}) == {
        ("Convolution + BatchNorm", "forward"): (7, 3),
        ("Activation", "forward"): (1, 1),
    }


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("broadcast_add", "_npi_add"),
        ("_mul_scalar", "_npi_multiply_scalar"),
        ("Concat", "_npi_concatenate"),
        ("Convolution_v1", "Convolution"),
        ("CuDNNBatchNorm", "BatchNorm"),
        ("_backward_broadcast_mul", "_backward_npi_broadcast_mul"),
        ("sgd_mom_update", "multi_sgd_mom_update"),
        ("Activation", "Activation{name=node_10;act_type=relu}]"),
        ("dot", "[dot{name=d;transpose_a=(1, 2)}]"),
    ],
)
def test_a_renamed_operator_keeps_its_row(old, new):
    assert list(rows({old: 2}, {new: 1}).values()) == [(2, 1)]


def test_a_bulk_is_set_against_what_it_holds():
    apart = {"Convolution": 5, "Pooling": 2, "sgd_update": 1}
    for bulk in (
        "[Convolution,Pooling]",
        "Convolution,Pooling",
        "[Convolution,Poo",
        "ImperativeBulk",
        ("Convolution{name=node_9;" + "kernel=(3, 3);" * 9)[:127],
    ):
        assert sorted(rows(apart, {bulk: 3, "sgd_update": 1}).values()) == [(1, 1), (7, 3)]


NAMES = st.sampled_from(
    "Convolution BatchNorm Activation _sg_mkldnn_conv _sg_mkldnn_fully_connected FullyConnected "
    "_FusedOp elemwise_add _backward_Convolution [Convolution,BatchNorm] [_backward_Pooling,_ba "
    "ImperativeBulk DeleteVariable [] , _ {".split()
)
TOTALS = st.dictionaries(NAMES, st.builds(Total, st.integers(1, 9), st.integers(0, 99)), min_size=1)


@given(TOTALS, TOTALS)
def test_every_operator_is_in_exactly_one_row(ours, theirs):
    result = diff.compare(*(dumps.Saved("x", "table", Profile(side)) for side in (ours, theirs)))
    table = result.operators
    assert sorted(name for row in table.rows for name in row.target.names) == sorted(ours)
    assert sorted(name for row in table.rows for name in row.reference.names) == sorted(theirs)
    assert table.target_seconds == Profile(ours).seconds
    if table.rows[0].share is not None:
        assert sum(row.share for row in table.rows) == pytest.approx(1)


@pytest.mark.parametrize(
    ("slow", "fast", "work"),
    [
        ("1.1-train.trace.json", "1.9-train.table.txt", 2 / 3),
        ("1.1-train-bulked.trace.json", "1.9-train.trace.json.gz", 2 / 3),
        ("1.9-train-bulked.table.txt", "1.9-train.aggregate.json", 2 / 3),
        ("1.8-infer.aggregate.json", "1.9-fused.table.txt", 1),
        ("2.0-infer.table.txt", "1.9-fused.table.txt", 2 / 3),
        ("1.4-train.table.txt", "1.4-train.trace.json.gz", 1),
        ("1.2-eager.table.txt", "1.9-fused.table.txt", None),
    ],
)
def test_the_amount_of_work_is_read_off_the_calls(slow, fast, work):
    result = compared(slow, fast)
    assert result.work == pytest.approx(work)
    assert (result.ratio is None) == (work is None)
    told = any("amounts of work differ" in note for note in result.notes)
    assert told == (work not in (None, 1))


def test_twice_the_calls_may_be_mxnet_1_5():
    notes = compared("1.5-train.aggregate.json", "1.4-train.table.txt").notes
    assert "MXNet 1.5, which counts each call twice" in notes[0]


def test_other_workloads_and_wrong_batches_are_told():
    assert "not be the same workload" in " ".join(
        compared("1.9-train.table.txt", "1.2-eager.table.txt").notes
    )
    stated = compared("1.1-train.trace.json", "1.9-train.trace.json.gz", (10, 10))
    assert (stated.work, stated.operators.unit) == (1, "batch")
    assert "not what --batches says" in stated.notes[0]


def test_the_command_prints_a_table_that_fits_and_json_by_the_schema():
    slow, fast = PROFILES / "1.1-train.trace.json", PROFILES / "1.9-train.trace.json.gz"
    done = buildcheck("profile-diff", "-", fast.name, input=slow.read_text(), cwd=PROFILES,
                      env={"COLUMNS": "80"})  # fmt: skip
    assert "gap is in Convolution" in " ".join(done.stdout.split())
    assert max(map(len, done.stdout.splitlines())) <= 80
    result = json.loads(buildcheck("profile-diff", slow, fast, "--json").stdout)
    jsonschema.validate(result, SCHEMA)
    assert result["operators"]["rows"][0]["name"] == "Convolution"


@pytest.mark.parametrize(
    "path", schemas.SHIPPED, ids=lambda path: path.parent.name + "/" + path.name
)
def test_the_shipped_schemas_are_current(path):
    current = documents.to_json(documents.schema(schemas.SHIPPED[path]))
    assert path.read_text() == current, "run `make schema`"


def test_bad_usage_gets_one_line(tmp_path):
    assert "cannot read" in error_line(buildcheck("profile-diff", tmp_path, tmp_path / "none"))
    assert "only one side" in error_line(buildcheck("profile-diff", "-", "-"))
    assert "two counts" in error_line(buildcheck("profile-diff", "a", "b", "--batches", "0,1"))


@pytest.mark.parametrize("form", [[], ["--json"]])
def test_a_secret_in_a_dumps_name_is_removed(tmp_path, form):
    fast, slow = PROFILES / "1.9-train.table.txt", tmp_path / "dump?token=canary12345"
    slow.write_bytes(fast.read_bytes())
    done = buildcheck("profile-diff", slow, fast, *form)
    assert "dump?token=" in done.stdout and "canary" not in done.stdout
