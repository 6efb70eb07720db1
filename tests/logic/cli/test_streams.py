"""Whatever becomes of the standard streams, a command writes its files and keeps its status."""

import json
import os
import shlex
import subprocess
import sys
from xml.etree import ElementTree

import msgspec
import pytest

from buildcheck import cli
from buildcheck.model.results import Finding
from buildcheck.render import documents, formats
from buildcheck.render.page import Page
from tests.logic.reporting import MEASURED, measured
from tests.support import COMMAND, SAMPLES, buildcheck

OTHER = SAMPLES / "format-1/source-against-mkl.json"
FAILING = ["check", MEASURED, "--require", "mkldnn", "--junit", "out.xml"]
COMMANDS = {
    "check": (FAILING, 1, "out.xml"),
    "fleet": (["fleet", MEASURED, OTHER], 1, None),
    "report": (["report", MEASURED, "-v", "-o", "out.md"], 0, "out.md"),
    "diagnose": (["diagnose", MEASURED, "--json", "--write-env", "out.env"], 0, "out.env"),
    "collector": (["collector", "-o", "out.py"], 0, "out.py"),
    "error": (["inspect", "absent"], 2, None),
    "help": (["--help"], 0, None),
}


def redirected(arguments, redirections, **options):
    """Its stdout is a pipe whose reader has gone, unless the redirections say otherwise."""
    reader, writer = os.pipe()
    os.close(reader)
    script = f"exec {shlex.join(map(str, [*COMMAND, *arguments]))} {redirections}"
    with open(writer, "wb") as gone:
        return subprocess.run(
            ["sh", "-c", script], stdout=gone, stderr=subprocess.PIPE, text=True, **options
        )


@pytest.mark.parametrize("redirections", ["<&- >&- 2>&-", ">/dev/full 2>&1", "2>&1"])
@pytest.mark.parametrize("name", COMMANDS)
def test_the_status_and_the_files_do_not_depend_on_the_output(name, redirections, tmp_path):
    arguments, status, written = COMMANDS[name]
    assert redirected(arguments, redirections, cwd=tmp_path).returncode == status
    assert os.listdir(tmp_path) == ([written] if written else [])
    if name == "check":
        report = ElementTree.parse(tmp_path / written)
        assert report.find(".//testcase[@name='require mkldnn']/failure") is not None


@pytest.mark.parametrize(("redirections", "lines"), [(">/dev/full", 1), (">&-", 0), ("", 0)])
def test_only_output_that_somebody_wanted_is_said_to_be_lost(redirections, lines):
    said = redirected(["explain"], redirections).stderr
    assert said.count("\n") == said.count("cut short (No space left on device)") == lines


def test_nothing_that_is_opened_later_takes_a_closed_streams_number(tmp_path):
    program = (
        "import sys\nfrom buildcheck.cli import streams\n"
        "with streams.unfailing(), open('out', 'w') as file:\n"
        "    print('answer'); print('progress', file=sys.stderr); print(file.fileno(), file=file)"
    )
    closing = ["sh", "-c", 'exec "$@" <&- >&- 2>&-', "sh"]
    subprocess.run([*closing, sys.executable, "-c", program], cwd=tmp_path, check=True)
    assert (tmp_path / "out").read_text() == "3\n"


def test_a_non_blocking_pipe_gets_all_of_the_output():
    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    with subprocess.Popen([*COMMAND, "diagnose", MEASURED, "--json"], stdout=writer):
        os.close(writer)
        with open(reader, "rb", buffering=0) as pipe:
            assert json.loads(b"".join(iter(lambda: pipe.read(64), b"")))["verdict"] == "slower"


@pytest.mark.parametrize("value", ["0", "1", "-5", "", "wide", "\u00b2", "9" * 30])
def test_an_odd_size_of_the_terminal_prints_normally(value, monkeypatch, capsys):
    # pytest lays out its own report by COLUMNS, before it undoes a fixture's changes.
    with monkeypatch.context() as patch:
        patch.setenv("COLUMNS", value)
        patch.setenv("LINES", value)
        Page().paragraph("A line of an ordinary length.")
    assert capsys.readouterr().out == "A line of an ordinary length.\n"


@pytest.mark.parametrize("strict", [{}, {"PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}])
def test_the_c_locale_prints_a_path_as_it_was_typed(strict, tmp_path):
    path = tmp_path / "caf\u00e9.txt"
    path.write_text("make USE_CUDA=0 USE_MKLDNN=0 USE_OPENCV=1\n")
    done = buildcheck("inspect", path, env={"LC_ALL": "C", **strict}, encoding="utf-8")
    assert str(path) in done.stdout


@pytest.mark.parametrize("suffix", [".json", ".zip"])
def test_a_saved_result_on_a_pipe_keeps_its_timings_and_its_blockers(suffix, tmp_path):
    def piped(result, *arguments):
        data = formats.exported(result, suffix)
        return subprocess.run([*COMMAND, *arguments], input=data, capture_output=True, cwd=tmp_path)

    done = piped(measured(), "report", "-", "--no-measure", "--no-redact", "-o", "r.json")
    assert done.returncode == 0, done.stderr
    kept = json.loads((tmp_path / "r.json").read_text())["kernels"]
    assert kept == json.loads(documents.to_json(measured().kernels)) != []
    wrong = Finding(
        code="wrong-result", kind="blocker", grade="observed", summary="Wrong", kernels=("mlp",)
    )
    broken = msgspec.structs.replace(measured(), findings=(wrong,))
    done = piped(broken, "check", "/dev/stdin")
    assert done.returncode == 1 and b"wrong-result" in done.stdout


def test_a_saved_result_is_known_by_what_it_holds(tmp_path, capsys):
    (tmp_path / "result.txt").write_text(MEASURED.read_text(), "utf-16")
    assert cli.main(["diagnose", str(tmp_path / "result.txt"), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["verdict"] == "slower"
