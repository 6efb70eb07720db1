"""Grouping, effects, pace and the screen, on recorded nodes."""

import json
import random

import pytest

from buildcheck.fleet.run import FleetRequest, compare
from tests.logic.fleets import LOG, fleet_of, record, shown
from tests.support import SAMPLES, buildcheck, document, error_line

WHEEL, NATIVE = record("node1"), record("node3")
ABSENT = WHEEL | {
    "survey": {key: WHEEL["survey"][key] for key in ("host", "python", "nvml")}
    | {"run": {"bridged": False}}
}
FAILED = {"environ": {}, "error": "it has no Python at /opt/venv"}


def with_variables(**variables):
    return WHEEL | {"environ": WHEEL["environ"] | variables}


def on_host(**facts):
    return WHEEL | {"survey": WHEEL["survey"] | {"host": WHEEL["survey"]["host"] | facts}}


def timed(host, factor=1.0, conv=None, noise=lambda: 1.0, **more):
    seconds = {
        name: [each * noise() for _ in range(9)]
        for name, each in (("gemm-large", 0.01 * factor), ("conv-3x3", 0.001 * (conv or factor)))
    }
    timing = {"seconds": seconds, "started": 100, "ended": 110} | more
    return WHEEL | {"survey": WHEEL["survey"] | {"host_mark": host}, "timing": timing}


def numbered(*records):
    return {f"n{number}": its for number, its in enumerate(records)}


def outline(fleet):
    return [(*group.nodes, group.effect) for group in fleet.groups]


def paces(fleet):
    return [node.pace.status for node in fleet.nodes]


def test_the_odd_node_of_an_mpirun_log():
    done = buildcheck("fleet", LOG)
    assert done.returncode == 1
    assert "1 of 4 nodes differs" in done.stdout
    assert "node3: expected to be slower" in done.stdout
    done = buildcheck("fleet", "-", "--json", input=LOG.read_text())
    usual, odd = json.loads(done.stdout)["groups"]
    assert (done.returncode, sorted(usual["nodes"])) == (1, ["node1", "node2", "node4"])
    assert {f["code"]: f["kind"] for f in odd["findings"]} == {
        "mkldnn-missing": "slowdown",
        "kvstore-missing": "note",
    }
    assert {"fact": "MKLDNN", "value": "off", "usual": "on"} in odd["differences"]


def test_what_differs_between_equal_nodes_is_no_difference(tmp_path):
    role = with_variables(DMLC_ROLE="worker", CUDA_VISIBLE_DEVICES="3", PYTHONPATH="/elsewhere")
    busy = on_host(name="other", load_average=9.0, memory_bytes=2**33)
    fleet = fleet_of(tmp_path, numbered(WHEEL, role, busy))
    assert (fleet.verdict, outline(fleet)) == ("alike", [("n0", "n1", "n2", None)])
    assert buildcheck("fleet", tmp_path / "job.log").returncode == 0


def test_the_majority_may_be_the_slow_one(tmp_path):
    fleet = fleet_of(tmp_path, numbered(NATIVE, WHEEL, NATIVE))
    assert outline(fleet) == [("n0", "n2", None), ("n1", "faster")]
    assert [finding.code for finding in fleet.groups[1].advantages] == ["mkldnn-missing"]


@pytest.mark.parametrize(
    ("odd", "effect", "fact"),
    [
        (with_variables(JSIMD_FORCENONE="1"), "slower", "JSIMD_FORCENONE"),
        (with_variables(KMP_BLOCKTIME="0"), "unknown", "KMP_BLOCKTIME"),
        (on_host(cpu_model="Other"), "unknown", "CPU"),
        (ABSENT, "broken", "blocker"),
    ],
)
def test_a_cost_is_claimed_only_where_a_cause_knows_one(odd, effect, fact, tmp_path):
    fleet = fleet_of(tmp_path, numbered(odd, WHEEL, WHEEL))
    assert (fleet.verdict, outline(fleet)) == ("differ", [("n1", "n2", None), ("n0", effect)])
    assert [difference.fact for difference in fleet.groups[1].differences] == [fact]


@pytest.mark.parametrize("order", [1, -1])
def test_a_tie_is_called_one_in_either_order(order, tmp_path):
    fleet = fleet_of(tmp_path, dict([("slow", NATIVE), ("fast", WHEEL)][::order]))
    assert (fleet.majority, outline(fleet)) == (False, [("fast", None), ("slow", "slower")])
    assert "No majority" in shown(fleet)


def test_broken_nodes_are_no_yardstick(tmp_path):
    fleet = fleet_of(tmp_path, numbered(ABSENT, ABSENT, WHEEL))
    assert (fleet.majority, outline(fleet)) == (False, [("n2", None), ("n0", "n1", "broken")])


