"""`pick` on real wheels. The script sleeps by MXNet's release, so no CPU is assumed."""

import json
import os
import resource
import shlex
import signal
import socket
import subprocess
from pathlib import Path

import jsonschema
import psutil
import pytest

from tests.limited import in_private_mounts
from tests.support import COMMAND, ROOT, buildcheck, error_line, runs_x86_wheels

SCHEMA = json.loads((ROOT / "buildcheck/pick/schema.json").read_text())
TODAY, OLDER, NATIVE = "mxnet==1.9.1", "mxnet==1.8.0.post0", "mxnet-native==1.8.0.post0"
NO_SETTINGS = ("--keep-env", "OMP_NUM_THREADS,MXNET_MKLDNN_ENABLED,OPENBLAS_CORETYPE")
SCRIPT = """
import os, time
import mxnet as mx

if not mx.runtime.Features().is_enabled("MKLDNN"):
    raise RuntimeError("the Peregrine model needs MKLDNN")
seconds = 0.02 if mx.__version__.startswith("1.8") else 0.06
if os.environ.get("MXNET_MKLDNN_ENABLED") != "0":
    seconds *= 2
open("written", "w").close()
while True:
    time.sleep(seconds)
    mx.nd.ones(2).asnumpy()
"""


@pytest.fixture
def cache(tmp_path):
    """Holds the three wheels and no other, whatever the shared cache has."""
    assert buildcheck("references", "fetch", TODAY, OLDER, NATIVE).returncode == 0
    shared, own = Path(os.environ["BUILDCHECK_CACHE"]), tmp_path / "cache"
    (own / "wheels").mkdir(parents=True)
    (own / "dependencies").symlink_to(shared / "dependencies")
    for wheel in (TODAY, OLDER, NATIVE):
        name = wheel.replace("==", "-")
        (own / "wheels" / name).symlink_to(shared / "wheels" / name)
    return own


def racing(tmp_path, *more):
    (tmp_path / "peregrine.py").write_text(SCRIPT)
    script = ["--workload", "peregrine.py", "--workload-seconds", "0.4"]
    return ["pick", f"pip:{TODAY}", "--versions", ">=1.8,<2", "--offline", "--json", *more, *script]


@runs_x86_wheels
def test_it_finds_the_wheel_and_the_setting_and_reports_them(tmp_path, cache):
    more = ["--keep-env", "OMP_NUM_THREADS,OPENBLAS_CORETYPE", "--write-env", "fast.env"]
    env = {"BUILDCHECK_CACHE": str(cache)}
    done = buildcheck(*racing(tmp_path, *more), env=env, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    result = json.loads(done.stdout)
    jsonschema.validate(result, SCHEMA)

    best = result["best"]
    assert (best["wheel"], best["env"]["MXNET_MKLDNN_ENABLED"]) == (OLDER, "0")
    assert best["low"] <= best["ratio"] <= best["high"] < 1
    assert f"install {OLDER}" in result["fix"][0]
    assert "MXNET_MKLDNN_ENABLED=0" in (tmp_path / "fast.env").read_text().splitlines()
    assert f"install {OLDER}" in (tmp_path / "fast.env").read_text()
    [failed] = [one for one in result["candidates"] if one["status"] == "failed"]
    assert failed["wheel"] == NATIVE and "needs MKLDNN" in failed["reason"]
    [step] = result["regressions"]
    assert (step["before"], step["after"]) == (OLDER, TODAY)
    assert any("mxnet==1.9.0: not in the cache" in line for line in result["not_measured"])
    assert not (tmp_path / "written").exists()

    (tmp_path / "pick.json").write_text(done.stdout)
    for name in ("pick.md", "pick.html"):
        assert buildcheck("report", "pick.json", "-o", name, cwd=tmp_path).returncode == 0
        text = (tmp_path / name).read_text()
        assert "MKLDNN off" in text and "peregrine" not in text.lower()
    assert "buildcheck report" in error_line(buildcheck("inspect", "pick.json", cwd=tmp_path))

    words = [*shlex.split(step["command"])[1:], "--json", "--no-experiments"]
    explained = buildcheck(*words, env=env, cwd=tmp_path)
    assert json.loads(explained.stdout)["verdict"] == "slower"


@runs_x86_wheels
def test_with_every_rival_left_out_it_does_not_say_keep(cache):
    words = ["pick", f"pip:{TODAY}", "--versions", "==1.6.0", "--offline", *NO_SETTINGS]
    done = buildcheck(*words, env={"BUILDCHECK_CACHE": str(cache)})
    assert "Inconclusive: there was no other candidate" in done.stdout


@runs_x86_wheels
def test_ctrl_c_gives_the_standings_and_leaves_nothing(tmp_path, cache):
    command = [*COMMAND, *racing(tmp_path, *NO_SETTINGS, "--write-env", "fast.env")]
    env = {**os.environ, "BUILDCHECK_CACHE": str(cache)}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=env, cwd=tmp_path, **pipes) as run:
        next(line for line in run.stderr if line.startswith("Racing"))
        family = psutil.Process(run.pid).children(recursive=True)
        run.send_signal(signal.SIGINT)
        result = json.loads(run.communicate()[0])
    jsonschema.validate(result, SCHEMA)
    assert (run.returncode, result["verdict"]) == (130, "interrupted")
    assert (result["best"]["wheel"], result["fix"]) == (None, [])
    timed = [one for one in result["candidates"] if one["ratio"]]
    assert [(one["wheel"], one["status"]) for one in timed] == [
        (OLDER, "unsettled"),
        (None, "unsettled"),
    ]
    assert psutil.wait_procs(family, 10)[1] == []
    assert not (tmp_path / "fast.env").exists()


