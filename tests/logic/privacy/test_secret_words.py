"""A secret stays hidden whatever it is spelt like, and hiding garbles nothing else."""

import string

import msgspec
import pytest
from buildcheck.probes.core import scrubbing
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from buildcheck.facts import saved
from buildcheck.model.hotspots import PYTHON, Hotspot
from buildcheck.model.results import Diagnosis, Finding
from buildcheck.privacy import redaction, secrets, strings, vocabulary
from buildcheck.render import documents, formats
from tests.logic.privacy.test_privacy import (
    failing,
    in_a_result,
    in_the_collector,
    leaked,
    scrubbed,
    shared,
)
from tests.logic.reporting import SUFFIXES, measured, on_screen, text_of
from tests.support import SAMPLES


def in_an_error_line(message, environ):
    return secrets.scrubbed_error(message, [f"{name}={value}" for name, value in environ.items()])


everywhere = pytest.mark.parametrize("scrub", [in_a_result, in_the_collector, in_an_error_line])
OUR_WORDS = st.sampled_from(sorted(word for word in vocabulary.ORDINARY_WORDS if len(word) > 3))
SECRET_NAMES = st.sampled_from(["DB_PASSWORD", "PGPASSWORD", "HF_TOKEN", "DB_PW", "SSHPASS"])
NAMES = st.from_regex(r"[a-z]{8,12}[0-9]{0,2}", fullmatch=True)
KEYS = st.from_regex(r"([a-f]{1,2}[0-9]{1,2}){4,9}", fullmatch=True)
AROUND = st.text(string.ascii_letters + string.digits + "_-/.= ", max_size=3)


@everywhere
@settings(max_examples=30)
@given(
    SECRET_NAMES, OUR_WORDS, st.sampled_from(["{}", "'{}'", r"a\n{}", "%3A{}", "x -p{}", "{}_1"])
)
def test_a_password_is_hidden_whatever_word_it_is(scrub, name, word, form):
    if word not in scrubbing.SWITCH_WORDS:
        said = scrub(f"E: {form.format(word)}", {name: word})
        assert said == "E: " + form.format("${" + name + "}")


@everywhere
@settings(max_examples=30)
@given(KEYS, AROUND, AROUND)
def test_a_generated_key_is_hidden_under_any_name_and_inside_any_word(scrub, key, before, after):
    assert key not in scrub(f"E: {before}{key}{after}", {"ANYTHING": key})


@everywhere
@settings(max_examples=30)
@given(
    NAMES,
    st.sampled_from(
        [
            *("/srv/{}_core/a.py", "/srv/my_{}/a.py", "pip install {}-gpu", "the {}s differ"),
            *("-L/x lib{}.so.1", "/site-packages/{}/a.py", "No module named '{}'"),
        ]
    ),
)
def test_a_plain_value_in_a_longer_word_or_as_a_package_changes_nothing(scrub, name, form):
    assert scrub(form.format(name), {"PROJECT": name}) == form.format(name)


@everywhere
@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("KERAS_BACKEND", "tensorflow"),
        ("KERAS_BACKEND", "plaidml.keras.backend"),
        ("FRAMEWORK", "tensorflow"),
        ("DEBIAN_FRONTEND", "noninteractive"),
        ("STAGE", "production"),
    ],
)
def test_a_well_known_setting_changes_nothing(scrub, name, value):
    text = f"{value} fails in /opt/{value}/{value}_core/a.py"
    assert scrub(text, {name: value}) == text


@pytest.mark.parametrize("word", ["slower", "proven", "debug", "reference", "threads", "mxnet"])
def test_our_own_sentences_do_not_give_a_password_away(word):
    def with_error(said):
        quoting = (f"login {said} failed", f"It fails: bad {said}", f"not run ({said} is wrong)")
        found = Finding(code="x", kind="note", grade="observed", summary="x", details=quoting)
        target = replace(measured().target, failure=failing(quoting[0]).target.failure)
        return replace(measured(), target=target, findings=(*measured().findings, found))

    clean = scrubbed(with_error(word), [{"DB_PASSWORD": word}])
    wanted = replace(with_error("${DB_PASSWORD}"), redacted=clean.redacted)
    assert strings.collected(clean) == strings.collected(wanted)
    written = [text_of(formats.exported(clean, suffix)) for suffix in SUFFIXES]
    for text in (*written, on_screen(clean, verbose=True)):
        assert f"login {word}" not in text and f"bad {word}" not in text


