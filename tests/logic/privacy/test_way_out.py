"""Secrets among a command's words, whichever way they would get out."""

import shlex
import traceback

import pytest
from msgspec.structs import replace

import buildcheck
from buildcheck.errors import TargetError
from buildcheck.privacy.secrets import Secrets
from buildcheck.render import documents
from tests.logic.privacy.test_privacy import failing, in_a_result, in_the_collector, leaked

LINES = [
    "run --db-pass canary1", "run --auth canary1", "run --key=canary1", "run --pw canary1",
    "run -dbpass canary1", "run --adminPass canary1", "run +db.password=canary1",
    "run --auth bob:canary1", "run -u bob:canary1", "run -ubob:canary1", "run --user=bob:canary1",
    "run --proxy-user bob:canary1", "run -pcanary1", "run -u bob -p canary1", "mysql -pcanary",
    "redis-cli -a canary1", "run -H 'X-Api-Key: canary1'", "run --header='Cookie: id=canary12'",
    "run -H 'Authorization: Basic canary1'", "run postgres://bob:canary12@localhost/db",
    "DBPASS=canary1 run", "env PGPASSWORD=canary1 run", "run dbpass=canary1",
    "export MYSQL_PWD=canary1;run", "run -e DBPW=canary1", "run --env=DBPASS=canary1",
    r'run --db-pass "canary\"it'"'"r's\\canary2"', "run --db-pass 'canary 1'",
    "run --db-pass2 canary1", "run --jwt canary1", "run --bearer canary1",
    "run --odbc 'Server=h;Uid=bob;Pwd=canary1'", "run --login bob:canary1",
    "run --db 'bob:canary1@tcp(localhost)/d'", "run --db scott/canary1@orcl",
]  # fmt: skip
PLACES = {
    "script": lambda line: ["--workload", "a.py", "--", *shlex.split(line)],
    "command": lambda line: [f"--against-command={line}"],
    "shell": lambda line: ["--command", shlex.join(["sh", "-c", line])],
    "remote": lambda line: ["exec:" + shlex.join(["ssh", "box", shlex.join(["sh", "-c", line])])],
}


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("line", LINES)
def test_a_secret_is_removed_from_the_command_and_wherever_it_is_quoted(line, place):
    words = PLACES[place](line)
    word = next(word for word in shlex.split(line) if "canary" in word)
    said = "refused " + word[word.index("canary") :].partition("@")[0].partition(";")[0]
    result = replace(failing(said), command=shlex.join(["buildcheck", "check", *words]))
    for known in (Secrets(words), Secrets()):  # the second is of a saved result
        clean = known.removed(result)
        assert "canary" not in documents.to_json(clean)
        assert known.removed(clean) == clean
    assert "canary" not in Secrets(words).removed(said)


@pytest.mark.parametrize(
    "line",
    [
        "python -u train.py -p data.rec --bypass cache --epochs 3000 model=resnet50_custom",
        "docker run -u 1000:1000 -p 8080:8080 -p9000:9000 image",
        "g++ -pthread -pipe a.cc",
        "run --shape data=1,3,224,224 --keep-env OMP_NUM_THREADS --keyword spotting",
        """sh -c 'run --db-pass "$DB_PASS"'""",
    ],
)
def test_other_words_stay(line):
    for words in (shlex.split(line), ["--command", line]):
        result = replace(failing("forward pass: 1234 in PWD=/srv"), command=shlex.join(words))
        assert Secrets(words).removed(result) == result


@pytest.mark.parametrize("scrub", [in_a_result, in_the_collector])
@pytest.mark.parametrize(
    "message",
    ["x --db-pass zq", "['x', '--pw', 'zq']", "DBPASS=zq x", "MYSQL_PWD=zq", "curl -s -u bob:zq x"],
)
def test_a_command_that_an_error_quotes_loses_even_a_short_password(scrub, message):
    assert scrub(message, {}) == message.replace("zq", "[secret]")


@pytest.mark.parametrize("scrub", [in_a_result, in_the_collector])
def test_the_password_in_a_variables_url_is_removed_where_it_stands_alone(scrub):
    assert scrub("bad canary42", {"DB_URL": "mysql://bob:canary42@localhost"}) == "bad [secret]"


@pytest.mark.parametrize("after", ["\nat a.py, line 3", ")"])
def test_a_value_that_was_cut_is_removed_before_the_end_of_a_text_too(after):
    result = failing(f"{'x' * 390} canary42z{after}")
    assert leaked(Secrets(["--key", "canary42zzzz"]).removed(result), "canary") == []


def test_progress_errors_and_their_causes_lose_what_was_learnt_on_the_way():
    known, steps = Secrets(["--auth", "canary1"]), []
    said = "canary1, canary22"

    def work(progress):
        known.add({"OF_THE_SERVER": "canary22"})
        progress(said)
        raise TargetError(said) from ValueError(said)

    with pytest.raises(TargetError) as caught:
        known.way_out(work, lambda step, *_: steps.append(step))
    assert steps == [str(caught.value)] == ["${AUTH}, ${OF_THE_SERVER}"]
    assert "canary" not in "".join(traceback.format_exception(caught.value))


@pytest.mark.parametrize("command", [buildcheck.inspect, buildcheck.diagnose, buildcheck.check])
def test_an_error_of_the_python_api_holds_no_secret(command):
    with pytest.raises(buildcheck.BuildcheckError, match=r"\$\{DBPASS\}") as caught:
        command("/absent/canary1", env={"DBPASS": "canary1"})
    assert "canary" not in str(caught.value)
