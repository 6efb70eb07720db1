"""What the agent says when it cannot do as asked."""

import pytest

from buildcheck.targets.machines.machine import Machine, RemoteError


def test_an_error_is_not_taken_for_lack_of_memory_by_its_text(tmp_path):
    absent = str(tmp_path / "OutOfMemory: python")
    with Machine.local(60) as machine, pytest.raises(RemoteError) as raised:
        machine.call("spawn", argv=[absent], env={})
    assert raised.value.reason == f"[Errno 2] No such file or directory: {absent!r}"
    assert str(raised.value) == f"FileNotFoundError: {raised.value.reason}"
