"""What comes first, what is folded, and where hot spots stand."""

import html
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from buildcheck.facts import saved
from buildcheck.model.results import Finding
from buildcheck.render import answer, formats, hotspots, ratios
from tests.logic.gating import gated, inspected, seen
from tests.logic.reporting import HOSTILE, fixing, measured, on_screen, sampled, spot
from tests.logic.simulation import SimulatedLab, build, diagnose, finding
from tests.support import SAMPLES

SERVED = saved.load(SAMPLES / "workload/served-model.json")
TIMED = [measured(), sampled(), SERVED, *map(saved.load, sorted(SAMPLES.glob("format-1/*.json")))]


def made_up(code, kind="slowdown", grade="proven", **more):
    return Finding(code=code, kind=kind, grade=grade, summary=f"About {code}", **more)


def every_format(result):
    pages = (formats.exported(result, suffix).decode() for suffix in (".md", ".html"))
    plain = (html.unescape(re.sub(r"<[^>]+>|`", "", page)) for page in pages)
    return [" ".join(text.split()) for text in (on_screen(result), on_screen(result, True), *plain)]


@pytest.mark.parametrize("result", TIMED)
def test_the_verdict_and_every_thing_to_do_are_on_the_first_screen(result):
    lines = on_screen(result, width=80).splitlines()
    numbered = [index for index, line in enumerate(lines) if re.match(r"\d\. ", line)]
    assert len(numbered) <= 3 and max(map(len, lines)) <= 80
    assert not numbered or lines.index("", numbered[-1]) <= 24


def test_the_rest_is_one_line_and_verbose_has_it():
    findings = (
        made_up("large", share=0.9),
        made_up("slight", share=0.02),
        made_up("fact", grade="observed"),
        made_up("gain", "tuning", gain=1.6),
        made_up("other-gain", "tuning", gain=1.3),
        made_up("remark", "note"),
    )
    result = replace(measured(), findings=findings, ruled_out=())
    brief = on_screen(result)
    assert re.findall(r"About (\S+)", brief) == ["large", "gain", "other-gain"]
    assert "Also:         2 more findings (slight and fact) and 1 note\n" in brief
    assert re.findall(r"About (\S+)", on_screen(result, True)) == [f.code for f in findings]


def test_no_blocker_is_folded_or_shortened():
    blockers = tuple(made_up(f"b{n}", "blocker", details=(f"why {n}",) * 5) for n in range(5))
    text = on_screen(replace(measured(), findings=blockers, verdict="broken"))
    assert all(f"About b{n}" in text and text.count(f"why {n}") == 5 for n in range(5))


def test_a_fix_is_printed_once_in_every_format():
    fix = "export OMP_NUM_THREADS=77"
    findings = (
        made_up("blas-threads", share=0.8, **fixing(fix)),
        made_up("other", share=0.2, **fixing("rebuild", f"or {fix}")),
        made_up("threads-underused", "tuning", gain=1.3, **fixing(fix)),
        made_up("env-needed", "note", **fixing(f"only if so: {fix}")),
    )
    for text in every_format(replace(measured(), findings=findings)):
        assert (text.count(fix), "or as for 1" in text) == (1, True)


def test_a_short_screen_keeps_the_fix_that_another_finding_points_to():
    findings = (
        made_up("long", share=0.8, details=("words",) * 12, **fixing("a", "or spare", "or shared")),
        made_up("other", share=0.2, details=("words",) * 3, **fixing("shared")),
    )
    text = on_screen(replace(measured(), findings=findings))
    assert ("or shared" in text, "as for 1" in text, "or spare" in text) == (True, True, False)


def test_an_inconclusive_test_is_not_called_faster():
    test = replace(measured().findings[0].experiment, outcome="inconclusive")
    unsure = made_up("blas-wrong-kernel", "tuning", "observed", experiment=test)
    brief, *whole = every_format(replace(measured(), findings=(unsure,)))
    assert not any("Faster without" in text for text in (brief, *whole))
    assert all("Not shown to help" in text for text in whole)


@given(st.lists(st.floats(0.001, 1), max_size=8))
def test_printed_shares_never_pass_the_whole(shares):
    percents = ratios.percents([made_up("a", share=share) for share in shares])
    assert sum(percents) <= 100
    scale = 100 / max(1, sum(shares))
    assert all(abs(p - scale * share) <= 1 for p, share in zip(percents, shares, strict=True))


def test_shares_that_each_round_up_are_printed_as_100():
    findings = tuple(made_up(f"c{n}", share=s) for n, s in enumerate((0.336, 0.337, 0.327)))
    for text in every_format(replace(measured(), findings=findings)):
        assert re.findall(r"explains (\d+)%", text) == ["33", "34", "33"]


def against_itself(cost, **options):
    wheel = build(blas={"kernel": "Barcelona"})
    return diagnose(SimulatedLab({"target": wheel, "reference": wheel}, cost), **options)


