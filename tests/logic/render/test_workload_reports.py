"""A workload's answer in every format, and what a report keeps of the user's script."""

import msgspec
import pytest
from msgspec.structs import replace

from buildcheck.facts import saved
from buildcheck.model.facts import Failure
from buildcheck.model.results import Finding, KernelResult, Samples
from buildcheck.privacy import redaction, secrets
from buildcheck.render import answer, formats
from buildcheck.targets import shell
from buildcheck.targets.request import Request
from buildcheck.targets.workloads.model import Model
from buildcheck.targets.workloads.script import Script
from tests.logic.reporting import on_screen, text_of
from tests.support import SAMPLES

SERVED = saved.load(SAMPLES / "workload/served-model.json")


def shown(result, suffix):
    return text_of(formats.exported(result, suffix)) if suffix else on_screen(result, True)


@pytest.mark.parametrize("suffix", ["", ".md", ".html"])
def test_every_format_has_the_ratio_then_the_causes_then_the_tables(suffix):
    text = " ".join(shown(SERVED, suffix).split()).replace("`", "")
    order = [
        "inference takes",
        "1. Built without MKLDNN",
        "Where the time goes",
        "Convolution",
        "outside operators",
        "Served by 2 workers",
        "p99 ms",
        "start-up (",
        "the first batch (",
        "the same on both builds",
    ]
    places = [text.index(words) for words in order]
    assert places == sorted(places)


def test_without_a_reference_the_headline_gives_its_time():
    alone = replace(SERVED.kernels[0], ratio=None, target_samples=Samples(((0.012,),)))
    result = replace(SERVED, kernels=(alone,), verdict="not-measured")
    assert answer.headline(result).endswith("resnet18_v1 inference takes 12.0 ms per batch.")


def test_what_a_lack_costs_the_workload_is_never_folded_away():
    summary = "Built without MKLDNN, but the workload takes only 2% longer than on the reference"
    note = Finding(code="mkldnn-missing", kind="note", grade="observed", summary=summary)
    [heading] = answer.notes(replace(SERVED, findings=(note,), ruled_out=()))
    assert heading in answer.UNFOLDED


def of(workload, message=None):
    """The sample, as if it had been that workload, which failed with that message."""
    run = replace(SERVED.workload, title=workload.title)
    command = shell.repeating("diagnose", Request(workload=workload))
    result = replace(SERVED, workload=run, command=command, findings=(), ruled_out=())
    if message is None:
        return result
    failed = KernelResult(
        name="workload",
        family="workload",
        status="failed",
        reason=f"on the target: {message}",
        target_samples=Samples(failure=Failure("error", message)),
    )
    finding = Finding(
        code="workload-failed",
        kind="blocker",
        grade="observed",
        summary="It fails",
        details=tuple(message.splitlines()),
        fix=(f"find the cause: {command}",),
    )
    return replace(result, kernels=(failed,), findings=(finding,), verdict="broken")


@pytest.mark.parametrize("path", ["zorg.py", "/srv/quux/zorg's plan.py", "quux/zorg"])
@pytest.mark.parametrize(
    ("error", "kept"),
    [
        ("KeyError: 'no rows for plugh'", "KeyError: [error"),
        ("quux.PlughError: declined", "[error"),
        ("it exited with status 2\nplugh", "it exited with status 2"),
        ("killed by SIGABRT: plugh is gone", "killed by SIGABRT"),
        ("MXNetError: Shape inconsistent", "Shape inconsistent"),
    ],
)
def test_a_report_keeps_only_the_kind_and_line_of_a_scripts_error(path, error, kept):
    script = Script(path=path, arguments=("--customer", "xyzzy inc", "--", "--model", "xyzzy"))
    where = f"at {path if '.' in path else './' + path}, line 7: bill(frobozz)"
    hidden = redaction.redacted(of(script, f"{error}\n{where}"))
    text = msgspec.json.encode(hidden).decode().lower()
    assert not [word for word in ("zorg", "quux", "plugh", "xyzzy", "frobozz") if word in text]
    assert kept in hidden.findings[0].details[0]
    assert hidden.findings[0].details[-1].endswith(", line 7")
    assert redaction.redacted(hidden) == hidden


def test_a_models_file_is_hidden_but_not_a_zoo_name_or_an_operator():
    hidden = redaction.redacted(of(Model(name="quux/Convolution-symbol.json")))
    assert hidden.workload.title == "[file1] inference"
    assert hidden.command.endswith("--model [file1]-symbol.json")
    assert hidden.operators == SERVED.operators
    assert redaction.redacted(of(Model(name="alexnet"))).workload.title == "alexnet inference"


def test_a_secret_among_the_arguments_is_always_removed():
    script = Script(path="train.py", arguments=("--hub-token", "s3cr3tvalue", "--epochs", "3"))
    assert secrets.scrubbed(of(script), []).command.endswith("--hub-token [secret] --epochs 3")
