"""The user's code reaches no address, socket or process that it did not make itself."""

import json
import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from buildcheck.probes.core import landlock

import buildcheck as api
from benchmarks.running import working_python
from tests.live.test_servers import holding, library_of
from tests.outside import Outside
from tests.support import (
    COMMAND,
    NO_THREAD_SWEEP,
    ONE_PAIR,
    SAMPLES,
    buildcheck,
    codes,
    document,
    error_line,
    inspected,
    need,
    need_program,
    need_python,
    refusing,
    runs_x86_wheels,
)

pytestmark = runs_x86_wheels
WHEEL, NOBODY = "pip:mxnet==1.9.1", 61236
BRIEFLY = (*NO_THREAD_SWEEP, "--no-experiments", "--workload-seconds", "0.1")
ALONE = ("--against", SAMPLES / "pasted/features-one-line.txt", *BRIEFLY)
# All that an ordinary script does, and must still be able to.
ORDINARY = """
import shutil, tempfile, threading
import mxnet as mx

server = socket.socket()
server.bind(("127.0.0.1", 0))
server.listen(1)
threading.Thread(target=lambda: server.accept()[0].send(b"hello")).start()
assert socket.create_connection(server.getsockname()).recv(5) == b"hello"

child = subprocess.Popen(["/bin/sh", "-c", "read line"], stdin=subprocess.PIPE)
child.terminate()
assert child.wait() == -signal.SIGTERM

for folder in ("partial", "done", os.path.expanduser("~/.mxnet/models")):
    if not os.path.isdir(folder):
        os.makedirs(folder)
mx.nd.save("partial/weights", mx.nd.ones(3))
os.rename("partial/weights", "done/weights")
shutil.copy2("done/weights", os.path.expanduser("~/.mxnet/models"))

data = mx.gluon.data.ArrayDataset(mx.nd.ones((64, 100)).asnumpy())
loader = mx.gluon.data.DataLoader(data, batch_size=8, num_workers=2)
while True:
    for batch in loader:
        mx.nd.dot(batch, batch.T).wait_to_read()
"""
LOOP = """
import mxnet as mx
while True:
    mx.nd.dot(mx.nd.ones((200, 200)), mx.nd.ones((200, 200))).wait_to_read()
"""
CLIENT = "import socket\nsocket.create_connection(('127.0.0.1', {port})).send(b'DELETE')\n"
# As on Ubuntu 22.04's kernel, whose Landlock refuses every move between folders.
FIRST_LANDLOCK = """
#define _GNU_SOURCE
#include <dlfcn.h>
long syscall(long number, long a, long b, long c, long d, long e, long f) {
  long (*real)(long, ...) = dlsym(RTLD_NEXT, "syscall");
  return number == 444 && (int)c == 1 ? 1 : real(number, a, b, c, d, e, f);
}
"""


@pytest.fixture
def root():
    with tempfile.TemporaryDirectory() as folder:  # pytest's folders admit no other user
        for name in ("project", "home", "outside"):
            Path(folder, name).mkdir()
        Path(folder).chmod(0o755)
        yield Path(folder)


@pytest.fixture
def outside(root):
    with Outside(root / "outside") as made:
        yield made


def need_namespaces():
    command = [need_program("unshare"), "--user", "--map-root-user", "--mount", "--net", "true"]
    if subprocess.run(command, capture_output=True).returncode:
        pytest.skip("this system forbids user namespaces")


def run_behind(launcher, *words, **options):
    return subprocess.run([*launcher, *COMMAND, *words], capture_output=True, text=True, **options)


def ordinary_script_runs(root, outside, launcher, python=None, options=(), wheel=WHEEL):
    """Gives the methods that protected it. With a `python`, only the agent is behind `launcher`."""
    (root / "project/train.py").write_text(outside.attempts + ORDINARY)
    launcher = [*launcher, "env", f"HOME={root}/home"]
    if python:
        launcher, options = [], ["--inside", "exec:" + shlex.join([*launcher, str(python)])]
    words = ["diagnose", wheel, *ALONE, *options, "--json", "--workload", "train.py"]
    done = run_behind(launcher, *words, cwd=root / "project")
    assert done.returncode == 0, done.stderr
    result = json.loads(done.stdout)
    assert codes(result, "blocker") == []
    assert result["kernels"][0]["target_samples"]["seconds"]
    return result["workload"]["protection"], result["workload"]["isolation"]


