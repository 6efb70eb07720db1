"""What is taken out of a result, and what stays."""

import shlex
import subprocess

import pytest
from buildcheck.probes.core import scrubbing
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from buildcheck.facts.failures import failure_of
from buildcheck.model.facts import Failure
from buildcheck.privacy import redaction, secrets
from buildcheck.render import documents, formats
from tests.logic.gating import inspected, seen
from tests.logic.reporting import SUFFIXES, measured, text_of
from tests.logic.simulation import HOST


def failing(message, **facts):
    return inspected(seen(failure=Failure("error", message), **facts))


def scrubbed(result, environs):
    known = secrets.Secrets()
    known.add(*environs)
    return known.removed(result)


def shared(result, environ=None):
    return redaction.redacted(scrubbed(result, [environ or {}]))


def leaked(result, canaries):
    written = "".join(text_of(formats.exported(result, suffix)) for suffix in SUFFIXES)
    return [canary for canary in canaries.split() if canary.lower() in written.lower()]


@pytest.mark.parametrize(
    "message",
    [
        "cannot fetch https://deploy:canary42@example.org/simple",
        "cannot fetch https://canary42@example.org/simple",
        "GET /model?sig=canary42&x=1",
        "login failed, password=canary42",
        '{"api_key": "canary42"}',
        "Authorization: Bearer canary42",
        "ran tool --token canary42, and canary42 was refused",
        "ghp_canary42" + "a" * 20,
        "-----BEGIN RSA PRIVATE KEY-----\ncanary42",
    ],
)
def test_a_secret_is_known_by_its_shape_even_unredacted(message):
    result = scrubbed(failing(message), [])
    assert (leaked(result, "canary42"), result.redacted) == ([], ("secrets",))


@pytest.mark.parametrize("value", ["canary42", "a canary42\\'s b", "x\ncanary42-second-line"])
@pytest.mark.parametrize("spelt", [str, repr, shlex.quote])
def test_a_variables_value_gives_way_to_its_name(value, spelt):
    result = scrubbed(failing(f"bad {spelt(value)}"), [{"ANYTHING": value}])
    assert leaked(result, "canary42") == []
    assert "${ANYTHING}" in result.target.failure.message


def test_a_value_that_the_end_of_a_long_error_cuts_is_removed_too():
    value = "canary42" + "z" * 40
    failure = failure_of({"error": f"ImportError: {'x' * 370} {value}"})
    assert "canary42" in failure.message and value not in failure.message
    result = scrubbed(inspected(seen(failure=failure)), [{"ANYTHING": value}])
    assert leaked(result, "canary42") == []


def test_a_scrubbed_command_still_runs():
    result = replace(failing("x"), command="printf %s 'a canary42 b' canary42")
    command = scrubbed(result, [{"KEY": "canary42"}]).command
    assert "canary42" not in command
    ran = subprocess.check_output(["/bin/sh", "-c", command], env={"KEY": "canary42"})
    assert ran == b"a canary42 bcanary42"


def test_an_error_line_keeps_its_paths_and_loses_its_secrets(monkeypatch):
    monkeypatch.setenv("PIP_PASSWORD", "canary1")
    monkeypatch.setenv("MODELS", "/srv/models")
    line = "/srv/models: canary1 DB=canary22 canary333 https://u:canary4444@example.org pip:a==1"
    said = secrets.scrubbed_error(line, ["DB=canary22", "--env=B=canary333", "pip:a==1"])
    assert (
        said == "/srv/models: ${PIP_PASSWORD} DB=${DB} ${B} https://[secret]@example.org pip:a==1"
    )


