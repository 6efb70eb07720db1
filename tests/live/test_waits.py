"""A pause stops only the CPU, so no wait may be lost to it."""

import pytest

from benchmarks import waits
from tests.support import NO_THREAD_SWEEP, document, runs_x86_wheels


@runs_x86_wheels
@pytest.mark.parametrize("way", ["child", "read", "peer"])
def test_a_step_that_waits_is_never_timed_as_shorter_than_its_wait(way, tmp_path, monkeypatch):
    """A busy machine can only lengthen it. `benchmarks/waits.py` holds it to a stopwatch."""
    monkeypatch.setenv("STEPS", "1000")  # more than a slow start-up lets queue up
    with waits.waiting(way, tmp_path) as (options, arguments):
        words = [*options, *NO_THREAD_SWEEP, "--no-experiments", "--workload", waits.SCRIPT]
        result = document("diagnose", "pip:mxnet==1.9.1", "--budget=1", *words, "--", *arguments)
    [timed] = result["kernels"]
    runs = timed["target_samples"]["seconds"] + timed["reference_samples"]["seconds"]
    assert min(min(blocks) for blocks in runs) > 0.9 * waits.PERIOD
