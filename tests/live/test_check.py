"""The gate and the Python API on real wheels."""

import json
import re
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import buildcheck as api
from benchmarks import planting
from tests.support import (
    ROOT,
    VALIDATOR,
    buildcheck,
    make_venv,
    need,
    need_program,
    need_python,
    runs_x86_wheels,
)

pytestmark = runs_x86_wheels
WHEEL = "pip:mxnet==1.9.1"


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def venv(tmp_path_factory):
    folder = tmp_path_factory.mktemp("venv")
    return make_venv(need_python("3.11"), folder, "mxnet==1.9.1", "numpy<1.24")


def checked(*arguments, **options):
    """The exit status, and the rules that block."""
    done = buildcheck("check", *arguments, "--json", **options)
    result = json.loads(done.stdout)
    VALIDATOR.validate(result)
    rules = result["gate"]["rules"]
    return done.returncode, {r["name"]: r for r in rules if r["status"] in ("fail", "undecided")}


def test_a_healthy_install_passes_with_an_empty_cache_and_no_downloads(venv, tmp_path):
    empty = {"BUILDCHECK_CACHE": str(tmp_path / "cache"), "PIP_NO_INDEX": "1"}
    assert checked(venv, "--require", "onednn,blas=openblas", env=empty) == (0, {})


@pytest.mark.parametrize("wheel", ["pip:mxnet-native==1.8.0.post0", "pip:mxnet==1.5.0"])
def test_a_wheel_without_mkldnn_fails_for_that_alone(wheel):
    status, blocking = checked(wheel)
    assert (status, list(blocking)) == (1, ["features"])
    assert blocking["features"]["codes"] == ["mkldnn-missing"]


def test_a_broken_install_fails(tmp_path):
    tree = planting.source_tree("mxnet==1.9.1", tmp_path / "tree")
    command = [need_program("patchelf"), "--add-needed", "libabsent.so.1", tree / "lib/libmxnet.so"]
    subprocess.run(command, check=True)
    status, blocking = checked(tree, "--python", sys.executable)
    assert (status, blocking["imports"]["status"]) == (1, "fail")
    assert blocking["libraries"]["codes"] == ["library-missing"]


def test_the_reference_blas_fails_behind_the_wheels_own_flags(tmp_path):
    need_program("patchelf")
    tree = planting.source_tree("mxnet==1.9.1", tmp_path / "tree")
    planting.swap_blas(tree / "lib/libmxnet.so", need(planting.reference_blas(), "libblas3"))
    status, blocking = checked(tree, "--python", sys.executable)
    assert (status, list(blocking)) == (1, ["blas"])


def test_a_baseline_outlasts_a_move_but_not_another_release(venv, tmp_path):
    (tmp_path / "then.json").write_text(buildcheck("inspect", WHEEL, "--json").stdout)
    assert checked(venv, "--baseline", "then.json", "--env", "OMP_NUM_THREADS=1") == (0, {})
    status, blocking = checked("pip:mxnet==1.8.0.post0", "--baseline", "then.json")
    assert (status, list(blocking)) == (1, ["baseline"])


@pytest.mark.timed
def test_the_limit_passes_a_build_against_itself():
    assert checked(WHEEL, "--max-slowdown", "3", "--kernels", "gemm-small") == (0, {})


@pytest.mark.timed
def test_the_limit_fails_a_planted_slowdown(tmp_path):
    slowed = planting.slowed("sum", 10)
    tree = planting.source_tree("mxnet==1.9.1", tmp_path / "tree", appended=slowed)
    flags = ["--python", sys.executable, "--max-slowdown", "1.25", "--kernels", "reduction"]
    status, blocking = checked(tree, *flags)
    assert (status, list(blocking)) == (1, ["max-slowdown"])


def test_the_limit_is_undecided_offline_without_the_wheel(venv, tmp_path):
    empty = {"BUILDCHECK_CACHE": str(tmp_path / "cache")}
    status, blocking = checked(venv, "--max-slowdown", "2", "--offline", env=empty)
    assert (status, "--offline" in blocking["max-slowdown"]["summary"]) == (3, True)


def test_the_api_works_in_threads_and_leaves_no_trace(capfd):
    planting.wheel("mxnet==1.9.1")
    handler = signal.getsignal(signal.SIGTERM)
    with ThreadPoolExecutor(1) as pool:
        facts = pool.submit(api.inspect, WHEEL, env={"OMP_NUM_THREADS": "1", "CC": None}).result()
        timed = pool.submit(api.diagnose, WHEEL, kernels="mlp", budget=0.1).result()
    assert facts.target.changed_variables == ("OMP_NUM_THREADS=1", "CC unset")
    assert [(kernel.name, kernel.ratio > 0) for kernel in timed.kernels] == [("mlp", True)]
    assert "--keep-env OPENBLAS_CORETYPE,OPENBLAS_L2_SIZE" in timed.command
    assert capfd.readouterr() == ("", "")
    assert signal.getsignal(signal.SIGTERM) == handler


def test_the_pytest_example_of_the_docs(venv, tmp_path, monkeypatch):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/api.md").read_text(), re.DOTALL)
    [example] = [block for block in blocks if "def test_" in block]
    (tmp_path / "test_build.py").write_text(example)
    monkeypatch.setenv("VIRTUAL_ENV", str(venv))
    monkeypatch.setenv("PATH", str(venv / "bin"), prepend=":")
    command = [sys.executable, "-m", "pytest", "-q", "test_build.py"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
    monkeypatch.setenv("MXNET_MKLDNN_ENABLED", "0")
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, "Fix: unset MXNET_MKLDNN_ENABLED" in done.stdout) == (1, True)


def test_a_wheel_is_vetted_on_the_numpy_of_the_python_that_is_named(tmp_path):
    newer = make_venv(need_python("3.11"), tmp_path / "venv", "numpy>=2", "requests")
    status, blocking = checked("pip:mxnet==1.9.1", "--python", newer)
    assert (status, blocking["imports"]["codes"]) == (1, ["numpy-incompatible"])
    done = buildcheck("check", "pip:mxnet==1.9.1", "--python", newer, "--json")
    (tmp_path / "saved.json").write_text(done.stdout)
    assert buildcheck("report", "saved.json", "-o", "issue.md").returncode == 0
    text = (tmp_path / "issue.md").read_text()
    assert text.startswith("## The gate: failed")
    assert re.search(r"traceback 1 .*mxnet/__init__.py`?, line \d+", text)
