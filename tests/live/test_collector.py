"""The collector, run as a user runs it."""

import contextlib
import json
import os
import signal
import subprocess
import time

import psutil
import pytest

from buildcheck.facts import collected, collected_lines
from tests.sshd import wheel_variables
from tests.support import (
    MACHINE_VARIABLES,
    buildcheck,
    codes,
    document,
    need_python,
    runs_x86_wheels,
)

SECRETS = {
    "MY_TOKEN": "hunter2",
    "PLAIN_SETTING": "a value/that is private",
    "MXNET_API_THING": "m\xfcnchen-8f3k2",
    "DMLC_PS_ROOT_URI": "scheduler.internal.example",
}
LEAK = f"""
import os, sys
values = [os.environ.get(name) for name in {list(SECRETS)!r}]
said = "%s %r password=tiger-lily-7 then tiger-lily-7 https://me:opensesame9@host.example/" % (
    " ".join(filter(None, values)), values)
sys.stderr.write(said + "\\n")
sys.stderr.flush()
"""


@pytest.fixture(scope="module")
def script(tmp_path_factory):
    path = tmp_path_factory.mktemp("collector") / "collect.py"
    assert buildcheck("collector", "-o", path).returncode == 0
    path.with_name("json.py").write_text("raise SystemExit('a stray module was imported')")
    return path


def start(script, python, folder, *arguments, **variables):
    (folder / "tmp").mkdir(exist_ok=True)
    kept = {"PATH": os.environ["PATH"], **MACHINE_VARIABLES}
    return subprocess.Popen(
        [python, script, *arguments],
        env={**kept, "TMPDIR": str(folder / "tmp"), **variables},
        cwd=folder / "tmp",
        stdout=subprocess.PIPE,
        preexec_fn=lambda: os.close(0),
    )


def output(*arguments, **variables):
    process = start(*arguments, **variables)
    printed, _ = process.communicate(timeout=300)
    assert process.returncode == 0
    return printed


def fake_mxnet(folder, numpy):
    (folder / "mxnet").mkdir()
    (folder / "mxnet/__init__.py").touch()
    (folder / "mxnet/libinfo.py").touch()
    (folder / "numpy.py").write_text(numpy)


@runs_x86_wheels
@pytest.mark.smoke
def test_python_2_gives_the_facts_of_a_live_inspection(script, tmp_path):
    python = need_python("2.7")
    variables = wheel_variables("mxnet==1.5.0", python) | {"DMLC_ROLE": "server"}
    printed = output(script, python, tmp_path, **variables)
    assert not list((tmp_path / "tmp").iterdir())
    ours = document("inspect", "-", input=printed.decode())["target"]
    live = document("inspect", python, env=variables)["target"]
    assert (ours["official_wheel"], ours["python_version"][:3]) == ("mxnet==1.5.0", "2.7")
    assert ours["variables"]["DMLC_ROLE"] == "server"
    for fact in ("features", "flags", "openmp", "library", "compiler", "checked_kernels"):
        assert ours[fact] == live[fact]


@pytest.mark.parametrize("version", ["3.6", "3.13"])
def test_a_node_without_mxnet_says_so(version, script, tmp_path):
    printed = output(script, need_python(version), tmp_path)
    assert codes(document("inspect", "-", input=printed.decode())) == ["mxnet-not-installed"]


@pytest.mark.parametrize("version", ["2.7", "3.11"])
@pytest.mark.parametrize("ending", ["raise RuntimeError(said)", "os.abort()"])
def test_no_secret_leaves_the_node(version, ending, script, tmp_path):
    fake_mxnet(tmp_path, LEAK + ending)
    variables = SECRETS | {"PYTHONPATH": str(tmp_path), "OMP_NUM_THREADS": "3"}
    [node] = collected_lines.read(output(script, need_python(version), tmp_path, **variables))
    record = json.loads(collected.unpacked(node))
    text = json.dumps(record, ensure_ascii=False)
    for secret in ("hunter2", "is private", "8f3k2", "scheduler.", "tiger-lily", "opensesame"):
        assert secret not in text
    assert "${MY_TOKEN} ${PLAIN_SETTING}" in text
    assert record["environ"]["OMP_NUM_THREADS"] == "3"
    assert record["environ"]["MXNET_API_THING"] == ""
    assert "MY_TOKEN" not in record["environ"]


def test_a_failure_is_a_record_so_that_the_launcher_goes_on(script, tmp_path):
    arguments = script, need_python("3.11"), tmp_path, "--python", "/absent"
    [node] = collected.nodes(output(*arguments, "--name", "rack 1"), None)
    assert node.name == "rack_1"
    assert "no Python at /absent" in node.problem
    assert "no Python" in json.loads(output(*arguments, "--readable"))["error"]


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_collector_leaves_nothing(ending, script, tmp_path):
    fake_mxnet(tmp_path, "import subprocess; subprocess.call(['sleep', '99'])")
    process = start(script, need_python("2.7"), tmp_path, PYTHONPATH=str(tmp_path))
    names = []
    while "sleep" not in names:
        assert process.poll() is None
        time.sleep(0.05)
        workers = psutil.Process(process.pid).children(recursive=True)
        with contextlib.suppress(psutil.NoSuchProcess):
            names = [worker.name() for worker in workers]
    process.send_signal(ending)
    printed, _ = process.communicate(timeout=30)
    assert process.returncode == 128 + ending
    assert workers and not any(worker.is_running() for worker in workers)
    assert not list((tmp_path / "tmp").iterdir())
    assert "printed no facts" in collected.nodes(printed, None)[0].problem


@runs_x86_wheels
def test_collectors_on_one_host_take_turns_to_be_timed(script, tmp_path):
    python = need_python("3.11")
    variables = wheel_variables("mxnet==1.8.0.post0", python)
    both = [start(script, python, tmp_path, "--measure", **variables) for _ in range(2)]
    log = b"".join(process.communicate(timeout=300)[0] for process in both)
    first, second = sorted((n.timing for n in collected.nodes(log, None)), key=lambda t: t.started)
    assert first.seconds and first.ended <= second.started