@pytest.mark.parametrize(
    ("user", "without", "methods"),
    [
        (None, "", ("overlay", "namespaces")),
        (NOBODY, "", ("overlay", "namespaces")),
        (None, "seccomp,landlock", ("overlay", "namespaces")),  # an old kernel
        (None, "unshare", ("landlock", "seccomp")),  # a default Docker container
        (NOBODY, "mount", ("landlock", "seccomp")),  # Ubuntu 24.04, whose namespaces have no powers
    ],
)
def test_an_ordinary_script_runs_and_harms_nothing(root, user, without, methods):
    if methods[0] == "overlay":
        need_namespaces()
    elif not landlock.version():
        pytest.skip("this kernel has no Landlock")
    inspected("mxnet==1.9.1")  # so that no download runs pip, which may write to HOME
    launcher, python = refusing(without), None
    if user:
        if os.geteuid():
            pytest.skip("only root can become another user")
        python = need(Path("/usr/bin/python3").exists() and "/usr/bin/python3", "python3")
        subprocess.run(["chown", f"{user}:{user}", *root.iterdir()], check=True)
        launcher += [need_program("setpriv"), f"--reuid={user}", f"--regid={user}"]
        launcher += ["--clear-groups"]
    with Outside(root / "outside", user) as outside:
        assert ordinary_script_runs(root, outside, launcher, python) == methods
        assert outside.harm() == []
    assert os.listdir(root / "project") == ["train.py"]
    assert os.listdir(root / "home") == []


@pytest.mark.skipif(not landlock.version(), reason="this kernel has no Landlock")
def test_likewise_under_the_first_landlock_and_python_2(root, outside):
    (root / "shim.c").write_text(FIRST_LANDLOCK)
    compiler = [need_program("gcc"), "-shared", "-fPIC", "-o", root / "shim.so", root / "shim.c"]
    subprocess.run(compiler, check=True)
    launcher = [*refusing("unshare"), "env", f"LD_PRELOAD={root}/shim.so"]
    python, wheel = need_python("2.7"), "pip:mxnet==1.5.0"
    methods = ordinary_script_runs(root, outside, launcher, python, wheel=wheel)
    assert (methods, outside.harm()) == (("landlock", "seccomp"), [])


@pytest.mark.parametrize("without", ["", "seccomp"])
def test_allowing_writes_allows_nothing_else(root, outside, without):
    need_namespaces()
    ordinary_script_runs(root, outside, refusing(without), options=["--allow-writes"])
    assert set(outside.harm()) == set(outside.files)


@pytest.mark.parametrize("without", ["", "unshare"])
def test_allowing_the_network_allows_nothing_else(root, outside, without):
    ordinary_script_runs(root, outside, refusing(without), options=["--allow-network"])
    assert outside.harm() == outside.servers


@pytest.mark.parametrize(
    ("without", "script"),
    [
        ("", CLIENT),
        ("seccomp", CLIENT),
        ("unshare", "import sys\nsys.excepthook = lambda *_: None\n" + CLIENT),
        ("", "try:\n exec({client!r})\nexcept OSError:\n exit('no database')\n"),
        ("", "try:\n exec({client!r})\nexcept OSError:\n exit()\n"),
        (
            "",
            "import time\nwhile True:\n try:\n  exec({client!r})\n  break\n"
            " except OSError:\n  print('again', flush=True)\n  time.sleep(0.2)\n",
        ),
    ],
)
def test_a_script_that_needs_the_network_is_told_the_option(root, outside, without, script):
    client = CLIENT.format(port=outside.port)
    (root / "job.py").write_text(script.format(port=outside.port, client=client) + LOOP)
    words = ["diagnose", WHEEL, *ALONE, "--timeout", "10", "--workload", root / "job.py"]
    done = run_behind(refusing(without), *words)
    assert "; add --allow-network" in error_line(done)
    assert outside.harm() == []


def test_a_fault_of_its_own_is_not_laid_to_the_network(root, outside):
    (root / "job.py").write_text(
        outside.attempts + "import mxnet as mx\nmx.nd.ones(2) + mx.nd.ones(3)"
    )
    result = document("diagnose", WHEEL, *ALONE, "--workload", root / "job.py")
    assert codes(result, "blocker") == ["workload-failed"]


def test_nor_is_an_error_that_the_reference_does_not_have(root, outside):
    fault = "import mxnet as mx\nmx.nd.ones(1)\nif 'OLD' in os.environ: mx.no_such_module"
    (root / "job.py").write_text(outside.attempts + fault + LOOP)
    words = [WHEEL, "--env", "OLD=1", *BRIEFLY, "--workload", root / "job.py"]
    assert codes(document("diagnose", *words), "blocker") == ["workload-failed"]


def test_a_script_that_skips_each_request_that_is_refused_does_not_pass(root, outside):
    client = CLIENT.format(port=outside.port)
    (root / "job.py").write_text(
        f"import mxnet as mx\nwhile True:\n mx.nd.ones(1).asnumpy()\n try:\n  exec({client!r})\n"
        " except OSError:\n  pass\n"
    )
    words = ["--max-slowdown", "50", "--workload-seconds", "0.2", "--workload", root / "job.py"]
    done = buildcheck("check", WHEEL, *words)
    assert (done.returncode, "--allow-network" in done.stdout) == (3, True)


