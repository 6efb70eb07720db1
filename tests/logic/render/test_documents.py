"""Saved results, the schema, and how results look in a terminal."""

import io
import json
import shlex
import subprocess

import jsonschema
import pytest

from buildcheck.facts import saved
from buildcheck.model.remedies import running, written
from buildcheck.render import documents, terminal
from buildcheck.render.commands import show_command
from buildcheck.render.page import Page
from tests.support import SAMPLES, SCHEMA

SAVED = sorted([*SAMPLES.glob("format-1/*.json"), *SAMPLES.glob("format-1-96d33d2/*.json")])


def load(name):
    return saved.load(SAMPLES / "format-1" / name)


def shown(diagnosis, verbose=False, encoding="utf-8"):
    screen = io.TextIOWrapper(io.BytesIO(), encoding)
    terminal.show_diagnosis(Page(screen, width=80), diagnosis, verbose)
    screen.seek(0)
    return screen.read()


def test_the_shipped_schema_is_current():
    def keys(schema):
        return {name: list(record["properties"]) for name, record in schema["$defs"].items()}

    assert keys(documents.schema()) == keys(SCHEMA), "run `make schema`"


@pytest.mark.parametrize("path", SAVED, ids=lambda path: path.name)
def test_a_saved_result_opens_whole(path):
    document = json.loads(path.read_text())
    jsonschema.validate(document, SCHEMA)

    def holds(old, new):
        if isinstance(old, dict):
            return all(holds(value, new[key]) for key, value in old.items())
        if isinstance(old, list):
            return len(old) == len(new) and all(map(holds, old, new))
        return old == new

    assert holds(document, json.loads(documents.to_json(saved.load(path))))


@pytest.mark.parametrize("path", SAVED, ids=lambda path: path.name)
def test_a_saved_fix_gets_remedies_with_the_same_text(path):
    result = saved.load(path)
    parts = [*result.findings, *(result.gate.rules if result.gate else ())]
    assert any(part.fix for part in parts)
    assert [written(part.remedies) for part in parts] == [part.fix for part in parts]


@pytest.mark.parametrize("path", SAVED, ids=lambda path: path.name)
@pytest.mark.parametrize("verbose", [False, True])
def test_the_answer_fits_80_columns_in_ascii(path, verbose):
    text = shown(saved.load(path), verbose, "ascii")
    assert [line for line in text.splitlines() if len(line) > 80] == []
    assert "?" not in text


def test_the_source_build_is_told_what_a_rebuild_would_and_would_not_do():
    result = load("source-against-mkl.json")
    assert (result.target.blas.vendor, result.target.blas.threading) == ("openblas", "pthreads")
    assert "libjpeg.so" in result.target.features["libjpeg_turbo"].evidence
    text = " ".join(shown(result).split())
    assert "A rebuild would speed up ResNet inference" in text
    assert "It shows no gain for" in text
    assert "make clean, then rebuild with USE_MKLDNN=1" in text


def test_the_source_builds_lead_over_the_plain_wheel_is_put_down_to_blas_threads():
    text = " ".join(shown(load("source-against-plain.json")).split())
    assert "Faster through extra BLAS threads: 2, where the reference's runs 1 (proven" in text


def test_a_long_fix_still_runs_when_pasted():
    command = f"PYTHONPATH='/a b/{'c' * 50}' python -c 'import mxnet; mxnet.nd.ones(1)'"
    screen = io.StringIO()
    terminal.show_fix(Page(screen, width=80), running(command, "see the whole error: "), "Fix:   ")
    pasted = screen.getvalue().split("\n", 1)[1].replace("\\\n", "")
    assert shlex.split(pasted) == shlex.split(command)


def test_a_wrapped_command_is_still_the_same_command():
    command = (
        f"buildcheck diagnose '/a b/{'c' * 40}' --env 'X=1  2' --env Y=\"$Y\" --kernels {'k' * 30}"
    )
    screen = io.StringIO()
    show_command(Page(screen, width=60), command, "", 0)
    assert len(screen.getvalue().splitlines()) > 1
    assert shlex.split(screen.getvalue().replace("\\\n", "")) == shlex.split(command)


def test_a_path_longer_than_the_line_is_rejoined_by_the_shell():
    words = ["--env", "LD_PRELOAD=" + "/some-folder" * 12, "--json"]
    screen = io.StringIO()
    show_command(Page(screen, width=60), f"printf '%s,' {' '.join(words)}", "", 3)
    assert max(map(len, screen.getvalue().splitlines())) <= 60
    assert (
        subprocess.check_output(["sh", "-c", screen.getvalue()], text=True).split(",")[:-1] == words
    )


def test_text_from_the_target_stays_text():
    screen = io.StringIO()
    Page(screen, width=80).paragraph("[red]x[/red] \x1b[2J :smile: \udcff")
    assert screen.getvalue() == "[red]x[/red] ?[2J :smile: ?\n"
