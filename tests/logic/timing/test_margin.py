"""--margin and --budget, on scripted times."""

import itertools
import random
from collections import Counter
from types import SimpleNamespace

import pytest
from msgspec.structs import replace

from buildcheck.render import answer
from buildcheck.timing.bench import paired, statistics
from tests.logic.simulation import SimulatedLab, build, diagnose, finding, measure, slowdowns

MARGIN = 0.03


def first_status(truth, spread, looks, rng):
    """Looks after every pair, and stops at the first answer."""
    ratios = []
    for _ in range(looks):
        ratios.append(truth * rng.lognormvariate(0, spread))
        found = statistics.estimate(ratios, 1, None, MARGIN)
        if found.status != "inconclusive":
            break
    return found.status


def statuses(truth, spread, runs, looks=80):
    rng = random.Random(0)
    return Counter(first_status(truth, spread, looks, rng) for _ in range(runs))


def test_the_shares_of_endless_looks_stay_within_the_error_rate():
    looks = range(statistics.MIN_PAIRS, 100_000)
    assert 0.049 < sum(map(statistics._rate_at, looks)) <= statistics.FALSE_ALARM_RATE


@pytest.mark.parametrize("spread", [0.02, 0.2])
@pytest.mark.parametrize("truth", [1, 1 + statistics.SURE_PART * MARGIN])
def test_looking_after_every_pair_invents_no_gap(truth, spread):
    found = statuses(truth, spread, runs=200)
    assert found["slower"] + found["faster"] <= 200 * statistics.FALSE_ALARM_RATE


def test_a_gap_as_large_as_the_margin_is_seldom_called_on_a_par():
    assert statuses(1 + MARGIN, 0.03, runs=300)["on-par"] <= 300 * statistics.FALSE_ALARM_RATE


@pytest.mark.parametrize("spread", [0.01, 0.05])
def test_8_percent_is_found(spread):
    assert statuses(1.08, spread, runs=100)["slower"] >= 98


@pytest.mark.parametrize(("spread", "looks"), [(0.01, 10), (0.03, 80), (0.05, 300)])
def test_equal_work_settles_given_more_looks_for_more_noise(spread, looks):
    assert statuses(1, spread, runs=50, looks=looks)["on-par"] >= 45


def test_the_gap_that_could_be_hiding_is_seldom_understated_at_any_look():
    rng, understated = random.Random(0), 0
    for _ in range(200):
        ratios = [1.02 * rng.lognormvariate(0, 0.1) for _ in range(30)]
        looks = (statistics.estimate(ratios[:n], 1, None, 0.001) for n in range(3, 31))
        understated += any(look.hidden_gap and look.hidden_gap < 0.02 for look in looks)
    assert understated <= 200 * statistics.FALSE_ALARM_RATE


@pytest.mark.parametrize(("seconds", "bounded"), [(1, False), (30, True)])
def test_no_round_begins_after_the_deadline(monkeypatch, seconds, bounded):
    clock, levels = itertools.count(1), itertools.cycle([0.0008, 0.00125])
    monkeypatch.setattr(paired, "time", SimpleNamespace(monotonic=lambda: next(clock)))
    plan = paired.Plan({"only": "family"}, max_pairs=1000, margin=MARGIN, deadline=seconds)
    [result] = measure([lambda _: [next(levels)] * 10, lambda _: [0.001] * 10], plan).values()
    assert (result.status, len(result.target_samples.seconds)) == ("inconclusive", seconds)
    assert (result.hidden_gap is not None) == bounded


def slowed_by_a_variable(factor, margin=MARGIN, lab_type=SimulatedLab):
    sides = {"target": build(), "reference": build()}
    lab = lab_type(sides, lambda _, environ, kernel: factor if "SLOW" in environ else 1)
    lab.margin = margin
    return diagnose(lab, env={"SLOW": "1", "OTHER": "1"}, names=["mlp"])


def test_a_small_gap_is_reported_and_its_cause_proven_only_under_the_margin():
    assert slowed_by_a_variable(1.08, margin=0.15).verdict == "on-par"
    result = slowed_by_a_variable(1.08)
    assert (result.verdict, slowdowns(result)) == ("slower", [("env-slowdown", "proven")])
    assert finding(result, "env-slowdown").subjects == ("SLOW",)
    assert "--margin 0.03" in finding(result, "env-slowdown").experiment.command


@pytest.mark.parametrize("comparisons", [1, 2])
def test_a_spent_budget_ends_the_experiments_and_rules_nothing_out(comparisons):
    class Spending(SimulatedLab):
        done = 0

        def compare(self, *arguments, **plan):
            self.done += 1
            timed = super().compare(*arguments, **plan)
            if self.done >= comparisons:
                self.spend_budget()
            return timed

    result = slowed_by_a_variable(1.5, lab_type=Spending)
    assert (slowdowns(result), result.ruled_out) == ([("unexplained", "measured")], ())
    assert any("the budget was spent" in line for line in result.not_measured)


@pytest.mark.parametrize(
    ("gap", "said"),
    [(0.061, "a gap of up to 7% could"), (2.4, "up to 4x could"), (None, "a gap of any size")],
)
def test_the_answer_says_how_large_a_gap_could_be_hiding(gap, said):
    level = slowed_by_a_variable(1)
    level = replace(level, target=replace(level.target, official_wheel=None))
    assert "no difference of 3% or more" in answer.headline(level)
    assert "Unsettled" not in dict(answer.closing(level))
    left_open = (replace(level.kernels[0], status="inconclusive", hidden_gap=gap),)
    spent = replace(level, verdict="inconclusive", kernels=left_open, budget=60, budget_spent=True)
    line = dict(answer.closing(spent))["Unsettled"]
    assert said in line
    assert "the budget of 60 s is spent" in line