@pytest.mark.parametrize(
    ("message", "canaries"),
    [
        ("in /home/jdoe/Acme Fraud/mxnet/base.py: jdoe may not", "jdoe acme fraud"),
        (r"in C:\Users\Jane Doe\acme\libmxnet.dll", "jane acme"),
        ("no route to 10.20.30.40, fd00::17a or 02:42:ac:11:00:02", "10.20.30 fd00 02:42"),
        ("ask jdoe@acme.example or build9.corp", "jdoe acme build9"),
        ("GPU-5e1f0c2a-1111-2222-3333-444455556666, serial 1324021000123", "5e1f0c2a 13240210"),
        ("cannot read s3://acmebucket/data/faces.rec", "acmebucket faces"),
    ],
)
def test_names_paths_and_addresses_are_removed(message, canaries):
    assert leaked(failing(message), canaries) == canaries.split()
    assert leaked(shared(failing(message)), canaries) == []


@pytest.mark.parametrize(
    ("spec", "error", "canaries"),
    [
        ("ssh:jdoe@gpu7.acme.example:/opt/fraud/bin/python", "gpu7 closed", "jdoe gpu7 acme fraud"),
        ("ssh:trainbox", "Could not resolve hostname trainbox", "trainbox"),
        ("ssh:jdoe@10.20.30.40:python3", "jdoe@10.20.30.40: denied", "jdoe 10.20.30"),
        ("ssh:jdoe@[fd00::17a]", "connect to host fd00::17a", "jdoe fd00"),
        (
            "docker:reg.acme.example:5000/fraud/scorer:v3",
            "lookup reg.acme.example: no such host; access denied for fraud/scorer",
            "acme fraud scorer",
        ),
        ("docker:acme/scorer", "no such image: acme/scorer:latest", "acme scorer"),
        ("exec:kubectl exec -n fraud scorer-7d -- python", '"scorer-7d" not found', "fraud scorer"),
        ("exec:sh -c 'ssh jdoe@box9 python' fraud", "box9 refused jdoe", "jdoe box9 fraud"),
        ("exec:run -e DB=canary42 scorer python", "bad canary42", "canary42 scorer"),
    ],
)
def test_a_remote_target_names_nobody(spec, error, canaries):
    result, quoted = failing(error, spec=spec), shlex.quote(spec)
    command = f"buildcheck diagnose {quoted} --against {quoted} --kernels mlp"
    experiment = replace(measured().findings[0].experiment, command=command)
    proven = replace(measured().findings[0], experiment=experiment)
    result = shared(replace(result, command=command, findings=(*result.findings, proven)))
    assert leaked(result, canaries) == []
    assert result.command.endswith(" --kernels mlp")
    assert redaction.redacted(result) == result


@pytest.mark.parametrize("spec", ["exec:run -e DB=canary42 python", "exec:sshpass -p canary42 ssh"])
def test_a_remote_commands_secret_is_removed_even_unredacted(spec):
    assert leaked(scrubbed(failing("bad canary42", spec=spec), []), "canary42") == []


def test_two_machines_stay_two():
    ours, theirs = replace(HOST, name="alpha", user="jdoe"), replace(HOST, name="bravo")
    result = shared(replace(failing("on alpha", host=ours), reference=seen(host=theirs)))
    assert leaked(result, "alpha bravo jdoe") == []
    assert result.target.host.name != result.reference.host.name
    assert result.target.failure.message == f"on {result.target.host.name}"


@pytest.mark.parametrize(
    "text",
    [
        "/usr/lib/x86_64-linux-gnu/libstdc++.so.6: version `GLIBCXX_3.4.26' not found",
        "/opt/conda/lib/python3.7/site-packages/mxnet/libmxnet.so: undefined: memcpy@GLIBC_2.14",
        "cuDNN 8.0.5.39 at 75 GFLOP/s, mxnet::op::Add, https://github.com",
        "docker:python:3.11-slim",
    ],
)
def test_what_a_maintainer_needs_stays(text):
    assert shared(failing(text), {"CUDNN_VERSION": "8.0.5.39"}).target.failure.message == text


@given(st.lists(st.sampled_from([*"/\\:@.[]' -", "home", "jdoe", "ssh:", "docker:", "exec:", "1"])))
def test_redacting_twice_changes_nothing_more(pieces):
    once = shared(failing("".join(pieces)))
    assert documents.to_json(shared(once)) == documents.to_json(once)


