"""A workload's answer in every format, and what a report keeps of the user's script."""

import json

import msgspec
import pytest
from msgspec.structs import replace

from buildcheck.causes.base import Case, Suspect
from buildcheck.diagnosis.findings import Conclusion, Observed, ranked
from buildcheck.facts import saved
from buildcheck.facts.failures import failure_of
from buildcheck.model.facts import Failure
from buildcheck.model.results import Finding, KernelResult, Samples
from buildcheck.privacy import redaction, secrets
from buildcheck.render import answer, formats, outline
from buildcheck.render.tables import Row, Table
from buildcheck.targets import shell
from buildcheck.targets.replies import ScriptFailure
from buildcheck.targets.request import Request
from buildcheck.targets.workloads.model import Model
from buildcheck.targets.workloads.script import Script
from buildcheck.timing.workloads.process import failure_of_script
from tests.logic.reporting import fixing, on_screen, text_of
from tests.support import SAMPLES

SERVED = saved.load(SAMPLES / "workload/served-model.json")


def as_released(result):
    """Save and open a result as a release did that kept these values only in its sentences."""
    later = {"signal", "quoted", "places", "code_names", "costs_little", "failed_runs"}

    def without(record):
        return {key: value for key, value in record.items() if key not in later}

    document = json.loads(msgspec.json.encode(result), object_hook=without)
    return saved.parse(json.dumps(document).encode(), "saved.json")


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


@pytest.mark.parametrize("listing", ["of_the_workload", "details"])
def test_a_table_that_is_added_to_the_outline_shows_in_every_format(monkeypatch, listing):
    table = Table("Time by stage", [Row(("unpickling", "12"))], ("stage", "ms"))
    monkeypatch.setattr(outline, listing, lambda *_, **__: [table])
    for suffix in ("", ".md", ".html"):
        text = shown(SERVED, suffix)
        assert "Time by stage" in text and "unpickling" in text
    assert ("unpickling" in on_screen(SERVED)) == (listing == "of_the_workload")


def test_without_a_reference_the_headline_gives_its_time():
    alone = replace(SERVED.kernels[0], ratio=None, target_samples=Samples(((0.012,),)))
    result = replace(SERVED, kernels=(alone,), verdict="not-measured")
    assert answer.headline(result).endswith("resnet18_v1 inference takes 12.0 ms per batch.")


def test_what_a_lack_costs_the_workload_is_never_folded_away():
    lack = Suspect(code="mkldnn-missing", summary="Built without MKLDNN")
    but = Observed(kind="note", but="the workload takes only 2% longer than on the reference")
    notes = ranked([Conclusion(lack, but)], Case(SERVED.target, None))
    result = replace(SERVED, findings=notes, ruled_out=())
    for each in (result, as_released(result)):
        [heading] = answer.notes(each)
        assert heading in answer.UNFOLDED


def of(workload, failure=None):
    """The sample, as if it had been that workload, which failed in that way."""
    run = replace(SERVED.workload, title=workload.title)
    command = shell.repeating("diagnose", Request(workload=workload))
    result = replace(SERVED, workload=run, command=command, findings=(), ruled_out=())
    if failure is None:
        return result
    failed = KernelResult(
        name="workload",
        family="workload",
        status="failed",
        reason=f"on the target: {failure.message}",
        target_samples=Samples(failure=failure),
    )
    finding = Finding(
        code="workload-failed",
        kind="blocker",
        grade="observed",
        summary="It fails",
        details=tuple(failure.message.splitlines()),
        **fixing(f"find the cause: {command}"),
    )
    return replace(result, kernels=(failed,), findings=(finding,), verdict="broken")


def details_in_a_report(path, failure, saved_by):
    script = Script(path=path, arguments=("--customer", "xyzzy inc", "--", "--model", "xyzzy"))
    hidden = redaction.redacted(saved_by(of(script, failure)))
    text = msgspec.json.encode(hidden).decode().lower()
    assert not [word for word in ("zorg", "quux", "plugh", "xyzzy", "frobozz") if word in text]
    assert redaction.redacted(hidden) == hidden
    return hidden.findings[0].details


@pytest.mark.parametrize("saved_by", [replace, as_released])
@pytest.mark.parametrize("path", ["zorg.py", "/srv/quux/zorg's plan.py", "quux/zorg"])
@pytest.mark.parametrize(
    ("error", "kept"),
    [
        ("KeyError: 'no rows for plugh'", "KeyError: [error1]"),
        ("quux.PlughError: declined", "[error1]"),
        ("MXNetError: Shape inconsistent", "MXNetError: Shape inconsistent"),
    ],
)
def test_a_report_keeps_only_the_kind_and_line_of_a_scripts_error(path, error, kept, saved_by):
    where = f"{path if '.' in path else './' + path}, line 7: bill(frobozz)"
    failure = failure_of_script(ScriptFailure(error=error, places=(where,)))
    what, place = details_in_a_report(path, failure, saved_by)
    assert (what, place.endswith(", line 7")) == (kept, True)


@pytest.mark.parametrize("saved_by", [replace, as_released])
@pytest.mark.parametrize(
    ("failure", "kept"),
    [
        (failure_of_script(ScriptFailure(2), "plugh"), ("it exited with status 2", "[error1]")),
        (failure_of({"exit": -6, "log": "plugh is gone"}), ("killed by SIGABRT: [error1]",)),
        (failure_of({"exit": -6, "log": ""}), ("killed by SIGABRT",)),
        (failure_of({"timeout": 12}), ("no answer in 12 s",)),
    ],
)
def test_a_report_keeps_how_a_script_ended_and_not_its_last_words(failure, kept, saved_by):
    assert details_in_a_report("zorg.py", failure, saved_by) == kept
    assert saved_by(of(Script(path="a.py"), failure)).kernels[0].target_samples.failure == failure


@pytest.mark.parametrize("quoted", [None, ("words that a secret's removal has changed",)])
def test_in_doubt_all_of_a_failure_is_the_scripts(quoted):
    failure = Failure("error", "no answer in 12 s for plugh", quoted=quoted)
    assert details_in_a_report("zorg.py", failure, replace) == ("[error1]",)


def test_a_models_file_is_hidden_but_not_a_zoo_name_or_an_operator():
    hidden = redaction.redacted(of(Model(name="quux/Convolution-symbol.json")))
    assert hidden.workload.title == "[file1] inference"
    assert hidden.command.endswith("--model [file1]-symbol.json")
    assert hidden.operators == SERVED.operators
    assert redaction.redacted(of(Model(name="alexnet"))).workload.title == "alexnet inference"


def test_a_secret_among_the_arguments_is_always_removed():
    script = Script(path="train.py", arguments=("--hub-token", "s3cr3tvalue", "--epochs", "3"))
    assert secrets.Secrets().removed(of(script)).command.endswith("--hub-token [secret] --epochs 3")
