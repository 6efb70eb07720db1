"""--write-env changes the proven variables, and nothing else in the file."""

import subprocess

import pytest
from msgspec.structs import replace

from buildcheck import cli
from buildcheck.render import documents
from buildcheck.render.env_file import assigned, merged, with_steps
from tests.logic.reporting import measured

REMOVE = b"# A file cannot unset a variable. Remove N where it is set.\n"
OTHERS = b"# it's mine\n\nexport A='x y'  # why\nB=caf\xe9\nNN=1\n#N=1\nC=$N\n"
KEY = b'KEY="first \\"\nN=9\nlast"\nPEM=\'a\nN=8\n\'\n'
BLOCK = b"if false; then\n  N=1\nfi\n"


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (OTHERS, OTHERS + b"N=4\n"),
        (b"N=1\n" + OTHERS + b"N=2", b"N=4\n" + OTHERS + b"N=4"),
        (b"  export N='1'  # cores\n", b"  export N=4  # cores\n"),
        (b'N="4"\n', b'N="4"\n'),
        (b"N= # none yet\n", b"N=4 # none yet\n"),
        (b"N = 1\n", b"N = 4\n"),
        (b"A=1", b"A=1\nN=4\n"),
        (b"export A=1\n", b"export A=1\nexport N=4\n"),
        (b"A=1\r\nB=2\r\n", b"A=1\r\nB=2\r\nN=4\r\n"),
        (b"\xef\xbb\xbfN=1\r\nB=2", b"\xef\xbb\xbfN=4\r\nB=2"),
        (KEY, KEY + b"N=4\n"),
        (b"A=x\\\nN=1\\\n", b"A=x\\\nN=1\\\n\nN=4\n"),
        (b"A=it's\nN=1\nB=it's\n", b"A=it's\nN=4\nB=it's\n"),
        (b"N=1 B=2\n", b"N=1 B=2\nN=4\n"),
        (b"N=$(nproc --all)\n", b"N=$(nproc --all)\nN=4\n"),
        (b"N=4\nunset N\n", b"N=4\nunset N\nN=4\n"),
        (b"N=/my/lib.so", b"# N=/my/lib.so\nN=4"),
        (BLOCK, BLOCK + b"N=4\n"),
        (b"A=1\n" + REMOVE, b"A=1\nN=4\n"),
    ],
)
def test_a_value_is_merged_in_once(before, after):
    assert merged(before, {"N": "4"}) == after
    assert merged(after, {"N": "4"}) == after


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (b"A=1\n", b"A=1\n"),
        (b"export N='a\nb'\nA=1\n", b"# export N='a\n# b'\nA=1\n"),
        (BLOCK,) * 2,
    ],
)
def test_a_variable_to_unset_is_commented_out(before, after):
    assert merged(before, {"N": None}) == after + REMOVE == merged(after + REMOVE, {"N": None})


def test_with_nothing_proven_a_file_stays_as_it_is():
    assert merged(b"A=1", {}) == b"A=1"
    assert merged(merged(b"", {}), {"N": "4"}) == merged(b"", {"N": "4"})


def test_the_command_keeps_the_link_the_mode_and_the_other_variables(tmp_path, capsys):
    result = measured()
    settings = {"OMP_NUM_THREADS": "2", "MXNET_ENGINE_TYPE": None}
    result = replace(result, findings=(replace(result.findings[0], settings=settings),))
    (tmp_path / "r.json").write_text(documents.to_json(result))
    real, link = tmp_path / "real", tmp_path / ".env"
    real.write_text("TOKEN='a b'\nMXNET_ENGINE_TYPE=NaiveEngine\nOMP_NUM_THREADS=64\n")
    real.chmod(0o600)
    link.symlink_to(real)
    command = ["diagnose", str(tmp_path / "r.json"), "--write-env", str(link)]
    assert cli.main(command) == 0
    assert "sets OMP_NUM_THREADS. It cannot unset MXNET_ENGINE_TYPE" in capsys.readouterr().err
    assert link.is_symlink() and real.stat().st_mode & 0o777 == 0o600
    script = '. ./.env; echo "$TOKEN,$MXNET_ENGINE_TYPE,$OMP_NUM_THREADS"'
    assert subprocess.check_output(["/bin/sh", "-c", script], cwd=tmp_path, env={}) == b"a b,,2\n"
    real.write_text("A=1\n", "utf-16")
    assert cli.main(command) == 2 and real.read_text("utf-16") == "A=1\n"


def test_the_steps_of_an_earlier_pick_are_replaced():
    first = with_steps(b"A=1", ["pip install mxnet==1.3.1\nrm x"])
    second = with_steps(first, ["pip install mxnet==1.4.1"])
    assert first.count(b"\n") == 2
    assert second == b"A=1\n# They hold once you have done this: pip install mxnet==1.4.1\n"
    assert assigned(second + b"export B='2'\n# C=3\n") == {"A": "1", "B": "2"}
