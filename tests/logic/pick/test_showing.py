"""The answer in every format, and what a report removes from it."""

import io
import json

import jsonschema
import pytest
from msgspec.structs import replace

from buildcheck.facts import saved
from buildcheck.model.facts import Failure
from buildcheck.model.pick import Candidate, Choice, Pick
from buildcheck.privacy import redaction, strings
from buildcheck.render import documents, formats, pick_terminal
from buildcheck.render.page import Page
from tests.logic.reporting import HOSTILE, SUFFIXES, fixing, text_of
from tests.support import ROOT, SAMPLES

SAVED = SAMPLES / "format-1-pick/time-series.json"
SCHEMA = json.loads((ROOT / "buildcheck/pick/schema.json").read_text())
TODAY = Choice(ratio=1.0, low=1.0, high=1.0)


def picked(path=SAVED):
    with pytest.raises(saved.SavedPick) as raised:
        saved.load(path)
    return raised.value.pick


def shown(result, verbose=False):
    screen = io.TextIOWrapper(io.BytesIO(), "ascii")
    pick_terminal.show(Page(screen, width=80), result, verbose)
    screen.seek(0)
    return screen.read()


def test_the_shipped_schema_is_current_and_a_saved_result_fits_it():
    def keys(schema):
        return {name: list(record["properties"]) for name, record in schema["$defs"].items()}

    assert keys(documents.schema(Pick)) == keys(SCHEMA), "run `make schema`"
    jsonschema.validate(json.loads(SAVED.read_text()), SCHEMA)


@pytest.mark.parametrize("verbose", [False, True])
def test_the_answer_fits_80_columns_in_ascii(verbose):
    text = shown(picked(), verbose)
    assert [line for line in text.splitlines() if len(line) > 80] == []
    assert "?" not in text and "####" in text


@pytest.mark.parametrize("suffix", [".md", ".html", None])
def test_every_format_has_the_figure_the_commands_and_the_releases(suffix):
    result = picked()
    text = formats.exported(result, suffix).decode() if suffix else shown(result)
    assert f"takes {result.best.ratio:.2f} of today" in " ".join(text.split())
    assert "Releases in order" in text
    for name, value in result.best.env.items():
        assert f"export {name}={value}" in text
    assert text.count("It got slower from") == len(result.regressions)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"verdict": "keep"}, "Keep what you have: nothing that was tried beats it"),
        ({"verdict": "inconclusive", "hidden_gap": 0.31}, "a gap of up to 31% could be hiding"),
        ({"verdict": "inconclusive"}, "Inconclusive: not every candidate had a fair trial"),
        ({"verdict": "interrupted"}, "Interrupted: these are the standings so far"),
    ],
)
def test_without_a_winner_nothing_is_advised(changes, words):
    result = replace(picked(), best=TODAY, **fixing(), **changes)
    text = shown(result)
    assert words in " ".join(text.split()) and "To change" not in text
    assert words.partition(":")[0] in text_of(formats.exported(result, ".zip"))


@pytest.mark.parametrize("suffix", [".json", ".zip"])
def test_a_report_opens_again(tmp_path, suffix):
    path = tmp_path / f"pick{suffix}"
    path.write_bytes(formats.exported(picked(), suffix))
    assert picked(path) == picked()


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_report_names_neither_the_user_nor_the_script(suffix):
    result, python = picked(), "/home/mcallister/peregrine/bin/python"
    message = "KeyError: 'kestrel_weights'\nat /home/mcallister/falconet.py, line 3: load(kestrel)"
    failed = Candidate(
        wheel="mxnet==1.2.0",
        status="failed",
        reason=message.partition("\n")[0],
        failure=Failure("error", message),
    )
    result = replace(
        result,
        target=replace(result.target, spec=python, python=python),
        workload=replace(result.workload, title="falconet.py"),
        candidates=(*result.candidates, failed),
        **fixing(f"{python} -m pip install mxnet==1.3.1 --no-deps"),
        command=f"buildcheck pick {python} --versions '<1.5' --workload falconet.py -- osprey",
    )
    text = text_of(formats.exported(redaction.redacted(result), suffix))
    private = ("mcallister", "peregrine", "falconet", "kestrel", "osprey")
    assert [word for word in private if word in text] == []
    assert "mxnet==1.3.1" in text and "KeyError" in text


def test_text_from_the_target_stays_text():
    result = strings.changed(picked(), lambda text, _: text + HOSTILE)
    assert "\x1b" not in shown(result, verbose=True)
    assert "<script>" not in formats.exported(result, ".html").decode()
    outside_code = formats.exported(result, ".md").decode().splitlines()
    assert "# heading" not in outside_code
