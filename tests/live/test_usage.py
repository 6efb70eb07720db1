"""Bad usage, and the commands that run no MXNet."""

import json
import sys

import pytest

from buildcheck.model.causes import every_cause
from tests.support import ROOT, buildcheck, error_line

pytestmark = pytest.mark.quick
WHEEL = "pip:mxnet==1.9.1"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "COMMAND"),
        (["diagnose", "/no/such/place"], "/no/such/place does not exist"),
        (["diagnose", ""], "empty TARGET"),
        (["diagnose", "mxnet==1.9.1"], "write pip:mxnet==1.9.1"),
        (["diagnose", "pip:mxnet>=1.6"], "names no single wheel"),
        (["diagnose", ROOT / "docs"], "neither a Python nor an MXNet build"),
        (["diagnose", ROOT / "LICENSE"], "nothing recognisable"),
        (["diagnose", "/bin/true"], "does not run as a Python"),
        (["diagnose", WHEEL, "--against", "/no/such/place"], "does not exist"),
        (["diagnose", WHEEL, "--python", "/no/such/python"], "no Python at"),
        (["diagnose", sys.executable, "--python", "/bin/true"], "an interpreter already"),
        (["diagnose", WHEEL, "--kernels", "softmux"], "did you mean softmax?"),
        (["diagnose", WHEEL, "--env", "NOVALUE"], "NAME=VALUE"),
        (["diagnose", WHEEL, "--env", "MXNET_LIBRARY_PATH=/x.so"], "as the TARGET"),
        (["diagnose", WHEEL, "--timeout", "nan"], "positive number"),
        (["diagnose", WHEEL, "--write-env", "/no/such/folder/x.env"], "cannot write"),
        (["explain", "mkldnn-mising"], "did you mean mkldnn-missing?"),
        (["references", "show", "mxnet==0.1"], "is not stored"),
    ],
)
def test_bad_input_gets_one_line(arguments, cause):
    assert cause in error_line(buildcheck(*arguments))


def test_explain_lists_every_code_and_teaches_one():
    listed = [
        line.split()[0] for line in buildcheck("explain").stdout.splitlines() if line[0] != " "
    ]
    assert listed == sorted(every_cause())
    assert "USE_MKLDNN=1" in buildcheck("explain", "mkldnn-missing").stdout


def test_references_list_and_show():
    assert "mxnet-native==1.8.0.post0" in buildcheck("references", "list").stdout
    shown = json.loads(buildcheck("references", "show", "mxnet_mkl==1.6.0", "--json").stdout)
    assert (shown["name"], len(shown["sha256"])) == ("mxnet-mkl", 64)


def test_an_error_line_holds_no_secret():
    done = buildcheck("inspect", "a", "DB=canary22", "https://u:canary333@example.org")
    assert "unrecognized arguments" in error_line(done)
    assert "canary" not in done.stderr
