"""What the terminal and the reports say of installs, GPUs, pasted text and progress."""

import html
import re
import warnings

import pytest
from markdown_it import MarkdownIt
from msgspec.structs import replace

import buildcheck as api
from buildcheck.model.facts import Feature
from buildcheck.model.gpu import Gpu, Gpus
from buildcheck.model.linking import Shadow
from buildcheck.model.results import WarmUp
from buildcheck.render import builds, formats, progress, terminal
from tests.logic.gating import inspected, seen
from tests.logic.reporting import measured, on_screen
from tests.logic.simulation import HOST
from tests.support import SAMPLES

CUDA_WHEEL = "mxnet-cu117==1.9.1"
A100 = Gpus((Gpu("NVIDIA A100", "8.0", 40 << 30),), "535.1", "12.2")


def pasted(name):
    return api.inspect(SAMPLES / "pasted" / name)


def squeezed(text):
    return re.sub(r"[\s`]|\\\n", "", text)


def views(result, unfolded=True):
    """The text that each format shows; with `unfolded`, only before any click."""
    pages = [
        MarkdownIt().enable("table").render(formats.exported(result, ".md").decode()),
        formats.exported(result, ".html").decode(),
    ]
    hidden = r'<details(?: class="card")?>.*?</details>|' if unfolded else ""
    texts = [html.unescape(re.sub(f"(?s){hidden}<[^>]+>", "", page)) for page in pages]
    return list(map(squeezed, [on_screen(result, show=terminal.show_inspection), *texts]))


NOTES = {
    "wheels-overlap": lambda: inspected(seen(overlapping=("mxnet==1.9.1", CUDA_WHEEL))),
    "library-shadowed": lambda: inspected(seen(shadow=Shadow("older-build", "/a.so", "/b.so"))),
    "cuda-missing": lambda: inspected(seen(gpus=A100)),
    "gpu-unavailable": lambda: inspected(seen(CUDA_WHEEL, gpus=Gpus(problem="no driver"))),
    "gpu-arch-unknown": lambda: inspected(seen(CUDA_WHEEL, gpu_code=None, gpu_arch="8.0")),
    "s3-missing": lambda: pasted("issue-with-make-options.md"),
    "left-to-suspect": lambda: pasted("issue-with-make-options.md"),
    "option-ignored": lambda: pasted("cmake-line.txt"),
}


@pytest.mark.parametrize("code", NOTES)
def test_a_note_to_act_on_is_shown_whole_without_asking(code):
    result = NOTES[code]()
    [note] = [f for f in result.findings if (f.code, f.kind) == (code, "note")]
    said = (note.summary, *note.details, *note.fix)
    for view in views(result):
        assert [t for t in said if squeezed(t) not in view] == []


def test_the_s3_question_is_answered_before_what_is_left_to_suspect():
    for view in views(pasted("issue-with-make-options.md")):
        order = ["Nothing that the text states", "no effect on compute speed", "Left to suspect"]
        places = [view.index(squeezed(text)) for text in order]
        assert places == sorted(places)


def test_a_paste_shows_its_own_machine():
    assert all("AMDEPYC,2CPUs" in view for view in views(pasted("diagnose-python2.txt"), False))


def test_a_gpu_run_shows_its_device_code_libraries_and_warm_up():
    target = seen(CUDA_WHEEL, gpus=A100, cuda_libraries=("/usr/lib/libcudnn.so.8.4.1",))
    start = WarmUp("target", first_operator=95.0, first_call=1.5, steady_call=0.004)
    result = replace(measured(), target=target, device="gpu:0", warm_up=(start,))
    facts = [
        "timed on gpu:0 (NVIDIA A100)", "driver 535.1", "libcudnn.so.8.4.1", "7.0, 8.0, 8.6",
        "first operator takes 95.0 s", "later ones 4.0 ms",
    ]  # fmt: skip
    for view in views(result, unfolded=False):
        assert [fact for fact in facts if squeezed(fact) not in view] == []


def test_a_reference_on_another_machine_shows_that_machine():
    other = replace(HOST, cpu_model="Other CPU", cpu_flags=("otherflag",))
    result = replace(inspected(seen()), reference=seen(host=other))
    assert all("OtherCPU" in view and "otherflag" in view for view in views(result, False)[1:])


def test_what_one_side_does_not_tell_is_no_difference():
    result = pasted("issue-with-make-options.md")
    rows = builds.comparison(result.target, result.reference).rows
    assert [row.cells[0] for row in rows if row.tone == "differs"] == ["S3"]


@pytest.mark.parametrize(("theirs", "differs"), [("8", False), ("8.9", False), ("8.9.60", True)])
def test_a_shorter_version_is_no_difference(theirs, differs):
    sides = (
        replace(seen(), features={"cudnn": Feature("on", "simulated", version)})
        for version in ("8.9.6", theirs)
    )
    assert any(row.tone == "differs" for row in builds.comparison(*sides).rows) == differs


def test_tensorflows_log_is_not_called_mxnet():
    text = on_screen(pasted("tensorflow-loader.log"), show=terminal.show_inspection)
    assert text.startswith("TensorFlow's log") and "no reference" not in text


def test_the_bar_never_goes_back_from_round_to_round():
    filled = [
        progress.position(done, total, number)[0]
        for number, total in enumerate([27, 27, 9, 2], 1)
        for done in range(total + 1)
    ]
    assert filled == sorted(filled) and filled[0] == 0 and 0.5 < filled[-1] < 1
    assert progress.position(1, 4) == (0.25, "25%")


def test_progress_shows_our_notices_and_not_pythons_warnings_for_developers(capsys):
    warnings.simplefilter("ignore")
    with progress.showing_progress():
        for text, kind in (("unclosed socket", ResourceWarning), ("a download", UserWarning)):
            warnings.warn_explicit(text, kind, "run.py", 1, module="buildcheck.pick.run")
    assert capsys.readouterr().err == "a download\n"
