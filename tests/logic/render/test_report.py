"""`buildcheck report` on saved results and pasted text, and the files that it writes."""

import json
import os
import re
import shlex
import zipfile

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from msgspec.structs import replace

import buildcheck as api
from buildcheck import files
from buildcheck.facts import saved
from buildcheck.model.facts import Failure
from buildcheck.privacy import strings
from buildcheck.render import formats, markdown
from buildcheck.render.page import CONTROL
from tests.logic.gating import blocking, gated, inspected, seen
from tests.logic.reporting import HOSTILE, MEASURED, SUFFIXES, measured, on_screen, sampled, text_of
from tests.support import SAMPLES, VALIDATOR, buildcheck, error_line

SAVED = [*sorted((SAMPLES / "format-1").glob("*.json")), MEASURED]
PASTED = sorted(path for path in (SAMPLES / "pasted").iterdir() if path.suffix != ".json")
BASELINE = SAMPLES / "format-1-report/baseline.json"
GITHUB = MarkdownIt().enable(["table", "strikethrough"])
OWN_HTML = re.compile(r"<details( open)?>\n<summary>[\w ']+</summary>\n|</details>\n")


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def report(target, output, *flags, **options):
    done = buildcheck("report", target, "-o", output, *flags, **options)
    assert done.returncode == 0, done.stderr
    return done


@pytest.mark.parametrize("path", [*SAVED, *PASTED], ids=lambda path: path.name)
def test_a_result_renders_the_same_after_a_round_trip(path, tmp_path):
    report(path, "first.zip")
    report("first.zip", "second.zip")
    assert (tmp_path / "first.zip").read_bytes() == (tmp_path / "second.zip").read_bytes()
    with zipfile.ZipFile("first.zip") as archive:
        assert archive.namelist() == ["report.md", "report.html", "report.json"]
        VALIDATOR.validate(json.loads(archive.read("report.json")))


def test_the_saved_samples_open_as_json_and_as_zip():
    result = measured()
    assert saved.load(MEASURED.with_suffix(".zip")) == result
    assert (result.verdict, result.findings[0].code) == ("slower", "mkldnn-missing")
    assert api.diagnose(MEASURED) == result


def test_the_saved_baseline_passes_its_own_build_and_fails_another():
    assert api.check(BASELINE, baseline=BASELINE).gate.passed
    assert blocking(api.check(MEASURED, baseline=BASELINE))["baseline"] == "fail"


def test_the_markdown_opens_with_the_verdict_and_holds_what_maintainers_ask_for():
    result = measured()
    text = markdown.document(result)
    assert text.startswith("## Slower: ")
    target, host = result.target, result.target.host
    facts = [
        target.official_wheel, result.reference.official_wheel, target.compiler, target.library,
        target.blas.library, *target.openmp.runtimes, target.python_version, host.release,
        target.interpreter.pip_version, host.cpu_model, host.name, result.command, "| spread |",
    ]  # fmt: skip
    assert [fact for fact in facts if fact not in text] == []
    assert "Cut to fit" not in text


@pytest.mark.parametrize("filler", ["word " * 30_000, "\U0001f600`|<" * 3000], ids=["long", "wide"])
@pytest.mark.parametrize("times", [1, 40])
def test_the_markdown_always_fits_an_issue(filler, times):
    result = measured()
    if times == 1:
        result = replace(result, target=replace(result.target, compiler=filler))
    else:
        result = replace(result, findings=result.findings * times)
        result = strings.changed(result, lambda text, _: text + filler[:500])
    text = markdown.document(result)
    assert len(text.encode()) < 65_000
    assert text.startswith("## Slower: ") and "Cut to fit an issue" in text
    assert text.count("<details") == text.count("</details>")


def markup_in(text):
    """The kinds of element that GitHub would make of a report."""
    blocks = GITHUB.parse(text)
    assert all(OWN_HTML.fullmatch(b.content) for b in blocks if b.type == "html_block")
    spans = [span for block in blocks for span in block.children or ()]
    assert not any(re.search(r"@\w|#\d|://", s.content) for s in spans if s.type == "text")
    return {token.type for token in (*blocks, *spans)}


@settings(max_examples=60)
@given(st.text(st.sampled_from("<>[]()!*_`~|\\#@&;:-+=1. \n\tab/")))
@example(HOSTILE)
def test_in_markdown_the_targets_text_stays_text(text):
    def with_error(message):
        return markdown.document(inspected(seen(failure=Failure("error", message), spec=message)))

    assert markup_in(with_error(text)) <= markup_in(with_error("plain"))


def test_a_call_keeps_its_brackets_in_markdown():
    assert markdown.inert("call wait_to_read() (or my_x).") == "call `wait_to_read()` (or `my_x`)."


