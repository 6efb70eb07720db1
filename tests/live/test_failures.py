"""A crash or a hang is a finding, and nothing outlives buildcheck."""

import os
import shutil
import signal
import subprocess
import sys

import psutil
import pytest

from benchmarks import planting
from tests.support import (
    COMMAND,
    ONE_PAIR,
    codes,
    document,
    runs_x86_wheels,
    states,
    statuses,
    wait_for,
)

pytestmark = runs_x86_wheels
SEGFAULT, HANG = "__import__('ctypes').string_at(0)", "__import__('time').sleep(600)"


def faulty(folder, code):
    tree = planting.source_tree("mxnet==1.9.1", folder, appended=f"\n{code}\n")
    return [tree, "--python", sys.executable]


@pytest.mark.parametrize(
    ("code", "kind", "message"),
    [
        (SEGFAULT, "crash", "Segmentation fault"),  # MXNet's own handler reports it
        ("__import__('os').kill(__import__('os').getpid(), 4)", "crash", "SIGILL"),
        (HANG, "hang", "no answer in 15 s"),
        ("raise OSError('libfoo.so.1: cannot open')", "error", "OSError: libfoo.so.1: cannot open"),
        ("__import__('os')._exit(7)", "crash", "exited with status 7"),
    ],
)
def test_a_failed_import_keeps_the_facts(tmp_path, code, kind, message):
    result = document("diagnose", *faulty(tmp_path, code), "--timeout", 15)
    assert (result["verdict"], codes(result, "blocker")) == ("broken", ["import-failed"])
    assert result["target"]["failure"]["kind"] == kind
    assert message in result["findings"][0]["details"][0]
    assert (result["target"]["version"], states(result["target"])["s3"]) == ("1.9.1", "off")


def test_failing_kernels_leave_the_rest_of_the_run(tmp_path):
    faults = f"""
print("chatter on stdout")
nd.softmax = lambda data: {SEGFAULT}
nd.Pooling = lambda *args, **kwargs: {HANG}
nd.dot = lambda a, b, dot=nd.dot: dot(a, b) * 1.02
nd.transpose = lambda data, axes, transpose=nd.transpose: transpose(data, axes=(0, 9))
"""
    result = document(
        "diagnose", *faulty(tmp_path, faults), "--timeout", 15, *ONE_PAIR,
        "--kernels", "softmax,pooling,gemm-small,transpose,broadcast",
    )  # fmt: skip
    assert result["verdict"] == "broken"
    blockers = {f["code"]: f["kernels"] for f in result["findings"] if f["kind"] == "blocker"}
    assert blockers == {"wrong-result": ["gemm-small"], "import-failed": ["pooling", "softmax"]}
    assert statuses(result)["transpose"] == "skipped"
    assert result["kernels"][-1]["ratio"] > 0


def test_a_broken_reference_does_not_make_the_target_broken(tmp_path):
    broken, *python = faulty(tmp_path, SEGFAULT)
    result = document("diagnose", "pip:mxnet==1.9.1", "--against", broken, *python,
                      "--kernels", "softmax", "--no-experiments")  # fmt: skip
    assert result["verdict"] == "not-measured"
    assert "reference-failed" in codes(result, "note")


def test_a_build_that_can_run_no_operator_is_broken():
    result = document("inspect", "pip:mxnet==1.9.1", "--env", "MXNET_ENGINE_TYPE=Bogus")
    assert (result["verdict"], result["target"]["failure"]["kind"]) == ("broken", "no-operator")


def test_a_lone_library_that_does_not_load_is_a_finding(tmp_path):
    library = shutil.copy(planting.wheel("mxnet==1.8.0.post0") / "mxnet/libmxnet.so", tmp_path)
    os.truncate(library, 40)
    result = document("inspect", library, "--python", sys.executable)
    assert (codes(result), result["target"]["version"]) == (["import-failed"], None)


def alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.parametrize(
    ("number", "status", "agent_too"),
    [
        (signal.SIGINT, 130, False),
        (signal.SIGTERM, 143, False),
        (signal.SIGKILL, -9, False),
        (signal.SIGKILL, -9, True),
    ],
)
def test_no_worker_outlives_buildcheck_running_or_stopped(tmp_path, number, status, agent_too):
    flag, scratch = tmp_path / "hanging", tmp_path / "scratch"
    scratch.mkdir()
    # Not a kernel that is checked before timing: the reference must be stopped meanwhile.
    hang = f"nd.transpose = lambda *_, **__: (open({str(flag)!r}, 'w'), {HANG})"
    with psutil.Popen(
        [*COMMAND, "diagnose", *faulty(tmp_path, hang), "--kernels", "transpose"],
        env={**os.environ, "TMPDIR": str(scratch)},
        stderr=subprocess.PIPE,
        text=True,
    ) as run:
        wait_for(flag.exists)
        [agent], family = run.children(), run.children(recursive=True)
        wait_for(lambda: any(member.status() == psutil.STATUS_STOPPED for member in family))
        if agent_too:
            agent.suspend()  # so that it cannot tidy up first
        run.send_signal(number)
        if agent_too:
            agent.kill()
        assert run.wait(60) == status
        assert "Traceback" not in run.stderr.read()
    assert len(family) == 3
    wait_for(lambda: not any(map(alive, family)))
    assert agent_too or list(scratch.iterdir()) == []
