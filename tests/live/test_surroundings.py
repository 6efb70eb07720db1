"""What MXNet really gets: variables set after the shell, stray modules, and limits."""

import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks import planting
from tests.compiling import bare_venv
from tests.limited import as_ordinary_user, in_private_mounts, run_limited
from tests.sshd import wheel_variables
from tests.support import (
    COMMAND,
    NO_THREAD_SWEEP,
    buildcheck,
    codes,
    document,
    error_line,
    finding,
    inspected,
    need,
    need_python,
    runs_x86_wheels,
)

pytestmark = runs_x86_wheels
SWITCH = "MXNET_MKLDNN_ENABLED"


def wrapper(folder, python, lines):
    path = folder / "run.sh"
    path.write_text(f'#!/bin/sh\n{lines}\nexec {python} "$@"\n')
    path.chmod(0o755)
    return path


def site_packages(venv):
    return next(venv.glob("lib/*/site-packages"))


@pytest.fixture
def venv(tmp_path):
    """It has MXNet 1.9.1 through a .pth file, which spares an install."""
    folder = bare_venv(tmp_path / "venv", need_python("3.11"))
    paths = wheel_variables("mxnet==1.9.1", need_python("3.11"))["PYTHONPATH"].split(":")
    (site_packages(folder) / "mxnet.pth").write_text("\n".join(paths))
    return folder


def plant(venv, place):
    """Gives the TARGET, and the file that switches MKLDNN off."""
    if place == "wrapper":
        path = wrapper(venv.parent, venv / "bin/python", f"export {SWITCH}=0 DMLC_ROLE=server")
        return path, path
    path = site_packages(venv) / place
    path.write_text(f"import os; os.environ.update({SWITCH}='0', DMLC_ROLE='server')\n")
    return venv, path


@pytest.mark.parametrize("place", ["wrapper", "tuning.pth", "sitecustomize.py"])
def test_a_variable_set_after_the_shell_fails_the_check(venv, place):
    target, path = plant(venv, place)
    done = buildcheck("check", target, "--json")
    assert done.returncode == 1, done.stderr
    result = json.loads(done.stdout)
    assert codes(result, "blocker") == [], "with DMLC_ROLE left in place, the import would fail"
    assert result["target"]["variables"]["DMLC_ROLE"] == "server"
    [fix] = finding(result, "env-slowdown")["fix"]
    assert fix.startswith(f"remove {SWITCH} from ") and str(path) in fix


@pytest.mark.timed
@pytest.mark.parametrize("place", ["wrapper", "tuning.pth"])
def test_the_variable_is_proven_although_the_reference_inherits_it(venv, place):
    target, path = plant(venv, place)
    result = document("diagnose", target, "--kernels", "conv-depthwise", *NO_THREAD_SWEEP)
    found = finding(result, "env-slowdown")
    assert (found["grade"], found["subjects"]) == ("proven", [SWITCH])
    assert str(path) in found["fix"][0]
    assert f"--against-unset-env {SWITCH}" in found["experiment"]["command"]


def test_a_preload_by_a_wrapper_is_named_and_can_be_undone(venv, tmp_path):
    slow = need(planting.reference_blas(), "libblas3")
    target = wrapper(tmp_path, venv / "bin/python", f"export LD_PRELOAD={slow}")
    assert str(target) in finding(document("inspect", target), "blas-slow")["fix"][0]
    undone = document("inspect", target, "--unset-env", "LD_PRELOAD")["target"]
    assert (undone["blas"]["vendor"], undone["variable_sources"]) == ("openblas", {})


@pytest.mark.parametrize("version", ["2.7", "3.13"])
def test_the_collector_tells_each_source_and_no_secret(tmp_path, version):
    python, base = need_python(version), tmp_path / "base"
    user_site = base / f"lib/python{version}/site-packages"
    user_site.mkdir(parents=True)
    (user_site / "a.pth").write_text("import os; os.putenv('OMP_NUM_THREADS', '1')\n")
    (user_site / "usercustomize.py").write_text("import os; os.environ['KMP_AFFINITY'] = 'none'")
    (user_site / "mxnet").mkdir()
    (user_site / "mxnet/__init__.py").touch()
    (user_site / "numpy.py").write_text("import os; raise OSError(os.environ['MXNET_HUB'])")
    lines = f"export PYTHONUSERBASE={base} MXNET_HUB=canary-4711 MY_OWN=1; unset OMP_DYNAMIC"
    target, collector = wrapper(tmp_path, python, lines), tmp_path / "collector.py"
    buildcheck("collector", "-o", collector)
    env = {"OMP_DYNAMIC": "true"}
    command, environ = [python, collector, "--python", target], {**os.environ, **env}
    readable = subprocess.check_output([*command, "--readable"], env=environ, text=True)
    assert "canary" not in readable and "MY_OWN" not in readable
    printed = subprocess.check_output(command, env=environ, text=True)
    for result in (document("inspect", "-", input=printed), document("inspect", target, env=env)):
        build = result["target"]
        assert "canary" not in json.dumps(result) and "MXNET_HUB" in build["failure"]["message"]
        assert build["variables"]["OMP_NUM_THREADS"] == "1"
        assert "OMP_DYNAMIC" not in build["variables"]
        assert build["variable_sources"] == {
            "KMP_AFFINITY": {"by": "usercustomize", "path": str(user_site / "usercustomize.py")},
            "MXNET_HUB": {"by": "wrapper", "path": str(target)},
            "OMP_DYNAMIC": {"by": "wrapper", "path": str(target)},
            "OMP_NUM_THREADS": {"by": "pth", "path": str(user_site / "a.pth")},
        }