def test_the_official_wheel_is_told_what_would_make_it_faster():
    result = against_itself(lambda facts, *_: 20 if facts.blas.kernel == "Barcelona" else 10)
    assert result.verdict == "on-par"
    assert re.fullmatch(
        r"Can be faster: ResNet inference takes [\d.]+ ms and .* One change gains 2.0x.",
        answer.headline(result),
    )
    assert not any("On a par: no difference" in text for text in every_format(result))
    assert "On a par" in answer.headline(gated(result))


def test_noise_between_a_wheel_and_itself_is_not_the_headline():
    result = replace(against_itself(lambda *_: 1), verdict="inconclusive")
    assert answer.headline(result).startswith("Your time: ResNet inference takes")


def test_the_same_wheel_under_other_settings_is_still_compared():
    result = against_itself(lambda *_: 1, env={"OMP_PLACES": "cores"})
    assert answer.headline(result).startswith("On a par")


def test_a_script_on_the_official_wheel_is_told_where_its_time_goes():
    result = replace(SERVED, reference=SERVED.target, verdict="on-par", findings=())
    assert re.match(r"Your time: .* per batch: \d+% in Convolution", answer.headline(result))
    assert "of time" in on_screen(result) and "ref ms" not in on_screen(result)


def test_hot_spots_stand_under_their_finding():
    brief, *whole = every_format(sampled())
    under = brief[brief.index("1. Built without") : brief.index("Fix:")]
    assert "BatchNormForward libmxnet.so 41.0 ms 12.0 ms scalar here, 128-bit in the wheel" in under
    assert "Pooling in libmxnet.so, under this operator 30.0 ms 8.00 ms" in under
    assert "has the shape of unoptimised code" in under
    for words in ("waiting,", "[system]", "[generated]", "[python]", "train.py:12", "in softmax"):
        assert all(words in text for text in whole), words


def test_a_hot_spot_goes_to_the_finding_that_names_it_and_is_not_guessed():
    kernel = {"kernels": ("resnet-inference",)}
    findings = (
        made_up("openmp-missing", **kernel),
        made_up("mkldnn-missing", **kernel),
        made_up("compile-flags", **kernel),
        made_up("library-slower", subjects=("libm.so.6", "expf"), **kernel),
    )
    spots = [spot(*place, 2, 1) for place in (("libm.so.6", "expf"), ("libmxnet.so", "f"))]
    result = replace(measured(), findings=findings, hotspots=(*spots, spot("libz.so", "g", 2, 1)))
    owned = [[s for g in hotspots.groups(result, f) for s in g.spots] for f in findings]
    assert owned == [[], [], [spots[1]], [spots[0]]]
    assert "libz.so" in on_screen(result, True)


def test_the_targets_function_is_named_where_only_the_reference_is_stripped():
    one_sided = spot("libmxnet.so", None, 2, 1, functions=("im2col_cpu",))
    text = on_screen(replace(measured(), hotspots=(one_sided,)))
    assert "your hottest named function is im2col_cpu" in text


def test_a_faster_build_with_slow_kernels_shows_the_slowest_first():
    result = saved.load(SAMPLES / "source-builds/minsize.json")
    assert "as fast (1.39-1.8), but transpose takes 3.3x as long" in answer.headline(result)
    assert re.findall(r"Extra time in (\w+)", on_screen(result))[0] == "transpose"


def test_a_findings_number_stands_apart_from_its_summary():
    findings = tuple(made_up(f"c{n}") for n in range(1, 11))
    assert "\n10. About c10" in on_screen(replace(measured(), findings=findings), True)


def test_a_functions_name_stays_text_and_within_the_line():
    result = replace(measured(), hotspots=(spot(HOSTILE, HOSTILE * 3, 2, 1),))
    text = on_screen(result, width=80)
    assert "\x1b" not in text and max(map(len, text.splitlines())) <= 80


def third_party(distribution, **facts):
    wheel = {"official_wheel": None, "origin": "wheel", "architecture": "x86_64"}
    return inspected(seen("mxnet==1.4.0.post0", distribution=distribution, **wheel | facts))


@pytest.mark.parametrize("distribution", ["mxnet-gcc5==1.4.0", "mxnet==1.4.0.post0"])
def test_a_wheel_that_is_not_official_is_called_so_and_gets_one_to_switch_to(distribution):
    result = third_party(distribution)
    assert on_screen(result).startswith("The unofficial wheel mxnet")
    assert finding(result, "wheel-unofficial").fix[0].endswith("install mxnet-mkl==1.4.0.post0")
    assert all(text.count("install mxnet-mkl==1.4.0.post0") == 1 for text in every_format(result))


@pytest.mark.parametrize(
    ("distribution", "facts", "codes"),
    [
        ("mxnet-cu92mkl==1.4.0", {}, ["wheel-unverified"]),
        ("mxnet==1.4.0", {}, ["wheel-unverified"]),
        ("mxnet==1.4.0.post0", {"architecture": "aarch64"}, ["wheel-unverified"]),
        ("mxnet==1.4.0.post0", {"official_wheel": "mxnet==1.4.0.post0"}, []),
        (None, {"origin": "source"}, []),
    ],
)
def test_no_wheel_is_called_unofficial_without_evidence(distribution, facts, codes):
    found = third_party(distribution, **facts).findings
    assert [f.code for f in found if f.code.startswith("wheel-")] == codes
