"""`pid:N`, on real processes that hold MXNet."""

import contextlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from benchmarks import environments
from benchmarks.serving import serving
from tests.support import (
    buildcheck,
    codes,
    document,
    error_line,
    finding,
    inspected,
    need_program,
    need_python,
    runs_x86_wheels,
)

pytestmark = runs_x86_wheels
# It has no Python package of MXNet, as a C program has none. A signal would end or stop it.
HOLDER = """
import ctypes, os, sys
os.environ["MXNET_CPU_WORKER_NTHREADS"] = "3"
ctypes.CDLL(sys.argv[1])
print(flush=True)
sys.stdin.read()
"""


@contextlib.contextmanager
def holding(library, *launcher, **options):
    command = [*launcher, sys.executable, "-c", HOLDER, library]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, **pipes, **options) as process:
        assert process.stdout.readline()
        yield process.pid
    assert process.returncode == 0


def library_of(wheel):
    return inspected(wheel)["target"]["library"]


@pytest.mark.timed
def test_a_servers_thread_variable_is_proven_while_it_answers():
    python, threads = environments.keras(need_python("3.6")), 32 * os.cpu_count()
    with serving(python, {"OMP_NUM_THREADS": str(threads)}) as server:
        workers = {child.pid for child in psutil.Process(server.pid).children()}
        result = document("diagnose", f"pid:{server.pid}", "--kernels", "mlp")
        assert {child.pid for child in psutil.Process(server.pid).children()} == workers
    assert server.answered and not server.failed
    found = finding(result, "threads-oversubscribed")
    assert (found["grade"], found["subjects"]) == ("proven", ["OMP_NUM_THREADS"])
    target = result["target"]
    assert set(target["process"]["workers"]) == workers
    assert os.path.dirname(target["python"]) == os.path.dirname(python)


def test_it_has_the_variables_and_affinity_of_the_process_and_not_of_the_shell():
    cpu = min(os.sched_getaffinity(0))
    launcher = [need_program("taskset"), "-c", str(cpu), "env", "OMP_DYNAMIC=true"]
    with holding(library_of("mxnet==1.9.1"), *launcher) as pid:
        result = document("inspect", f"pid:{pid}", env={"MXNET_ENGINE_TYPE": "NaiveEngine"})
        text = " ".join(buildcheck("inspect", f"pid:{pid}").stdout.split())
    target = result["target"]
    assert target["official_wheel"] == "mxnet==1.9.1"
    assert (target["process"]["cpus"], target["host"]["allowed_cpus"]) == ([cpu], 1)
    assert target["variables"]["OMP_DYNAMIC"] == "true"
    assert "MXNET_ENGINE_TYPE" not in target["variables"]
    if not target["process"]["variables_at_start"]:
        assert target["variable_sources"]["MXNET_CPU_WORKER_NTHREADS"]["by"] == "code"
    assert ("cpus-restricted" in codes(result)) == (len(os.sched_getaffinity(0)) > 1)
    assert f"A replica of process {pid}" in text


def test_a_library_that_was_replaced_is_examined_as_it_was_loaded(tmp_path):
    old = Path(library_of("mxnet-native==1.8.0.post0"))
    library = shutil.copytree(old.parent, tmp_path / "mxnet") / old.name
    with holding(library) as pid:
        library.unlink()
        library.symlink_to(library_of("mxnet==1.9.1"))
        if not os.access(next(Path(f"/proc/{pid}/map_files").iterdir()), os.R_OK):
            assert "only root may read" in error_line(buildcheck("inspect", f"pid:{pid}"))
            return
        result = document("inspect", f"pid:{pid}")
    assert result["target"]["official_wheel"] == "mxnet-native==1.8.0.post0"
    assert {"library-replaced", "mkldnn-missing"} <= set(codes(result))


def test_check_fleet_and_report_take_a_process(tmp_path):
    with holding(library_of("mxnet-native==1.8.0.post0")) as pid:
        assert buildcheck("check", f"pid:{pid}", "--require", "mkldnn").returncode == 1
        fleet = buildcheck("fleet", f"pid:{pid}", "pip:mxnet==1.9.1")
        written = buildcheck("report", f"pid:{pid}", "--no-measure", "-o", tmp_path / "issue.md")
    assert (fleet.returncode, written.returncode) == (1, 0)
    assert f"pid:{pid}" in fleet.stdout
    assert "A replica of process" in (tmp_path / "issue.md").read_text()


@pytest.mark.quick
@pytest.mark.parametrize(
    ("target", "said"),
    [
        ("pid:", "names no single process"),
        ("pid:12 13", "names no single process"),
        ("pid:9999999", "no process 9999999 is running"),
    ],
)
def test_what_is_no_process_is_refused(target, said):
    assert said in error_line(buildcheck("inspect", target))


@pytest.mark.quick
@pytest.mark.parametrize(("user", "said"), [(None, "has loaded MXNet"), (65534, "belongs to")])
def test_a_process_without_mxnet_or_of_another_user_is_refused(user, said):
    if user and os.geteuid():
        pytest.skip("only root can start another user's process")
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, user=user) as process:
        assert said in error_line(buildcheck("inspect", f"pid:{process.pid}"))
    assert process.returncode == 0
