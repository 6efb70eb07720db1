"""--max-slowdown on scripted and recorded times."""

import json
import random
from collections import Counter

import pytest
from msgspec.structs import replace

from buildcheck.gate import run
from buildcheck.gate.policy import Policy
from buildcheck.model import kernels
from buildcheck.model.facts import Failure
from buildcheck.render.documents import to_json
from buildcheck.targets.request import Request
from buildcheck.timing.bench import paired, statistics
from tests.logic.gating import gated, inspected, rule, seen
from tests.logic.simulation import measure
from tests.support import SAMPLES

NOISE = json.loads((SAMPLES / "noise.json").read_text())
DECIDING = kernels.deciding(NOISE)
HEALTHY = inspected(seen())
LIMIT = 1.25


def judged(timers, names=DECIDING, seed=0, facts=HEALTHY, named=False):
    families = {name: kernels.KERNELS[name].family for name in names}
    plan = paired.Plan(families, max_pairs=statistics.MAX_PAIRS_FOR_LIMIT, limit=LIMIT)
    results = tuple(measure(timers, plan, seed).values())
    chosen = tuple(names) if named else ()
    result = gated(replace(facts, kernels=results), max_slowdown=LIMIT, kernels=chosen)
    pairs = max(len(timed.target_samples.seconds) for timed in results)
    return rule(result, "max-slowdown"), pairs


def replayed(seed, factor):
    """Recorded noise, with one network made slower."""
    rng, drawn = random.Random(seed), []

    def target(kernel):
        drawn[:] = rng.sample(rng.choice(NOISE[kernel]), 2)
        return [time * 1e-6 * (factor if kernel == "resnet-inference" else 1) for time in drawn[0]]

    timers = [target, lambda kernel: [time * 1e-6 for time in drawn[1]]]
    return judged(timers, seed=seed)[0].status


def steady(**problems):
    def timer(kernel):
        found = problems.get(kernel.replace("-", "_"), 1)
        if isinstance(found, Exception):
            raise found
        return [found / 1000] * 10

    return timer


@pytest.mark.parametrize(("factor", "status"), [(1, "pass"), (1.1, "pass"), (1.6, "fail")])
def test_recorded_noise_never_hides_the_answer(factor, status):
    assert {replayed(seed, factor) for seed in range(60)} == {status}


def test_kernels_right_at_the_limit_fail_no_more_often_than_stated():
    rng, runs = random.Random(0), 40

    def timer(level):
        return lambda kernel: [level * rng.lognormvariate(0, 0.1) / 1000] * 10

    seen = Counter(judged([timer(LIMIT), timer(1)], seed=seed)[0].status for seed in range(runs))
    assert seen["fail"] <= statistics.FALSE_ALARM_RATE * runs
    assert seen["undecided"] >= 0.9 * runs


def test_a_ratio_just_over_the_limit_passes_no_more_often_than_stated():
    rng, runs = random.Random(0), 400

    def passes():
        ratios = [1.001 * LIMIT * rng.lognormvariate(0, 0.1) for _ in range(40)]
        looks = (statistics.standing(ratios[:pairs], LIMIT, 1, 40) for pairs in range(3, 41))
        return next((found for found in looks if found != "open"), None) == "below"

    assert sum(passes() for _ in range(runs)) <= statistics.FALSE_ALARM_RATE * runs


@pytest.mark.parametrize(("factor", "status"), [(1.18, "pass"), (3, "fail")])
def test_sampling_stops_as_soon_as_the_limit_is_settled(factor, status):
    found, pairs = judged([steady(mlp=factor), steady()])
    assert (found.status, pairs) == (status, statistics.MIN_PAIRS)
    assert "MLP" in found.summary


def test_every_named_kernel_counts_beside_a_network():
    found, _ = judged([steady(softmax=3), steady()], ["mlp", "softmax"], named=True)
    assert (found.status, "softmax" in found.summary) == ("fail", True)
    assert "buildcheck diagnose" in found.fix[0]


def test_a_kernel_that_was_not_timed_is_never_a_pass():
    crash, declined = paired.Failed(Failure("crash", "SIGSEGV")), paired.Skipped("MXNetError")
    assert judged([steady(mlp=crash), steady()])[0].status == "fail"
    assert judged([steady(), steady(mlp=crash)])[0].status == "undecided"
    assert judged([steady(mlp=declined), steady()])[0].status == "undecided"


@pytest.mark.parametrize(("named", "status"), [(False, "pass"), (True, "undecided")])
def test_a_build_without_opencv_needs_no_image_kernel_unless_it_is_named(named, status):
    timers = [steady(record_iter=paired.Skipped("built without OpenCV")), steady()]
    found, _ = judged(timers, facts=inspected(seen(features={"opencv": "off"})), named=named)
    assert (found.status, "OpenCV" in found.explained()) == (status, True)


def test_a_build_that_cannot_be_timed_is_undecided_and_the_rule_says_why(tmp_path):
    saved = tmp_path / "saved.json"
    saved.write_text(to_json(HEALTHY))
    result = run.check(Request(target=str(saved)), Policy(max_slowdown=LIMIT))
    found, why = rule(result, "max-slowdown"), "speed (only a live build can be timed)"
    assert (found.status, found.summary) == ("undecided", f"Not measured: {why}")
    assert result.not_measured == (why, "GPUs", "the network")
