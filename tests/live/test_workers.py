"""What a timing worker saves must not weaken its checks."""

import struct

from buildcheck.targets.launch import Worker
from buildcheck.targets.replies import Prepared
from buildcheck.targets.resolve import Resolver
from buildcheck.targets.spec import PipWheel
from buildcheck.targets.wheels.cache import Cache, default_root
from buildcheck.targets.wheels.store import Store
from tests.support import need_python, runs_x86_wheels


@runs_x86_wheels
def test_a_later_worker_is_checked_against_the_results_that_were_kept(machine, tmp_path):
    resolver = Resolver(machine, Store(Cache(default_root())))
    launch = resolver.launch(PipWheel("mxnet", "1.9.1"), need_python("3.11"), {})

    def agrees(recall):
        request = {"name": "resnet-inference", "scratch": str(tmp_path), "verify": True}
        with Worker(launch) as worker:
            worker.load(for_kernels=True)
            checked = worker.call("prepare", Prepared, recall=recall, **request)
        return checked.error <= checked.tolerance

    assert agrees(recall=False)
    assert agrees(recall=True)
    kept = tmp_path / "resnet-inference.expected"
    kept.write_bytes(kept.read_bytes()[:-4] + struct.pack("f", 1000))
    assert not agrees(recall=True)
    assert agrees(recall=False)