SCRIPT = """
import os, subprocess, sys
SHOW = '''
import os
names = "BY_WRAPPER", "BY_HOOK", "DMLC_ROLE", "UNTOUCHED"
preloaded = "libBrokenLocale" in open("/proc/self/maps").read()
print("%s %s" % ([os.getenv(name) for name in names], preloaded))
'''
exec(SHOW)
sys.stdout.flush()
del os.environ["UNTOUCHED"]
for python in (sys.executable, sys.argv[1]):
    subprocess.check_call([python, "-c", SHOW])
sys.exit(3)  # so that its last lines are quoted
"""


@pytest.mark.parametrize("version", ["2.7", "3.11"])
def test_a_change_holds_in_a_script_and_in_the_pythons_that_it_starts(tmp_path, version):
    site, script = tmp_path / "site", tmp_path / "train.py"
    site.mkdir()
    hook = "import os; os.environ.update(BY_HOOK='hook', DMLC_ROLE='server', UNTOUCHED='kept')"
    (site / "sitecustomize.py").write_text(hook)
    script.write_text(SCRIPT + "import mxnet\n")
    lines = "export BY_WRAPPER=wrapper LD_PRELOAD=libBrokenLocale.so.1"
    python = wrapper(tmp_path, need_python(version), lines)
    result = document(
        "diagnose", "pip:mxnet==1.5.0", "--python", python, "--no-experiments",
        "--against", "-", "--env", "BY_WRAPPER=asked", "--unset-env", "BY_HOOK",
        "--unset-env", "LD_PRELOAD", "--workload", script, "--", python,
        env={"PYTHONPATH": str(site)}, input="USE_CUDA=0\nUSE_MKLDNN=1\n",
    )  # fmt: skip
    said = result["kernels"][0]["target_samples"]["failure"]["message"]
    assert said.splitlines()[1:] == 3 * ["['asked', None, None, 'kept'] False"]


@pytest.mark.parametrize(
    ("name", "on_pythonpath"),
    [("numpy.py", False), ("random.py", True), ("json/__init__.py", False)],
)
def test_a_stray_module_is_named_and_the_fix_mends_it(venv, tmp_path, name, on_pythonpath):
    folder = tmp_path / "project"
    (folder / name).parent.mkdir(parents=True)
    (folder / name).write_text("raise ValueError('mine')" if "/" in name else "")
    (folder / "this.py").touch()  # it hides a module too, but none that MXNet needs
    where = {"env": {"PYTHONPATH": str(folder)}} if on_pythonpath else {"cwd": folder}
    result = document("inspect", venv, **where)
    assert (result["verdict"], codes(result, "blocker")) == ("broken", ["library-shadowed"])
    found = finding(result, "library-shadowed")
    assert found["subjects"] == [str(folder / Path(name).parts[0])]
    subprocess.run(shlex.split(found["fix"][0]), check=True)
    subprocess.run([venv / "bin/python", "-c", "import mxnet"], cwd=folder, check=True)


@pytest.mark.parametrize("wheel", [None, "pip:mxnet==1.9.1"])
def test_of_pythons_switches_only_the_one_that_breaks_the_import_is_named(venv, wheel):
    result = document("inspect", wheel or venv, env={"PYTHONOPTIMIZE": "2", "PYTHONUTF8": "1"})
    found = finding(result, "import-failed")
    assert (found["subjects"], found["fix"]) == (["PYTHONOPTIMIZE"], ["unset PYTHONOPTIMIZE"])


def test_a_full_temporary_folder_does_not_stop_an_inspection(tmp_path):
    full = in_private_mounts(f"mount -t tmpfs -o size=4k tmpfs {tmp_path}")
    inspected("mxnet==1.9.1")  # so that nothing is downloaded there
    command = [*full, "env", f"TMPDIR={tmp_path}", *COMMAND, "inspect", "pip:mxnet==1.9.1"]
    assert "mxnet 1.9.1" in subprocess.check_output(command, text=True)


def test_a_limit_on_memory_is_named(venv, tmp_path):
    target = wrapper(tmp_path, venv / "bin/python", "ulimit -v 450000")
    result = document("inspect", target, "--timeout", 20)
    assert codes(result, "blocker") == ["import-failed"]
    assert "(ulimit -v 450000)" in finding(result, "import-failed")["summary"]


@pytest.mark.parametrize(
    ("limit", "named"), [("--nofile=8", "-n 8"), ("--fsize=0", "-f 0"), ("--as=60000000", "-v ")]
)
def test_a_limit_that_stops_buildcheck_itself_is_one_line(limit, named):
    assert f"(ulimit {named}" in error_line(run_limited(limit, "inspect", sys.executable))


@pytest.mark.parametrize("most", [1, 3, 5])  # no agent, no thread, and no worker
def test_a_limit_on_processes_is_one_line(tmp_path, most):
    if os.getuid() and most > 1:
        pytest.skip("needs root, for a user who has no other process")
    before = () if os.getuid() else as_ordinary_user(tmp_path)
    done = run_limited(f"--nproc={most}", "inspect", sys.executable, before=before)
    assert f"(ulimit -u {most})" in error_line(done)
