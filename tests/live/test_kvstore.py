"""The parameter server's kernel."""

import psutil
import pytest

from buildcheck.targets.launch import Worker
from buildcheck.targets.replies import Block, Prepared
from buildcheck.targets.resolve import Resolver
from buildcheck.targets.spec import parse_requirement
from buildcheck.targets.wheels.cache import Cache, default_root
from buildcheck.targets.wheels.store import Store
from tests.support import (
    SAMPLES,
    buildcheck,
    document,
    finding,
    need_python,
    runs_x86_wheels,
    statuses,
)

pytestmark = runs_x86_wheels
# As on a node of the user's cluster. Each would open a role to the network, were it obeyed.
CLUSTER = {"DMLC_USE_KUBERNETES": "1", "DMLC_NODE_HOST": "", "DMLC_ROLE": "server", "PORT": "1"}
# Takes any port that was looked up, if it is free again when a role starts.
RIVAL = """
import contextlib, os, socket
rival, address_of = socket.socket(), socket.socket.getsockname

def take(address):
    with contextlib.suppress(OSError):
        rival.bind(address)

def getsockname(own):
    address = address_of(own)
    os.register_at_fork(before=lambda: take(address))
    return address

socket.socket.getsockname = getsockname
"""


@pytest.mark.parametrize(
    ("wheel", "python"),
    [("mxnet==1.1.0.post0", "2.7"), ("mxnet==1.9.1", "3.11"), ("mxnet==2.0.0b1", "3.11")],
)
def test_five_roles_sum_correctly_on_loopback_alone_and_end(machine, wheel, python):
    resolver = Resolver(machine, Store(Cache(default_root())))
    launch = resolver.launch(parse_requirement(wheel), need_python(python), CLUSTER)
    with Worker(launch) as worker:
        worker.load()
        checked = worker.call(
            "prepare", Prepared, name="kvstore", scratch=machine.scratch, verify=True
        )
        assert checked.error < checked.tolerance
        assert worker.call("block", Block, seconds=0.01).seconds > 0
        roles = psutil.Process(worker._pid).children()
        addresses = [[c.laddr.ip for c in role.net_connections("inet")] for role in roles]
    assert [set(its) for its in addresses] == [{"127.0.0.1"}] * 5
    assert not any(role.is_running() for role in roles)


def test_nothing_else_can_take_the_schedulers_port(machine, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(RIVAL)
    resolver = Resolver(machine, Store(Cache(default_root())))
    wheel, changes = parse_requirement("mxnet==1.9.1"), {"PYTHONPATH": str(tmp_path)}
    with Worker(resolver.launch(wheel, need_python("3.11"), changes)) as worker:
        worker.load()
        checked = worker.call(
            "prepare", Prepared, name="kvstore", scratch=machine.scratch, verify=True
        )
    assert checked.unsupported is None and checked.error < checked.tolerance


def test_a_build_without_it_is_told_so_whatever_the_reference_has():
    native = "pip:mxnet-native==1.8.0.post0"
    result = document("diagnose", native, "--against", native, "--kernels", "kvstore")
    assert statuses(result) == {"kvstore": "skipped"}
    assert "could not be timed" in finding(result, "kvstore-missing")["summary"]
    assert "the network" in result["not_measured"]


def test_it_is_timed_with_no_reference_too():
    alone = ("--against", SAMPLES / "pasted/features-one-line.txt", "--no-experiments")
    done = buildcheck("diagnose", "pip:mxnet==1.9.1", *alone, "--kernels", "kvstore")
    said = " ".join(done.stdout.split())
    assert "a push and pull takes" in said and "all ran on one machine" in said
