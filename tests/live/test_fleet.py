"""`fleet` over a real sshd, with real wheels."""

import json
import signal
import subprocess
import time

import jsonschema
import pytest

from tests.logic.fleets import FLEET_SCHEMA
from tests.sshd import sshd_fixture, usual_python, wheel_variables  # noqa: F401
from tests.support import COMMAND, buildcheck, runs_x86_wheels

pytestmark = runs_x86_wheels
WHEEL = "mxnet==1.8.0.post0"
# As a lower clock would: the same facts, and every wait for the engine takes four times as long.
THROTTLE = """
import sys, time
def watch(frame, event, argument):
    if frame.f_code.co_name == "run_once" and event == "call":
        watch.started = time.perf_counter()
    elif frame.f_code.co_name == "run_once" and event == "return":
        time.sleep(3 * (time.perf_counter() - watch.started))
def when_loaded(event, arguments):
    if event == "compile" and str(arguments[1]).endswith(".timing>"):
        sys.setprofile(watch)
sys.addaudithook(when_loaded)
"""


def fleet(*arguments):
    done = buildcheck("fleet", *arguments, "--json")
    assert done.stdout, done.stderr
    result = json.loads(done.stdout)
    jsonschema.validate(result, FLEET_SCHEMA)
    return done.returncode, result


def starting_with(code, folder):
    folder.mkdir()
    (folder / "sitecustomize.py").write_text(code)
    return {"PYTHONPATH": f"{folder}:{wheel_variables(WHEEL, usual_python())['PYTHONPATH']}"}


def test_the_native_node_is_found_among_four(sshd, tmp_path):
    for name in ("a", "b", "d"):
        sshd.node(name, WHEEL, before="echo Welcome")
    sshd.node("c", "mxnet-native==1.8.0.post0", env={"MXNET_API_TOKEN": "hunter2hunter2"})
    sshd.unreachable("down")
    (tmp_path / "hosts").write_text(f"a slots=2\nb:{sshd.port} # server\nc\nd\na\ndown\n")
    status, result = fleet("--hostfile", tmp_path / "hosts", "--python", "python3", *sshd.options)
    usual, odd = result["groups"]
    assert (status, odd["nodes"], odd["effect"]) == (1, ["ssh:c"], "slower")
    assert usual["nodes"] == ["ssh:a", f"ssh:b (port {sshd.port})", "ssh:d"]
    assert odd["findings"][0]["code"] == "mkldnn-missing"
    assert "Connection refused" in result["nodes"][-1]["problem"]
    assert "hunter2" not in json.dumps(result)
    assert not sshd.leftovers()


@pytest.mark.timed
def test_a_throttled_node_is_not_passed_and_its_peer_not_blamed(sshd, tmp_path):
    slow = sshd.node("throttled", WHEEL, env=starting_with(THROTTLE, tmp_path / "site"))
    status, result = fleet(sshd.node("well", WHEEL), slow, "--measure", *sshd.options)
    well, throttled = (node["pace"] for node in result["nodes"])
    assert len(result["groups"]) == 1
    assert well["status"] != "slower"
    assert throttled["ratio"] > 1.5
    # On a busy machine it must say so instead.
    assert (status, throttled["status"]) == (1, "slower") or "busy" in throttled["reason"]
    assert not sshd.leftovers()


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_leaves_nothing_on_any_node(ending, sshd, tmp_path):
    hang = (
        "import os, sys, time\n"
        "def hang(event, arguments):\n"
        "    if event == 'import' and arguments[0] == 'numpy':\n"
        f"        open('{tmp_path}/hung-%d' % os.getpid(), 'w'); time.sleep(99)\n"
        "sys.addaudithook(hang)\n"
    )
    env = starting_with(hang, tmp_path / "site")
    nodes = [sshd.node(f"{ending.name.lower()}{number}", WHEEL, env=env) for number in range(5)]
    command = [*COMMAND, "fleet", *nodes, "--jobs", "3", *sshd.options]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        while len(list(tmp_path.glob("hung-*"))) < 3:
            assert process.poll() is None
            time.sleep(0.05)
        assert len(list(sshd.folder.glob("*/tmp/*"))) == 3, "--jobs is the bound"
        process.send_signal(ending)
        _, said = process.communicate(timeout=30)
    assert process.returncode == 128 + ending
    assert "Traceback" not in said
    assert not sshd.leftovers()
