"""Variables that slow both sides, and job scripts that look like wrappers, on a real MXNet."""

import json
import shlex
import subprocess
import sys

import pytest

from tests.support import VALIDATOR, buildcheck, document, finding, runs_x86_wheels

pytestmark = runs_x86_wheels
WHEEL = "pip:mxnet==1.9.1"
DEBUG, NAIVE = {"MXNET_MKLDNN_DEBUG": "1"}, {"MXNET_ENGINE_TYPE": "NaiveEngine"}
CONV = ("--kernels", "conv-3x3")
# It cannot run without one variable, and another makes it ten times slower.
SCRIPT = """
import os, time
import mxnet as mx
os.environ["MXNET_MODELS"]
net = mx.gluon.nn.Dense(4)
net.initialize()
while True:
    net(mx.nd.ones((4, 4))).asnumpy()
    until = time.process_time() + (0.05 if "MXNET_EXTRA_CHECKS" in os.environ else 0.005)
    while time.process_time() < until:
        pass
"""


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def executable(path, lines):
    path.write_text(f"#!/bin/bash\n{lines}\n")
    path.chmod(0o755)
    return path


def limited(*arguments, env=None):
    """The exit status, and the limit's rule."""
    done = buildcheck("check", WHEEL, "--json", *arguments, env=env)
    assert done.stdout, done.stderr
    result = json.loads(done.stdout)
    VALIDATOR.validate(result)
    return done.returncode, result["gate"]["rules"][-1]


@pytest.mark.timed
def test_the_limit_fails_a_variable_that_slows_both_sides():
    status, rule = limited("--max-slowdown", "1.25", *CONV, env=DEBUG)
    assert (status, rule["codes"]) == (1, ["env-slowdown"])
    assert rule["fix"] == ["unset MXNET_MKLDNN_DEBUG"]


@pytest.mark.timed
def test_a_wrappers_costly_variable_fails_a_script_beside_a_needed_one(tmp_path):
    lines = f'export MXNET_MODELS=. MXNET_EXTRA_CHECKS=1\nexec {sys.executable} "$@"'
    wrapper = executable(tmp_path / "run.sh", lines)
    (tmp_path / "serve.py").write_text(SCRIPT)
    work = ["--workload", "serve.py", "--workload-seconds", "1"]
    status, rule = limited("--max-slowdown", "3", "--python", wrapper, *work)
    assert (status, rule["codes"]) == (1, ["env-slowdown"])
    [fix] = rule["fix"]
    assert fix.startswith("remove MXNET_EXTRA_CHECKS from the wrapper script")


@pytest.mark.timed
def test_a_harmful_variable_that_is_kept_leaves_the_limit_undecided():
    status, rule = limited("--max-slowdown", "3", *CONV, "--keep-env", *DEBUG, env=DEBUG)
    assert (status, rule["fix"]) == (3, ["unset MXNET_MKLDNN_DEBUG"])


@pytest.mark.parametrize(
    "options",
    [
        ["--no-experiments", "--budget", "3"],
        ["--keep-env", "MXNET_ENGINE_TYPE,OMP_NUM_THREADS"],
        ["--budget", "1"],
    ],
)
def test_a_harmful_variable_stays_a_finding_without_its_experiment(options):
    found = finding(document("diagnose", WHEEL, *CONV, *options, env=NAIVE), "env-slowdown")
    assert (found["kind"], found["grade"]) == ("slowdown", "observed")
    assert found["fix"] == ["unset MXNET_ENGINE_TYPE"]


@pytest.mark.parametrize(
    "lines",
    [
        'set -- train.py; $PYTHON "$@"',
        'args=(train.py); args+=("$@"); $PYTHON "${args[@]}"',
        '$PYTHON train.py\n$PYTHON "$@"',
    ],
)
def test_a_job_script_is_never_run(tmp_path, lines):
    (tmp_path / "train.py").write_text("open('ran', 'w')")
    job = executable(tmp_path / "job.sh", f"PYTHON={shlex.quote(sys.executable)}\n{lines}")
    buildcheck("inspect", job)
    assert not (tmp_path / "ran").exists()
    subprocess.run([job], stdin=subprocess.DEVNULL, check=True)
    assert (tmp_path / "ran").exists()
