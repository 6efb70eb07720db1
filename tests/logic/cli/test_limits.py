"""Input that is too large or too deep is refused in one line, before it fills the memory."""

import gzip
import io
import os
import threading
import tracemalloc
import zipfile

import pytest
from buildcheck.probes.core import framing

from buildcheck import cli
from buildcheck.facts import collected
from buildcheck.gate import policy
from tests.logic.reporting import MEASURED

PYTHON_MB = 200  # leaves room for the interpreter within 300 MB
POLICY = ["check", str(MEASURED), "--policy"]
BASELINE = ["check", str(MEASURED), "--baseline"]
HOSTS, INSPECT = ["fleet", "--hostfile"], ["inspect"]
MODEL = ["diagnose", "pip:mxnet==1.9.1", "--offline", "--shape", "data=1,3", "--model"]
PROFILE = ["profile-diff", "absent"]
WRITE_ENV = ["diagnose", str(MEASURED), "--write-env"]


def zipped(*contents):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for number, content in enumerate(contents):
            method = zipfile.ZIP_DEFLATED if content else zipfile.ZIP_STORED
            archive.writestr(f"{number}.json", content, method)
    return packed.getvalue()


def tiny_values(megabytes):
    return b"[" + b"{}," * ((megabytes << 20) // 3 - 2) + b"{}]"


def trace(event):
    return gzip.compress(b'{"traceEvents": [' + event * 200_000, 1)


def log(record):
    return b"".join(framing.data_lines("0123abcd", record))


UNENDED = b'{"ph":"B","name":"a","cat":"operator","pid":0,"tid":0,"ts":1},'
CASES = {
    "deep.toml": (POLICY, lambda: b"a = " + b"[" * 100_000, "32 levels"),
    "just-too-deep.toml": (POLICY, lambda: b"a = " + b"[" * 32 + b"]" * 32, "32 levels"),
    "dotted.toml": (POLICY, lambda: b"a." * 100_000 + b"a = 1", "32 levels"),
    "header.toml": (POLICY, lambda: b"[" + b'"a" . ' * 50_000 + b"a]", "32 levels"),
    "digits.toml": (POLICY, lambda: b"a = " + b"1" * 5000, "not valid TOML"),
    "large.zip": (INSPECT, lambda: zipped(tiny_values(40)), "32 MB"),
    "values.zip": (INSPECT, lambda: zipped(tiny_values(15)), "500,000 keys and values"),
    "members.zip": (INSPECT, lambda: zipped(*[b""] * 1001), "1,000 files"),
    "deep.json": (BASELINE, lambda: b"[" * 100_000, "32 levels"),
    "values-symbol.json": (MODEL, lambda: tiny_values(8), "2,000,000 keys and values"),
    "deep-symbol.json": (MODEL, lambda: b"[" * 100_000, "32 levels"),
    "members.whl": (INSPECT, lambda: b"PK\x01\x02" * 50_001, "50,000 files"),
    "grows.log": (INSPECT, lambda: log([[]] * 100_000), "100 times its size"),
    "strays.gz": (PROFILE, lambda: trace(b"0,"), "100,000 names"),
    "unended.gz": (PROFILE, lambda: trace(UNENDED), "100,000 names"),
    "large.env": (WRITE_ENV, lambda: b"A=1\n" * 300_000, "1 MB"),
}


def refusal(command, path, capsys):
    arguments = [command[0], str(path), *command[1:]] if command is PROFILE else [*command, path]
    tracemalloc.start()
    try:
        status = cli.main(list(map(str, arguments)))
        assert tracemalloc.get_traced_memory()[1] < PYTHON_MB << 20
    finally:
        tracemalloc.stop()
    [line] = capsys.readouterr().err.splitlines()
    assert status == 2 and "; " in line
    return line


@pytest.mark.parametrize("name", CASES)
def test_past_a_limit_the_limit_is_named(name, tmp_path, capsys):
    command, content, limit = CASES[name]
    (tmp_path / name).write_bytes(content())
    assert limit in refusal(command, tmp_path / name, capsys)


@pytest.mark.parametrize(
    ("command", "name", "cause"),
    [
        (POLICY, "p.toml", "512 KB"),
        (BASELINE, "b.json", "32 MB"),
        (HOSTS, "hosts", "16 MB"),
        (INSPECT, "r.zip", "32 MB"),
        (INSPECT, "paste", "10 MB"),
        (INSPECT, "a.whl", "not a regular file"),
        (PROFILE, "dump", "10 MB"),
    ],
)
def test_an_endless_file_is_refused(command, name, cause, tmp_path, capsys):
    (tmp_path / name).symlink_to("/dev/zero")
    assert cause in refusal(command, tmp_path / name, capsys)


@pytest.mark.parametrize(
    ("name", "size", "limit"),
    [("job.log", (collected.LIMIT_MB << 20) + 1, "256 MB"), ("a.whl", 5 << 30, "4 GB")],
)
def test_a_huge_file_is_refused_unread(name, size, limit, tmp_path, capsys):
    (tmp_path / name).write_bytes(log({}))
    os.truncate(tmp_path / name, size)
    assert limit in refusal(INSPECT, tmp_path / name, capsys)


def test_a_named_pipe_is_read_if_something_writes_to_it_and_else_refused(tmp_path, capsys):
    os.mkfifo(pipe := tmp_path / "pipe")
    assert "nothing is piped" in refusal(POLICY, pipe, capsys)
    threading.Thread(target=pipe.write_text, args=['forbid = ["debug"]'], daemon=True).start()
    assert policy.resolve({}, pipe).forbid == ("debug",)
