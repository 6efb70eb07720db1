"""--model and --workers on the official wheels."""

import json

import pytest

import buildcheck as api
from tests.support import buildcheck, document, error_line, need_python, runs_x86_wheels

pytestmark = runs_x86_wheels

NATIVE = "pip:mxnet-native==1.8.0.post0"
BRIEFLY = ("--no-experiments", "--workload-seconds", "0.3")


def graph(folder):
    """One convolution."""
    attrs = {"kernel": "(3, 3)", "num_filter": "32", "no_bias": "True"}
    nodes = [{"op": "null", "name": name, "inputs": []} for name in ("data", "weight")]
    nodes.append({"op": "Convolution", "name": "c", "attrs": attrs, "inputs": [[0, 0], [1, 0]]})
    whole = {"nodes": nodes, "arg_nodes": [0, 1], "heads": [[2, 0]]}
    path = folder / "net-symbol.json"
    path.write_text(json.dumps(whole | {"attrs": {"mxnet_version": ["int", 10100]}}))
    return path


@pytest.mark.timed
def test_a_zoo_model_has_the_same_weights_from_python_2_to_mxnet_2():
    result = document(
        *("diagnose", "pip:mxnet==1.5.0", "--python", need_python("2.7")),
        *("--against", "pip:mxnet==2.0.0b1", "--against-python", need_python("3.11")),
        *("--model", "mobilenet0.25", "--shape", "data=1,3,64,64", *BRIEFLY),
    )
    assert result["outputs"]["status"] == "same"
    assert "Convolution" in [row["name"] for row in result["operators"]["rows"]]


@pytest.mark.timed
def test_an_exported_model_is_trained_and_served(tmp_path):
    result = api.diagnose(
        NATIVE,
        model=graph(tmp_path),
        shape={"data": (1, 32, 32, 32)},
        batch=4,
        train=True,
        workers=2,
        no_experiments=True,
        workload_seconds=0.3,
    )
    assert ("Convolution", "backward") in [(r.name, r.phase) for r in result.operators.rows]
    serving = result.serving
    assert (serving.workers, serving.batch) == (2, 4)
    advised = [int(f.settings.get("OMP_NUM_THREADS", 1)) for f in result.findings]
    assert max(advised) <= max(1, serving.usable_cpus // 2)
    for row in serving.rows:
        assert 0 < row.p50_seconds <= row.p99_seconds
        assert row.memory_bytes > 2**20


def test_the_gate_times_a_model(tmp_path):
    model = ("--model", graph(tmp_path), "--shape", "data=4,32,32,32", "--workload-seconds", "0.3")
    result = document("check", "pip:mxnet==1.8.0.post0", *model, "--max-slowdown", "20")
    assert [kernel["name"] for kernel in result["kernels"]] == ["workload"]
    assert (result["gate"]["outcome"], result["outputs"]["status"]) == ("pass", "same")


@pytest.mark.parametrize(
    ("shape", "params", "cause"),
    [
        ("data=4,32", None, "does not take that shape"),
        ("data=1,3,8,8", b"junk", "cannot read"),
    ],
)
def test_a_model_that_no_build_takes_is_bad_input(shape, params, cause, tmp_path):
    if params:
        (tmp_path / "net-0000.params").write_bytes(params)
    done = buildcheck("diagnose", NATIVE, "--model", graph(tmp_path), "--shape", shape)
    done.stderr = done.stderr.splitlines()[-1]
    assert cause in error_line(done)
