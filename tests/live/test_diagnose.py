"""Whole diagnoses. The planted effects are tenfold, so no test depends on the CPU or its noise."""

import os
import shlex
import subprocess
import sys

import pytest

from benchmarks import planting
from tests.support import (
    NO_THREAD_SWEEP,
    buildcheck,
    codes,
    document,
    need,
    need_program,
    runs_x86_wheels,
    statuses,
)

pytestmark = runs_x86_wheels
SLEEPY_SOFTMAX = """
import os as _os, time as _time
def _softmax(*args, _original=nd.softmax):
    _time.sleep(0.03 if _os.environ.get("APP_TRACE") or _os.environ.get("MXNET_APP_TRACE") else 0)
    return _original(*args)
nd.softmax = _softmax
"""


@pytest.mark.smoke
def test_the_lack_of_mkldnn_is_proven_and_its_command_reproduces_it():
    result = document(
        "diagnose", "pip:mxnet-native==1.8.0.post0", "--kernels", "conv-depthwise", *NO_THREAD_SWEEP
    )
    first = result["findings"][0]
    assert (result["verdict"], first["code"], first["grade"]) == (
        "slower",
        "mkldnn-missing",
        "proven",
    )
    assert first["fix"][0] == "pip uninstall -y mxnet-native && pip install mxnet==1.8.0.post0"
    assert "kvstore-missing" in codes(result, "note")
    assert document(*shlex.split(first["experiment"]["command"])[1:])["verdict"] == "slower"


@pytest.mark.timed
def test_a_build_against_itself_raises_no_alarm():
    result = document("diagnose", "pip:mxnet==1.9.1", "--kernels", "mlp,gemm,resize")
    assert result["verdict"] in ("on-par", "inconclusive")
    assert codes(result, "slowdown", "blocker") == []
    assert result["throughput"][0]["threads"] == 1
    assert result["throughput"][0]["numpy_gflops"] > 0


@pytest.mark.timed
def test_the_reference_blas_is_found_whatever_the_flags_say(tmp_path):
    need_program("patchelf")
    tree = planting.source_tree("mxnet==1.9.1", tmp_path, "build")
    planting.swap_blas(tree / "build/libmxnet.so", need(planting.reference_blas(), "libblas3"))
    (tree / "build/CMakeCache.txt").write_text("USE_MKLDNN:BOOL=OFF\n")
    settings = tmp_path / "proven.env"
    result = document(
        "diagnose", tree, "--python", sys.executable, "--kernels", "gemm-large",
        "--write-env", settings, *NO_THREAD_SWEEP,
    )  # fmt: skip
    target, first = result["target"], result["findings"][0]
    assert (target["origin"], target["build_system"], target["official_wheel"]) == (
        "source",
        "cmake",
        None,
    )
    assert (target["flags"]["BLAS_OPEN"], target["blas"]["vendor"]) == (True, "reference")
    assert (first["code"], first["grade"]) == ("blas-slow", "proven")
    assert "-DUSE_BLAS=open" in first["fix"][0]
    assert target["features"]["mkldnn"]["state"] == "on"
    assert "build-file-differs" in codes(result, "note")
    script = f'set -a; . {settings}; echo "$LD_PRELOAD"'
    assert subprocess.check_output(["sh", "-c", script], text=True).endswith("libopenblas.so.0\n")


@pytest.mark.timed
def test_an_unknown_variable_is_bisected_out_and_its_value_not_recorded(tmp_path):
    tree = planting.source_tree("mxnet==1.9.1", tmp_path, appended=SLEEPY_SOFTMAX)
    settings = [f"--env={name}=canary" for name in ("APP_A", "APP_B", "APP_TRACE", "APP_Z")]
    result = document(
        "diagnose",
        tree,
        "--python",
        sys.executable,
        "--kernels",
        "softmax",
        *settings,
        *NO_THREAD_SWEEP,
    )
    first = result["findings"][0]
    assert (first["code"], first["grade"], first["subjects"]) == (
        "env-slowdown",
        "proven",
        ["APP_TRACE"],
    )
    assert "canary" not in str(result)


