"""A check that comes to no verdict leaves no earlier pass in its JUnit file."""

import os
import signal
from xml.etree import ElementTree

import pytest

from tests.logic.reporting import MEASURED
from tests.support import buildcheck, error_line, started, wait_for

PASSED = '<?xml version="1.0"?>\n<testsuites tests="1" failures="0" errors="0"/>\n'


@pytest.fixture
def earlier(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (path := tmp_path / "j.xml").write_text(PASSED)
    return path


def error_in(path):
    root = ElementTree.parse(path).getroot()
    assert (root.get("tests"), root.get("errors")) == ("1", "1")
    return root.find("testsuite/testcase/error").get("message")


@pytest.mark.parametrize(
    "words",
    [
        ["--max-slowdown", "much", "--junit", "j.xml"],
        ["--junit=j.xml", MEASURED, "--db-pass", "canary1"],
        ["--junit", "j.xml", "--require", "nothing"],
        ["--junit", "j.xml", "--policy", "absent.toml"],
        ["--junit", "j.xml", "/absent/canary1", "--env", "DBPASS=canary1"],
    ],
)
def test_an_error_takes_the_place_of_an_earlier_pass(earlier, words):
    line = error_line(buildcheck("check", *words))
    assert line == f"buildcheck: {error_in(earlier)}" and "canary" not in line


@pytest.mark.parametrize(
    ("words", "text"),
    [
        (["--help"], PASSED),
        (["--baseline=j.xml", "--bad"], PASSED),
        (["./j.xml"], PASSED),
        (["--policy", "p.toml"], PASSED),
        (["--bad"], "<project/>"),
        (["/absent"], "<project/>"),
    ],
)
def test_an_input_or_another_kind_of_file_is_left_alone(earlier, words, text):
    earlier.write_text(text)
    earlier.with_name("p.toml").write_text('baseline = "j.xml"')
    buildcheck("check", "--junit", "j.xml", *words)
    assert earlier.read_text() == text


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_check_that_is_stopped_leaves_an_error(earlier, ending):
    os.mkfifo("pipe")
    writer = os.open("pipe", os.O_RDWR)  # it never writes, so the check waits
    with started("check", "pipe", "--junit", "j.xml") as run:
        wait_for(lambda: "</testsuites>" in earlier.read_text())
        run.send_signal(ending)
        assert run.wait() not in (0, 1, 2, 3)
    os.close(writer)
    assert "stopped before it came to a verdict" in error_in(earlier)