def test_no_string_of_a_result_becomes_markup():
    plain = gated(sampled())
    hostile = strings.changed(plain, lambda text, _: text + HOSTILE)
    assert markup_in(markdown.document(hostile)) <= markup_in(markdown.document(plain))
    assert not re.search("<script|<img", formats.exported(hostile, ".html").decode())
    screen = on_screen(hostile, verbose=True)
    assert "[red]x[/red]" in screen and not CONTROL.search(screen.replace("\n", ""))


def test_a_hostile_path_stays_one_word_of_a_suggested_command():
    python = "/a b/$(touch x); `id` 'c'/python"
    result = inspected(seen(python=python, failure=Failure("error", "No module named numpy")))
    spans = (s for block in GITHUB.parse(markdown.document(result)) for s in block.children or ())
    [command] = [span.content for span in spans if "pip install" in span.content]
    assert shlex.split(command)[:2] == [python, "-m"]


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("flags", [[], ["--no-redact"]])
def test_pasted_secrets_never_reach_a_report_and_names_only_on_request(tmp_path, suffix, flags):
    paste = (SAMPLES / "pasted/diagnose-1.5.0-wheel.txt").read_text()
    paste = re.sub(r"(?m)^(Directory +: )/", r"\1/home/jdoe/", paste)
    paste += '\n----------Environment----------\nMXNET_API_TOKEN="canary1"\nOMP_PRIVATE="canary2"\n'
    paste += "\nmake USE_OPENCV=1 USE_S3=1 USE_CUDA_PATH=https://me:canary3@example.org/cuda\n"
    done = report("-", f"r{suffix}", *flags, input=paste)
    text = text_of((tmp_path / f"r{suffix}").read_bytes())
    assert "MXNET_API_TOKEN" in text and "canary" not in text
    assert ("jdoe" in text, "user names" in done.stderr) == (bool(flags), not flags)


@pytest.mark.parametrize("suffix", [".json", ".zip"])
def test_a_newer_format_is_refused(tmp_path, suffix):
    newer = json.dumps({"format_version": 2, "target": "anything"})
    (tmp_path / "newer.json").write_text(newer)
    with zipfile.ZipFile("newer.zip", "w") as archive:
        archive.writestr("report.json", newer)
    line = error_line(buildcheck("report", f"newer{suffix}", "-o", "r.md"))
    assert "format_version 2" in line and "upgrade buildcheck" in line
    assert not (tmp_path / "r.md").exists()


@pytest.mark.parametrize("suffix", [".json", ".zip"])
@pytest.mark.parametrize("kept", [0, 500])
def test_a_file_that_is_cut_short_is_refused(tmp_path, suffix, kept):
    (tmp_path / f"cut{suffix}").write_bytes(MEASURED.with_suffix(suffix).read_bytes()[:kept])
    with pytest.raises(api.BuildcheckError, match="is no saved result"):
        saved.load(tmp_path / f"cut{suffix}")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_result_that_windows_saved_again_opens(tmp_path, encoding):
    (tmp_path / "r.json").write_text(MEASURED.read_text(), encoding, newline="\r\n")
    assert saved.load(tmp_path / "r.json") == measured()


@pytest.mark.parametrize("output", ["absent/r.md", "folder.md", "r.txt"])
def test_a_bad_output_is_refused_before_the_target_is_looked_at(tmp_path, output):
    (tmp_path / "folder.md").mkdir()
    assert output in error_line(buildcheck("report", "no-such-target", "-o", output))


def test_the_input_is_never_overwritten(tmp_path):
    (tmp_path / "issue.md").write_text("USE_S3=0")
    assert "also an input" in error_line(buildcheck("report", "issue.md", "-o", "./issue.md"))
    assert (tmp_path / "issue.md").read_text() == "USE_S3=0"


@pytest.mark.parametrize("mishap", [OSError(28, "No space left on device"), KeyboardInterrupt()])
def test_a_write_that_fails_leaves_the_old_file_and_nothing_else(tmp_path, monkeypatch, mishap):
    def fail(_):
        raise mishap

    (path := tmp_path / "r.md").write_text("old")
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises((api.BuildcheckError, KeyboardInterrupt)):
        files.write_atomically(path, "new")
    assert (path.read_text(), list(tmp_path.iterdir())) == ("old", [path])


def test_a_write_follows_a_link_and_keeps_a_private_file_private(tmp_path):
    (path := tmp_path / "r.md").touch(0o600)
    (link := tmp_path / "link.md").symlink_to(path)
    files.write_atomically(link, "new")
    assert (link.is_symlink(), path.read_text(), path.stat().st_mode & 0o777) == (
        True,
        "new",
        0o600,
    )