def test_a_place_that_only_the_command_names_is_removed_too():
    place = shlex.quote("exec:run -e 'DB=a canary42' scorer python")
    command = f"buildcheck inspect pip:mxnet==1.9.1 --inside {place}"
    result = replace(failing("scorer refused a canary42"), command=command)
    assert leaked(scrubbed(result, []), "canary42") == []
    assert leaked(shared(result), "canary42 scorer") == []


def test_every_host_of_a_private_domain_is_removed():
    result = failing("https://pypi.acmecorp.com refused db01.acmecorp.com; see numpy.org")
    assert shared(result).target.failure.message == "https://[host1] refused [host2]; see numpy.org"


@pytest.mark.parametrize(("name", "kept"), [("PROJECT", True), ("API_TOKEN", False)])
def test_a_folders_name_stays_in_a_path_unless_it_is_a_secret(name, kept):
    result = inspected(seen(library="/builds/acmeproj/venv/libmxnet.so"))
    known = secrets.Secrets()
    known.add({name: "acmeproj"})
    known.spare_folders(result.target)
    clean = known.removed(result)
    assert (clean.target.library == result.target.library) == kept


def in_a_result(message, environ):
    return scrubbed(failing(message), [environ]).target.failure.message


def in_the_collector(message, environ):
    return scrubbing.scrubbed({"environ": environ, "error": message}, secrets.RULES)["error"]


@pytest.mark.parametrize("scrub", [in_a_result, in_the_collector])
@pytest.mark.parametrize("word", ["barcelona", "haswell", "experiment", "admin"])
def test_a_password_that_is_an_ordinary_word_is_removed(word, scrub):
    assert scrub(f"refused {word}", {"DB_PASSWORD": word}) == "refused ${DB_PASSWORD}"


@pytest.mark.parametrize("scrub", [in_a_result, in_the_collector])
@pytest.mark.parametrize("word", ["true", "False", "disabled"])
def test_a_switch_with_a_secrets_name_is_spared(word, scrub):
    assert scrub(f"it is {word}", {"USE_AUTH": word}) == f"it is {word}"


@pytest.mark.parametrize("word", ["mkldnn", "debug", "missing", "openblas", "unknown", "resnet"])
def test_a_password_changes_no_name_that_rules_go_by(word):
    def names(result):
        codes, timed = [f.code for f in result.findings], [k.name for k in result.kernels]
        return codes, timed, list(result.target.features), result.target.blas.vendor

    assert names(scrubbed(measured(), [{"DB_PASSWORD": word}])) == names(measured())


@pytest.mark.parametrize("scrub", [in_a_result, in_the_collector])
@pytest.mark.parametrize(
    ("message", "value", "canary"),
    [
        (r"bad b'm\xc3\xbcnchen-canary'", "m\xfcnchen-canary", "canary"),
        (r'bad "m\u00fcnchen-canary"', "m\xfcnchen-canary", "canary"),
        (r"bad 'm\xfcnchen-canary'", "m\xfcnchen-canary", "canary"),
        ("bad m%C3%BCnchen~canary", "m\xfcnchen~canary", "canary"),
        ("bad " + shlex.quote("it's a canary"), "it's a canary", "canary"),
        ("x" * 200 + " canary42z", "canary42zzzz", "canary"),
        ("bad 4111-1111-1111", "4111-1111-1111", "4111"),
        ("password=experiment, and experiment was refused", "", "experiment"),
        ("https://canary42@example.org refused canary42", "", "canary"),
        ("https://me:canary42:x@example.org refused canary42:x", "", "canary"),
        ("AUTHORIZATION: Basic canary42", "", "canary"),
    ],
)
def test_results_and_the_collector_hide_the_same(message, value, canary, scrub):
    assert canary not in scrub(message, {"ANYTHING": value})


def test_an_ordinary_variable_leaves_our_own_sentences_alone():
    assert scrubbed(measured(), [{"MODE": "inference", "AS": "reference"}]) == measured()
