"""--model and --workers: the options, the outputs' comparison, and the thread advice."""

import random
from dataclasses import replace
from types import SimpleNamespace

import msgspec
import pytest
from buildcheck.probes.mx import exported

import buildcheck
from buildcheck.causes.base import Case, Change, Suspect
from buildcheck.diagnosis import findings, model_checks, outputs, serving
from buildcheck.targets import shell, values
from buildcheck.targets.observe import Side
from buildcheck.targets.replies import ModelOutputs
from buildcheck.targets.request import Request
from buildcheck.targets.workloads.model import Model
from buildcheck.timing.workloads.pool import Run
from tests.logic.simulation import HOST, build

GRAPH = '{"nodes": [{"op": "null", "name": "x"}, {"op": "null", "name": "w_weight"}], "heads": [1]}'


@pytest.mark.parametrize("text", ["data=1,3,8", "1,3,8", "data=(1, 3, 8)", "data=1x3x8", "[1,3,8]"])
def test_a_shape_may_be_written_as_people_do(text):
    assert values.shape(text) == ("data", (1, 3, 8))


def test_the_batch_replaces_the_first_length():
    assert Model(name="InceptionV3", batch=8).input_shapes == {"data": (8, 3, 299, 299)}


@pytest.mark.parametrize(
    ("keywords", "cause"),
    [
        ({"model": "resnet50v1"}, "did you mean resnet50_v1"),
        ({"model": "net-0000.params"}, "name the -symbol.json"),
        ({"model": "alexnet", "shape": {"x": (1, 2)}}, "has one input"),
        ({"model": "alexnet", "workload": "train.py"}, "give only one"),
        ({"workers": 2}, "--workers is for a model"),
        ({"workload_args": ["--epochs", 1]}, "workload="),
    ],
)
def test_bad_options_are_refused_before_anything_starts(keywords, cause):
    with pytest.raises(buildcheck.BuildcheckError, match=cause):
        buildcheck.diagnose("pip:mxnet==0.0.0", **keywords)


def test_the_gate_needs_a_limit_for_a_model():
    with pytest.raises(buildcheck.BuildcheckError, match="add --max-slowdown"):
        buildcheck.check(model="alexnet")


def test_the_latest_parameters_go_with_a_graph_to_another_machine(tmp_path):
    for name in ("n-0002.params", "n-0010.params", "n-big-0020.params"):
        (tmp_path / name).touch()
    (path := tmp_path / "n-symbol.json").write_text(GRAPH, "utf-8-sig")
    machine = SimpleNamespace(place="ssh", call=lambda *_, **__: None, stage=lambda p: p.name)
    sent = Model(name=str(path), shapes=(("x", (1, 2)),)).arguments(machine)
    assert (sent["path"], sent["params"]) == ("n-symbol.json", "n-0010.params")
    with pytest.raises(buildcheck.BuildcheckError, match="give one for x, as in --shape x="):
        Model(name=str(path)).arguments(machine)
    assert exported.parameters_of(str(tmp_path / "other-symbol.json")) is None


@pytest.mark.parametrize("text", ["", "[]", GRAPH[:-9], GRAPH.replace('"x"', "null")])
def test_what_is_no_graph_is_refused(text, tmp_path):
    (path := tmp_path / "n-symbol.json").write_text(text)
    with pytest.raises(buildcheck.BuildcheckError, match="is no MXNet graph"):
        Model(name=str(path)).check_here()


def answer(values, **changes):
    plain = {"digest": "a", "shapes": [[2]], "half": False, "chooses": False}
    return ModelOutputs(**plain | {"values": [values], "again": [values]} | changes)


@pytest.mark.parametrize(
    ("ours", "theirs", "status"),
    [
        (answer([1, 100]), answer([1.01, 100]), "same"),
        (answer([1, 100]), answer([3, 100]), "differ"),
        (answer([1, 100], half=True), answer([3, 100]), "same"),
        (answer([None, 100]), answer([1, 100]), "differ"),
        (answer([0, 0]), answer([1, 100]), "differ"),
        (answer([1], shapes=[[1]]), answer([1, 100]), "differ"),
        (answer([1, 100], again=[[9, 9]]), answer([3, 100]), "differ"),
        (answer([1, 100], again=[[9, 9]]), answer([3, 100], again=[[7, 7]]), "not-compared"),
        (answer([1, 100], chooses=True), answer([3, 100]), "not-compared"),
        (answer([1, 100], digest="b"), answer([3, 100]), "not-compared"),
        (answer([None, 0]), answer([None, 0]), "not-compared"),
    ],
)
def test_outputs_differ_only_where_nothing_else_explains_it(ours, theirs, status):
    assert outputs.judge(ours, theirs).status == status


