"""Reports of real wheels, whole and broken."""

import json
import shlex
import sys

import pytest

from benchmarks import planting
from buildcheck.facts import saved
from tests.logic.reporting import text_of
from tests.support import VALIDATOR, buildcheck, runs_x86_wheels

pytestmark = runs_x86_wheels
FAILS = """
import os
told = [os.environ[name] for name in ("MXNET_API_TOKEN", "PLAIN", "GIVEN")]
raise ImportError("https://me:canary4444@example.org refused %s in %s" % (told, __file__))
"""
VARIABLES = {"MXNET_API_TOKEN": "canary1", "PLAIN": "canary22", "OMP_PRIVATE": "canary55555"}


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def broken(tmp_path_factory):
    """The arguments that name a build with secrets in its path and its import error."""
    folder = tmp_path_factory.mktemp("broken") / "home/jdoe/Acme Fraud/canary22"
    tree = planting.source_tree("mxnet==1.9.1", folder, appended=FAILS)
    return [tree, "--python", sys.executable, "--env", "GIVEN=canary333"]


@pytest.mark.parametrize("flags", [[], ["--no-redact"]])
def test_a_broken_build_gets_a_full_report_without_its_secrets(broken, tmp_path, flags):
    done = buildcheck("report", *broken, "-o", "r.zip", "-v", *flags, env=VARIABLES)
    assert done.returncode == 0, done.stderr
    text = text_of((tmp_path / "r.zip").read_bytes()) + done.stdout + done.stderr
    assert "canary" not in text and "${MXNET_API_TOKEN}" in text
    assert [name in text for name in ("jdoe", "Acme", "Fraud")] == [bool(flags)] * 3
    result = saved.load(tmp_path / "r.zip")
    assert (result.verdict, result.target.state("mkldnn")) == ("broken", "on")
    assert result.target.host.cpu_flags and result.target.interpreter


@pytest.mark.parametrize("flags", [["-v"], ["--json"]])
def test_the_gate_writes_no_secret_anywhere(broken, tmp_path, flags):
    actions = {"GITHUB_ACTIONS": "true", "GITHUB_STEP_SUMMARY": "summary.md"}
    done = buildcheck("check", *broken, "--junit", "j.xml", *flags, env=VARIABLES | actions)
    assert done.returncode == 1 and "::error" in done.stdout + done.stderr
    written = [(tmp_path / name).read_text() for name in ("j.xml", "summary.md")]
    for text in (done.stdout + done.stderr, *written):
        assert "canary" not in text and "${MXNET_API_TOKEN}" in text


@pytest.mark.parametrize(
    ("flags", "timed"),
    [
        (["--no-measure"], []),
        pytest.param(["--kernels=mlp", "--no-experiments"], ["mlp"], marks=pytest.mark.timed),
    ],
)
def test_a_wheels_report_validates_and_renders_the_same_again(tmp_path, flags, timed):
    done = buildcheck("report", "pip:mxnet==1.9.1", "-o", "first.zip", "--json", *flags)
    result = json.loads(done.stdout)
    VALIDATOR.validate(result)
    assert [kernel["name"] for kernel in result["kernels"]] == timed
    assert result["target"]["host"]["name"] == "[host1]"
    assert buildcheck("report", "first.zip", "-o", "second.zip").returncode == 0
    assert (tmp_path / "first.zip").read_bytes() == (tmp_path / "second.zip").read_bytes()


@pytest.mark.parametrize("flags", [[], ["--no-redact"]])
def test_a_command_that_reaches_the_target_keeps_its_secrets(tmp_path, flags):
    place = f"exec:env -u PLAIN -u canary22 -u scorer DB=canary333 {shlex.quote(sys.executable)}"
    arguments = ["pip:mxnet==1.9.1", "--inside", place, "--no-measure", "-o", "r.zip", *flags]
    done = buildcheck("report", *arguments, env=VARIABLES)
    text = text_of((tmp_path / "r.zip").read_bytes())
    assert "canary" not in text + done.stderr
    assert ("scorer" in text) == bool(flags)