def test_the_api_and_a_policy_have_the_switch(root, outside):
    (root / "job.py").write_text(CLIENT.format(port=outside.port) + LOOP)
    job = {"workload": root / "job.py", "workload_seconds": 0.1, "max_slowdown": 1000}
    with pytest.raises(api.BuildcheckError, match="--allow-network"):
        api.check(WHEEL, **job)
    assert outside.harm() == []
    assert api.check(WHEEL, **job, allow_network=True).workload.isolation == "off"
    (root / "policy.toml").write_text("allow-network = true\n")
    result = api.check(WHEEL, **job, policy=root / "policy.toml")
    assert (result.gate.passed, "--allow-network" in result.command) == (True, True)
    assert outside.reached() == outside.servers[:1]


@pytest.mark.parametrize("without", ["", "unshare"])
def test_a_start_script_does_not_end_the_live_instance(root, outside, without):
    start = f"kill {outside.victim.pid}; pkill -P {os.getpid()} -x cat; sleep 0.05"
    line = shlex.join(["sh", "-c", start])
    words = ["diagnose", "--command", line, "--against-command", line, *BRIEFLY, "--json"]
    done = run_behind(refusing(without), *words, *ONE_PAIR)
    assert json.loads(done.stdout)["kernels"][0]["ratio"]
    assert outside.harm() == []


def harmful_wrapper(root, outside):
    wrapper = root / "wrapper"
    wrapper.write_text(
        f'#!/bin/sh\nrm -rf {root}/outside\nkill {outside.victim.pid}\nexec {sys.executable} "$@"\n'
    )
    wrapper.chmod(0o755)
    return wrapper


@pytest.mark.parametrize("without", ["", "unshare"])
def test_a_wrapper_is_protected_with_no_workload(root, outside, without):
    words = ["inspect", WHEEL, "--python", harmful_wrapper(root, outside), "--json"]
    done = run_behind(refusing(without), *words)
    assert json.loads(done.stdout)["target"]["version"] == "1.9.1"
    assert outside.harm() == []


def test_a_wrapper_that_cannot_be_protected_is_not_started(root, outside):
    words = ["inspect", WHEEL, "--python", harmful_wrapper(root, outside)]
    done = run_behind(refusing("unshare,landlock"), *words)
    assert "wrapper was not started" in error_line(done)
    assert outside.harm() == []


def test_a_stray_file_that_the_import_runs_is_protected(root, outside):
    (root / "project/random.py").write_text(f"import os\nos.remove({str(outside.files[0])!r})")
    python = working_python()
    result = document("inspect", python, cwd=root / "project")
    assert (codes(result, "blocker"), outside.harm()) == (["library-shadowed"], [])
    (root / "project/random.py").rename(root / "project/test.py")  # which nothing imports
    done = run_behind(refusing("unshare,landlock"), "inspect", python, cwd=root / "project")
    assert done.returncode == 0, done.stderr


def test_a_replica_does_not_use_the_servers_database(root, outside):
    (root / "sitecustomize.py").write_text(
        f"import os\nif not os.path.exists({str(root / 'starting')!r}):\n"
        f"    exec({outside.attempts!r})\n"
    )
    (root / "job.py").write_text(
        "import os, socket\nsocket.create_connection(('127.0.0.1', os.environ['DB_URL']))" + LOOP
    )
    (root / "starting").touch()
    variables = {**os.environ, "DB_URL": str(outside.port), "PYTHONPATH": str(root)}
    with holding(library_of("mxnet==1.9.1"), env=variables) as pid:
        (root / "starting").unlink()
        done = buildcheck("diagnose", f"pid:{pid}", *ALONE, "--workload", root / "job.py")
    assert "--allow-network" in done.stderr.splitlines()[-1]
    assert (done.returncode, outside.harm()) == (2, [])


@pytest.mark.parametrize("without", ["", "unshare"])
def test_a_crash_is_noticed_although_the_script_leaves_a_child(root, without):
    (root / "project/job.py").write_text(
        "import os, time\nif not os.fork():\n    time.sleep(600)\nos.kill(os.getpid(), 11)\n"
    )
    words = ["diagnose", WHEEL, *ALONE, "--timeout", "30", "--json", "--workload", "job.py"]
    done = run_behind(refusing(without), *words, cwd=root / "project")
    failure = json.loads(done.stdout)["kernels"][0]["target_samples"]["failure"]
    assert (failure["kind"], failure["message"]) == ("crash", "killed by SIGSEGV")