def served(threads, seconds, workers=4, kept=(), margin=0.15, noise=0.01):
    """On 8 CPUs. `seconds` is a batch's time at each thread count."""
    sizes = dict.fromkeys(("logical_cpus", "physical_cores", "allowed_cpus", "allowed_cores"), 8)
    launch = SimpleNamespace(
        other=None, machine=SimpleNamespace(host=msgspec.structs.replace(HOST, **sizes))
    )
    snapshot = build(blas={"threads": threads})
    openmp = msgspec.structs.replace(snapshot.openmp, threads=threads)
    side = Side(launch, msgspec.structs.replace(snapshot, openmp=openmp))
    chance = random.Random(0)

    def serve(setting):
        each = seconds[setting.threads] * chance.lognormvariate(0, noise)
        return Run([[each] * 49 + [3 * each]] * workers, 2**30)

    sweep = serving.Sweep(side, None, workers, 2, frozenset(kept), "again", serve, margin)
    table, best = serving.measure(sweep)
    return table, best and findings.finding(best, Case(snapshot, None))


def test_a_narrow_margin_finds_a_small_gain_in_serving():
    seconds = {1: 0.02, 2: 0.0093, 4: 0.01, 8: 0.2}
    assert served(4, seconds, workers=2)[1] is None
    assert served(4, seconds, workers=2, margin=0.03)[1].gain == pytest.approx(1.075, abs=0.02)


def test_workers_that_compete_are_given_their_share_of_the_cores():
    table, finding = served(4, {1: 0.02, 2: 0.011, 4: 0.05, 8: 0.2})
    assert (finding.code, finding.kind, finding.grade) == (
        "threads-oversubscribed",
        "slowdown",
        "proven",
    )
    assert finding.settings == {"OMP_NUM_THREADS": "2"}
    assert [(row.threads, row.as_set) for row in table.rows] == [
        (1, False),
        (2, False),
        (4, True),
        (8, False),
    ]
    best = table.rows[1]
    assert best.samples_per_second == pytest.approx(4 * 2 / (0.011 * 52 / 50), rel=0.03)
    assert (best.p50_seconds, best.p99_seconds) == pytest.approx((0.011, 0.033), rel=0.03)


def test_the_best_count_is_proven_on_new_runs_of_one_block_each():
    table, finding = served(4, {1: 0.02, 2: 0.011, 4: 0.05, 8: 0.2})
    [result] = finding.experiment.kernels
    assert [len(blocks) for blocks in result.target_samples.seconds] == [1, 1, 1]
    assert result.target_samples.busy_cores is None
    assert [row.batches // 200 for row in table.rows] == [2, 5, 5, 2]


def test_no_count_is_advised_that_oversubscribes_however_fast_it_ran():
    table, finding = served(1, {1: 0.02, 2: 0.011, 8: 0.005})
    assert (table.threads, finding.code, finding.kind) == (2, "threads-underused", "tuning")


def test_a_setting_that_is_as_good_as_any_or_is_kept_gets_no_advice():
    assert served(2, {1: 0.0101, 2: 0.0102, 8: 0.2})[1] is None
    table, finding = served(4, {4: 0.05}, kept=["OMP_NUM_THREADS"])
    assert (len(table.rows), finding) == (1, None)


def test_crowding_that_noise_hides_is_a_note_and_no_proven_setting():
    _, finding = served(4, {1: 0.05, 2: 0.05, 4: 0.05, 8: 0.05}, noise=0.5)
    assert (finding.kind, finding.grade, finding.settings) == ("note", "observed", {})


def test_advice_for_one_process_gives_way():
    change = Change("target", "", {"OMP_NUM_THREADS": "8"}, str)
    suspect = Suspect(code="threads-underused", summary="", change=change, alone="tuning")
    experiment = served(4, {1: 0.02, 2: 0.011, 4: 0.05, 8: 0.2})[1].experiment
    alone = findings.Proven(experiment=experiment)
    gap = findings.Proven(experiment=experiment, explains="gap", share=0.9)
    case, found = Case(build(), None), [findings.Conclusion(suspect, each) for each in (alone, gap)]
    assert all(finding.settings for finding in findings.ranked(found, case))
    [left] = findings.ranked(model_checks.for_workers(found, case, 2), case)
    assert (left.share, left.settings) == (0.9, {})
    assert left.fix[0].endswith("OMP_NUM_THREADS=2")


def test_a_model_is_asked_for_again_by_its_words():
    model = Model(name="my net-symbol.json", shapes=(("x", (1, 2)),), train=True, workers=2)
    assert shell.repeating("diagnose", Request(workload=replace(model, batch=4))) == (
        "buildcheck diagnose "
        "--model 'my net-symbol.json' --shape x=1,2 --train --batch 4 --workers 2"
    )