@pytest.mark.parametrize(
    ("records", "options", "why"),
    [
        ([WHEEL], {}, "no other"),
        ([WHEEL, WHEEL, FAILED], {}, "1 node could not be examined"),
        ([FAILED, FAILED], {}, "2 nodes could not be examined"),
        ([WHEEL, WHEEL], {"expect": 4}, "2 nodes could not be examined"),
        ([ABSENT, ABSENT], {}, "runs on no node"),
        ([WHEEL | {"timing": None}] * 2, {"measure": True}, "speed of 2 nodes is not known"),
    ],
)
def test_what_cannot_be_decided(records, options, why, tmp_path):
    fleet = fleet_of(tmp_path, numbered(*records), **options)
    assert fleet.verdict == "undecided"
    assert why in shown(fleet)


def test_a_difference_outweighs_a_lost_node(tmp_path):
    (tmp_path / "empty.log").touch()
    fleet = fleet_of(tmp_path, numbered(WHEEL, NATIVE), tmp_path / "empty.log")
    assert fleet.verdict == "differ"
    assert "is empty; see whether the collector ran" in fleet.nodes[-1].problem


def test_an_unknown_fact_is_neither_alike_nor_different(tmp_path):
    (tmp_path / "paste").write_text("MXNet 1.8.0\n[\u2714 MKLDNN, \u2716 CUDA, \u2714 OPENMP]\n")
    fleet = fleet_of(tmp_path, numbered(WHEEL), tmp_path / "paste")
    assert (fleet.verdict, fleet.groups[1].differences) == ("undecided", ())
    assert "CPU" in fleet.groups[1].unknown
    assert buildcheck("fleet", tmp_path / "job.log", tmp_path / "paste").returncode == 3


def test_saved_results_and_collectors_mix(tmp_path):
    fleet_of(tmp_path, numbered(WHEEL))
    (tmp_path / "saved.json").write_text(json.dumps(document("inspect", tmp_path / "job.log")))
    assert fleet_of(tmp_path, numbered(WHEEL), tmp_path / "saved.json").verdict == "alike"
    released = [str(path) for path in SAMPLES.glob("format-1/*.json")]
    assert len(compare(FleetRequest(released)).nodes) == 2


def test_a_node_that_is_given_twice_counts_once(tmp_path):
    (tmp_path / "copy").write_bytes(LOG.read_bytes())
    assert len(compare(FleetRequest([str(LOG), str(LOG), str(tmp_path / "copy")])).nodes) == 4


@pytest.mark.parametrize(
    ("odd", "status"),
    [
        (timed("c", 1.1), "on-par"),
        (timed("c", 1.6), "slower"),
        (timed("c", 1.6, stolen_cores=0.4), "slower"),
        (timed("c", 1.6, conv=1.0), "inconclusive"),
        (timed("c", 1.6, other_cores=2.0), "inconclusive"),
        (timed("a", 1.6), "inconclusive"),
        (timed("a", 1.6, started=111, ended=120), "slower"),
        (WHEEL | {"timing": {"stopped": {"timeout": 5}}}, "inconclusive"),
    ],
    ids=["close", "slow", "stolen", "one kernel", "busy", "at once", "in turn", "hung"],
)
def test_a_slow_node_is_flagged_unless_something_else_explains_it(odd, status, tmp_path):
    fleet = fleet_of(tmp_path, numbered(timed("a"), timed("b"), odd), measure=True)
    assert paces(fleet) == ["on-par", "on-par", status]
    assert fleet.verdict == {"on-par": "alike", "slower": "differ"}.get(status, "undecided")


def test_nodes_timed_all_at_once_are_not_called_equal(tmp_path):
    fleet = fleet_of(tmp_path, numbered(timed("a", 2), timed("a", 2)), measure=True)
    assert paces(fleet) == ["inconclusive"] * 2


def test_most_nodes_may_be_the_throttled_ones(tmp_path):
    nodes = numbered(timed("a"), timed("b", 2), timed("c", 2), timed("d", 2))
    assert paces(fleet_of(tmp_path, nodes, measure=True)) == ["on-par", *["slower"] * 3]


def test_noise_raises_no_alarm_among_many(tmp_path):
    draw = random.Random(1)
    noisy = [timed(str(host), noise=lambda: 1 + draw.expovariate(4)) for host in range(200)]
    fleet = fleet_of(tmp_path, numbered(*noisy, timed("x", 1.7)), measure=True)
    assert [node.name for node in fleet.nodes if node.pace.status == "slower"] == ["n200"]


def test_a_thousand_nodes_fit_a_screen(tmp_path):
    kinds = [NATIVE, ABSENT, FAILED, *(on_host(cpu_model=f"CPU {n}") for n in range(97))]
    fleet = fleet_of(tmp_path, numbered(*[WHEEL] * 900, *kinds))
    lines = shown(fleet).splitlines()
    assert len(lines) <= 24
    assert max(map(len, lines)) <= 80
    assert "n900: expected slower (mkldnn-missing)" in lines
    assert all(f"n{number}" in shown(fleet, verbose=True) for number in (0, 899, 999))


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ([], "no node is named"),
        ([LOG, "absent.log"], "does not exist"),
        (["--hostfile", "absent"], "cannot read"),
        ([LOG, "--python", "python3"], "--python"),
        ([LOG, "--cpus", "2"], "--cpus"),
        ([LOG, "--jobs", "0"], "--jobs"),
    ],
)
def test_bad_usage(arguments, said):
    assert said in error_line(buildcheck("fleet", *arguments))