@pytest.mark.parametrize("word", ["slower", "proven", "debug", "mxnet", "DEBUG", "wheel", "target"])
def test_a_result_still_opens_with_its_fixed_values(word):
    def fixed(result):
        kernels = [(k.name, k.family, k.status) for k in result.kernels]
        findings = [(f.code, f.kind, f.grade, f.kernels) for f in result.findings]
        target = result.target
        return result.verdict, kernels, findings, target.official_wheel, target.flags

    before = measured()
    text = documents.to_json(scrubbed(before, [{"DB_PASSWORD": word}]))
    assert fixed(msgspec.json.decode(text, type=Diagnosis)) == fixed(before)


@pytest.mark.parametrize("word", ["slower", "proven", "debug"])
def test_a_password_that_nothing_quotes_changes_nothing(word):
    result = saved.load(SAMPLES / "format-1/source-against-mkl.json")
    assert scrubbed(result, [{"DB_PASSWORD": word}]) == result


def test_progress_and_errors_keep_our_words_and_hide_what_was_typed(monkeypatch):
    monkeypatch.setenv("DB_PASSWORD", "reference")
    assert secrets.scrubbed_error("Examining the reference", []) == "Examining the reference"
    for line in ("cannot start it (bad {}); run again", "it failed: bad {}", "no name '{}'"):
        assert secrets.scrubbed_error(line.format("reference"), []) == line.format("${DB_PASSWORD}")
    typed = secrets.scrubbed_error("cannot run reference", ["exec:reference python"])
    assert typed == "cannot run ${DB_PASSWORD}"


def test_the_collector_keeps_what_rules_go_by():
    found = {"signs": ["openblas"], "needed": ["libopenblas.so"], "path": "/site-packages/openblas"}
    record = {"environ": {"DB_PASSWORD": "openblas"}, "error": "bad openblas", **found}
    wanted = {"environ": {}, "error": "bad ${DB_PASSWORD}", **found}
    assert scrubbing.scrubbed(record, secrets.RULES) == wanted


@pytest.mark.parametrize("word", ["secret", "password", "PASSWORD"])
def test_a_password_that_is_spelt_like_a_label_uncovers_no_other(word):
    once = in_a_result(f"bad {word}, {word}=abc12", {"DB_PASSWORD": word})
    assert once == f"bad ${{DB_PASSWORD}}, {word}=[secret]"
    assert in_a_result(once, {"DB_PASSWORD": word}) == once


def with_hotspot(library, function):
    times = {"target_seconds": 2, "reference_seconds": 1, "share": 1}
    spot = Hotspot(kernel="workload", library=library, function=function, **times)
    return replace(failing("x"), hotspots=(spot,))


@pytest.mark.parametrize(
    ("library", "function", "wanted"),
    [
        (PYTHON, "fraud.py:12", "[file1].py:12"),
        (PYTHON, "acme fraud.py, line 12", "[file1].py, line 12"),
        (PYTHON, "load (acme/fraud.py:12)", "load ([dir1]/[file1].py:12)"),
        (PYTHON, "/home/jdoe/fraud.py:12 in load", "/home/[user1]/[file1].py:12 in load"),
        ("/home/jdoe/acme/libmxnet.so", "mxnet::op::Add<1>::Map", "mxnet::op::Add<1>::Map"),
    ],
)
def test_a_hotspot_names_no_file_of_the_users(library, function, wanted):
    result = shared(with_hotspot(library, function))
    assert result.hotspots[0].function == wanted
    assert leaked(result, "acme fraud jdoe") == []
    assert redaction.redacted(result) == result


def test_a_changed_file_is_a_path_even_without_a_slash():
    files = ("acme.db", "fraud scores/run 7.params", "/home/jdoe/build")
    served = saved.load(SAMPLES / "workload/served-model.json")
    result = shared(replace(failing("x"), workload=replace(served.workload, changed_files=files)))
    hidden = ("[dir1]", "[dir2]/[file1].params", "/home/[user1]/build")
    assert result.workload.changed_files == hidden