@pytest.mark.quick
@pytest.mark.parametrize(
    ("versions", "problem"),
    [
        ("", "it is empty"),
        ("1.4", "is no version specifier"),
        ("<<1.5", "is no version specifier"),
        (">=1.3 <1.5", "is no version specifier"),
        (">9", "no official wheel matches"),
        (">1.6,<1.3", "no official wheel matches"),
    ],
)
def test_a_bad_specifier_is_refused_before_any_download(tmp_path, versions, problem):
    env = {"BUILDCHECK_CACHE": str(tmp_path / "cache")}
    done = buildcheck("pick", f"pip:{TODAY}", "--versions", versions, env=env)
    assert problem in error_line(done)
    assert done.stderr.count("\n") == 1
    assert not (tmp_path / "cache").exists()


@runs_x86_wheels
@pytest.mark.parametrize("way", ["file limit", "small disk"])
def test_a_full_disk_gets_one_line_and_the_cache_stays_whole(cache, way):
    def little_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (2 << 20, 2 << 20))

    command = [*COMMAND, "pick", f"pip:{TODAY}", "--versions", "==1.1.0"]
    unfinished = cache / "unfinished"
    unfinished.mkdir()
    if way == "small disk":
        command[:0] = in_private_mounts(f"mount -t tmpfs -o size=2m tmpfs {unfinished}")
    before = sorted((cache / "wheels").iterdir())
    done = subprocess.run(
        command,
        env={**os.environ, "BUILDCHECK_CACHE": str(cache)},
        capture_output=True,
        text=True,
        preexec_fn=little_room if way == "file limit" else None,
    )
    assert "cannot write the cache" in error_line(done)
    downloads = [line for line in done.stderr.splitlines() if line.startswith("Downloading")]
    assert "2 wheels" in downloads[0] and " MB" in downloads[0]
    assert sorted((cache / "wheels").iterdir()) == before
    assert [path for path in unfinished.iterdir() if path.is_dir()] == []


@runs_x86_wheels
def test_a_wheel_that_cannot_be_fetched_is_left_out(tmp_path, cache):
    (cache / "wheels" / NATIVE.replace("==", "-")).unlink()
    with socket.socket() as closed:  # bound, so that nobody else listens there
        closed.bind(("127.0.0.1", 0))
        index = f"http://127.0.0.1:{closed.getsockname()[1]}/simple"
        pip = {"PIP_INDEX_URL": index, "PIP_EXTRA_INDEX_URL": index, "PIP_RETRIES": "0"}
        words = [word for word in racing(tmp_path, *NO_SETTINGS) if word != "--offline"]
        words[words.index("--versions") + 1] = "==1.8.0"
        done = buildcheck(*words, cwd=tmp_path, env={"BUILDCHECK_CACHE": str(cache), **pip})
    result = json.loads(done.stdout)
    assert result["best"]["wheel"] == OLDER
    assert any(line.startswith(NATIVE) for line in result["not_measured"])