@pytest.mark.timed
def test_an_inherited_variable_is_tested_on_the_target_against_itself(tmp_path):
    tree = planting.source_tree("mxnet==1.9.1", tmp_path, appended=SLEEPY_SOFTMAX)
    result = document(
        "diagnose", tree, "--against", tree, "--python", sys.executable, "--kernels", "softmax",
        *NO_THREAD_SWEEP, env={"MXNET_APP_TRACE": "canary"},
    )  # fmt: skip
    assert statuses(result)["softmax"] != "slower"
    assert result["findings"][0]["fix"] == ["unset MXNET_APP_TRACE"]
    assert result["target"]["variables"]["MXNET_APP_TRACE"] is None


def test_search_paths_do_not_hand_the_reference_the_targets_library():
    native = planting.wheel("mxnet-native==1.8.0.post0")
    hijack = {
        "PYTHONPATH": str(native),
        "LD_LIBRARY_PATH": str(native / "mxnet"),
        "MXNET_LIBRARY_PATH": str(native / "mxnet/libmxnet.so"),
    }
    result = document("inspect", "pip:mxnet==1.8.0.post0", env=hijack)
    assert result["target"]["official_wheel"] == "mxnet==1.8.0.post0"
    assert result["target"]["mkldnn_active"] is True


def test_a_wrong_load_is_refused(tmp_path):
    tree = planting.source_tree(
        "mxnet==1.9.1", tmp_path, appended="\nbase._LIB._name = '/bin/sh'\n"
    )
    result = document("diagnose", tree, "--python", sys.executable)
    assert (result["target"]["failure"]["kind"], result["kernels"]) == ("wrong-load", [])


def test_a_cluster_role_is_recorded_but_kept_from_the_workers(tmp_path):
    check = "\nimport os\nassert not [n for n in os.environ if n.startswith(('DMLC_', 'PS_'))]\n"
    tree = planting.source_tree("mxnet==1.9.1", tmp_path, appended=check)
    role = {"DMLC_ROLE": "worker", "DMLC_PS_ROOT_URI": "127.0.0.1", "PS_VERBOSE": "1"}
    target = document("inspect", tree, "--python", sys.executable, env=role)["target"]
    assert target["failure"] is None
    assert [target["variables"][name] for name in role] == ["worker", None, None]


def test_a_library_that_lies_alone_borrows_its_versions_python_package(tmp_path):
    tree = planting.source_tree("mxnet-native==1.8.0.post0", tmp_path / "tree")
    alone = (tree / "lib").rename(tmp_path / "alone") / "libmxnet.so"
    result = document("inspect", alone, "--python", sys.executable)
    assert (result["target"]["library"], result["target"]["failure"]) == (str(alone), None)
    assert codes(result, "slowdown") == ["mkldnn-missing"]


@pytest.mark.timed
def test_the_terminal_answer_is_plain_ascii_in_the_c_locale_and_a_pipe():
    done = buildcheck(
        "diagnose", "pip:mxnet-native==1.8.0.post0", "--kernels", "conv-depthwise",
        "--no-experiments", "-v", env={"LC_ALL": "C", "COLUMNS": "80"},
    )  # fmt: skip
    assert done.stdout.isascii()
    assert "\x1b" not in done.stdout + done.stderr
    assert "Slower: depthwise conv takes" in done.stdout
    assert "####" in done.stdout


def test_a_path_outside_the_locales_encoding_still_loads(tmp_path):
    tree = planting.source_tree("mxnet==1.9.1", tmp_path / "\u00e9 tree")
    strict = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    assert (
        document("inspect", tree, "--python", sys.executable, env=strict)["target"]["failure"]
        is None
    )


def test_mkldnn_switched_off_is_seen_without_timing():
    result = document("inspect", "pip:mxnet==1.9.1", "--env", "MXNET_MKLDNN_ENABLED=false")
    assert result["findings"][0]["fix"] == ["unset MXNET_MKLDNN_ENABLED"]


def test_the_host_is_seen_through_the_affinity_mask():
    one_cpu = {min(os.sched_getaffinity(0))}
    result = document("inspect", "pip:mxnet==1.9.1", "--env", "OMP_NUM_THREADS=3",
                      preexec_fn=lambda: os.sched_setaffinity(0, one_cpu))  # fmt: skip
    assert result["target"]["host"]["allowed_cpus"] == 1
    assert codes(result, "slowdown") == ["threads-oversubscribed"]
