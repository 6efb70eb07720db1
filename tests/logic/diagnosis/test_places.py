"""Hot spots and their findings, from scripted times and scripted samples."""

import random
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from buildcheck.facts import machine_code
from buildcheck.model.hotspots import GENERATED, SYSTEM
from buildcheck.profiles import native, places
from buildcheck.profiles.native import BLAS, JPEG, OPENMP, OWN, NativeProfile, Recording, Site, Spot
from buildcheck.timing.sampling import CannotSample
from tests.logic.simulation import SimulatedLab, build, diagnose, finding, slowdowns

SAMPLES = 400


def own(symbol=None):
    return Spot(OWN, "libmxnet.so", "/lib/libmxnet.so", symbol)


def in_file(name, symbol=None, part=None):
    return Spot(part or name.partition(".")[0], name, f"/lib/{name}", symbol)


def profile_of(times, size=1, rng=None):
    counts = Counter(times)
    if rng:
        counts = Counter(rng.choices(list(times), list(times.values()), k=SAMPLES))
    shares = {spot: count / counts.total() for spot, count in counts.items()}
    return NativeProfile(shares, SAMPLES, {spot.path: size for spot in times if spot.path})


def hotspots(ours, theirs):
    sides = (
        places.Timed(build(), profile_of(times, size), sum(times.values()))
        for size, times in enumerate((ours, theirs))
    )
    return [
        (s.library, s.function, round(s.target_seconds, 3), round(s.reference_seconds, 3))
        for s in (place.hotspot for place in places.compare("softmax", *sides))
    ]


class SampledLab(SimulatedLab):
    """`times(side, kernel)` gives the milliseconds in each spot."""

    def __init__(self, times, target=None, reference=None):
        builds = {"target": target or build(), "reference": reference or build()}
        super().__init__(builds, lambda facts, _, kernel: sum(times(facts.spec, kernel).values()))
        self.times, self.sampled = times, []

    def sample(self, sides, seconds, closely):
        self.sampled += seconds
        return {
            name: [
                profile_of(self.times(side.launch.spec, name), size, self.rng)
                for size, side in enumerate(sides)
            ]
            for name in seconds
        }


def with_extra(extra, usual=None):
    def times(side, kernel):
        return Counter(usual or {own(): 1}) + Counter(extra if side == "target" else {})

    return times


def test_functions_are_matched_where_both_sides_name_them():
    found = hotspots({own("slow"): 5, own("same"): 2}, {own("slow"): 1, own("same"): 2})
    assert found == [("libmxnet.so", "slow", 5, 1)]


def test_a_stripped_reference_is_matched_by_library():
    assert hotspots({own("a"): 4, own("b"): 3}, {own(): 2}) == [("libmxnet.so", None, 7, 2)]
    assert hotspots({own("a"): 7}, {own(): 2}) == [("libmxnet.so", "a", 7, 2)]


def test_a_function_whose_loop_is_unnamed_on_the_reference_does_not_seem_free_there():
    assert hotspots({own("a"): 9}, {own("a"): 0.1, own(): 3.9}) == [("libmxnet.so", "a", 9, 4)]


def test_a_library_that_the_reference_has_built_in_is_not_blamed_for_all_its_time():
    opencv = in_file("libopencv.so")
    assert hotspots({opencv: 9, own(): 1}, {own(): 5}) == [("libopencv.so", None, 9, 4)]
    assert hotspots({own(): 9}, {own(): 1, opencv: 4}) == [("libmxnet.so", None, 9, 5)]


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("libopenblasp-r0-34a18dc3.3.7.so", "libblas.so.3"),
        ("libgomp-a34b3233.so.1.0.0", "libiomp5.so"),
        ("libm-2.17.so", "libm.so.6"),
    ],
)
def test_files_are_matched_by_what_they_do(one, other):
    assert native.part_of(f"/a/{one}", build()) == native.part_of(f"/b/{other}", build())


def test_a_static_blas_is_told_from_mxnets_own_code_by_a_matrix_product():
    sites = [Site("code", "/libmxnet.so", at) for at in (0x900000, 0x100000, 0x900100)]
    regions = native.blas_regions([Recording(sites, [[0]] * 99 + [[1]])], build())
    naming = native.Naming(build(), {}, regions)
    assert [naming.spot(site).part for site in sites] == [BLAS, OWN, BLAS]


def test_waiting_counts_only_while_nothing_works():
    sites = [
        Site("code", "/libmxnet.so", 1),
        Site("code", "/libgomp.so.1", 1),
        Site("code", "/libloader.so", 1, in_child=True),
        Site("sleep"),
    ]
    moments = [[0, 1, 1, 1, 2], [0, 1], [1, 2], [1]]
    recording = Recording(sites, moments, asleep=[3], looks=5)
    shares = native.profile([recording], native.Naming(build(), {}), 1).shares
    by_part = {(spot.part, spot.waiting): round(share, 3) for spot, share in shares.items()}
    assert by_part == {
        (OWN, False): 0.4,
        ("libloader", False): 0.2,
        (OPENMP, True): 0.2,
        ("sleeping", True): 0.2,
    }


def test_a_cost_that_is_spread_over_every_kernel_ranks_first():
    def times(side, kernel):
        extra = {in_file("libport.so", "lock"): 0.4, own(): 3 if kernel == "transpose" else 0}
        return with_extra(extra)(side, kernel)

    result = diagnose(SampledLab(times))
    assert slowdowns(result) == [("library-slower", "measured"), ("code-slower", "measured")]
    first, second = result.findings[:2]
    assert (first.subjects, first.share > 0.9) == (("libport.so", "lock"), True)
    assert (second.subjects, second.kernels) == (("transpose",), ("transpose",))
    extra = [spot.target_seconds - spot.reference_seconds for spot in result.hotspots]
    assert extra == sorted(extra, reverse=True)


@pytest.fixture(autouse=True)
def no_file_to_swap(monkeypatch):
    path = "buildcheck.timing.gap_samples.GapSamples.exporters"
    monkeypatch.setattr(path, lambda *arguments: [])


def test_a_debug_build_takes_only_the_time_in_its_own_code():
    extra = {own("loop"): 6, Spot("sleeping", SYSTEM, waiting=True): 2}
    result = diagnose(SampledLab(with_extra(extra), build(features={"debug": "on"})))
    assert slowdowns(result) == [("debug-build", "measured"), ("library-slower", "measured")]
    assert finding(result, "debug-build").share == pytest.approx(0.75, abs=0.05)
    assert finding(result, "library-slower").subjects == (SYSTEM, "sleeping")


def test_calls_that_a_compiler_would_have_inlined_count_towards_its_flags():
    class SameFiles(SampledLab):
        def sample(self, sides, seconds, closely):
            libm = in_file("libm.so", "sqrtf")
            return {name: [profile_of({own(): 1, libm: n}) for n in (3, 0)] for name in seconds}

    result = diagnose(SameFiles(with_extra({own(): 3}), build(features={"debug": "on"})))
    assert slowdowns(result) == [("debug-build", "measured")]


def test_scalar_hot_code_shows_the_flags_when_no_file_does():
    addss, addps = b"\xf3\x0f\x58\x07\xc3", b"\x0f\x58\x07\xc3"

    class WithCode(SampledLab):
        def sample(self, sides, seconds, closely):
            windows = [{own(): [(code, SAMPLES)]} for code in (addss, addps)]
            profiles = [NativeProfile({own(): 1}, SAMPLES, windows=its) for its in windows]
            return dict.fromkeys(seconds, profiles)

    target = build(official_wheel=None, origin="source", build_system="cmake")
    result = diagnose(WithCode(with_extra({own(): 2}), target))
    assert slowdowns(result) == [("compile-flags", "measured")]
    assert "-DCMAKE_BUILD_TYPE=Release" in finding(result, "compile-flags").fix[0]
    assert (result.hotspots[0].vector_bits, result.hotspots[0].reference_vector_bits) == (0, 128)


def test_64_bit_indices_take_the_operators_that_divide_them():
    def times(side, kernel):
        return with_extra({own(): 2} if kernel in ("transpose", "softmax") else {})(side, kernel)

    result = diagnose(SampledLab(times, build(features={"int64": "on"})))
    assert finding(result, "int64-indexing").kernels == ("transpose",)
    assert finding(result, "code-slower").kernels == ("softmax",)


def test_the_library_that_holds_the_gap_is_tried_first():
    lab = SampledLab(
        with_extra({in_file("libjpeg.so", part=JPEG): 4}, {in_file("libblas.so", part=BLAS): 1}),
        build(features={"jpeg_simd": "off"}, blas={"kernel": "Barcelona"}),
    )
    steps = []
    lab.progress = lambda title, *counts: counts or steps.append(title)
    diagnose(lab, names=("jpeg-decode", "gemm-large"))
    assert steps[:2] == [
        "Experiment: switching the codec's SIMD off",
        "Experiment: forcing the Haswell kernel",
    ]


def test_a_gap_in_a_blas_between_two_sides_without_mxnet_is_diagnosed():
    other = build(framework="pytorch")
    lab = SampledLab(with_extra({in_file("libblas.so", part=BLAS): 4}), other, other)
    assert diagnose(lab, names=["mlp"]).verdict == "slower"


def test_a_suspect_whose_code_never_ran_gets_no_experiment():
    target = build(blas={"kernel": "Barcelona"})
    lab = SampledLab(with_extra({own(): 2}, {Spot(GENERATED, GENERATED): 1}), target)
    result = diagnose(lab, names=("conv-3x3",), keep=["OPENBLAS_CORETYPE"])
    [cleared] = [f for f in result.ruled_out if f.code == "blas-wrong-kernel"]
    assert (cleared.summary, cleared.experiment) == ("No sample fell in BLAS code: conv 3x3", None)
    assert slowdowns(result) == [("code-slower", "measured")]


def test_without_a_gap_nothing_is_sampled():
    lab = SampledLab(with_extra({}))
    assert (diagnose(lab).hotspots, lab.sampled) == ((), [])


def test_the_noise_of_sampling_makes_no_hot_spot_of_a_large_equal_place():
    usual = {in_file("libopenblas.so", part=BLAS): 6, own(): 4}
    result = diagnose(SampledLab(with_extra({in_file("libport.so"): 3}, usual)))
    assert slowdowns(result) == [("library-slower", "measured")]
    assert finding(result, "library-slower").subjects == ("libport.so",)


def test_an_unoptimised_library_is_to_be_rebuilt(monkeypatch):
    def shape(self, spots):
        return machine_code.Shape(None, any(spot.library == "libport.so" for spot in spots))

    monkeypatch.setattr(places.Timed, "shape", shape)
    result = diagnose(SampledLab(with_extra({in_file("libport.so"): 3})))
    assert finding(result, "library-slower").fix[0].startswith("rebuild libport.so with -O2")


def test_where_sampling_is_impossible_the_diagnosis_goes_on_and_says_why():
    class Forbidden(SampledLab):
        def sample(self, sides, seconds, closely):
            raise CannotSample("this machine allows no sampling")

    result = diagnose(Forbidden(with_extra({own(): 2})))
    assert (slowdowns(result), result.hotspots) == ([("unexplained", "measured")], ())
    assert result.not_measured == ("where the extra time goes (this machine allows no sampling)",)


SPOTS = [own(), own("a"), own("b"), in_file("libm.so"), in_file("libport.so", "f")]
TIMES = st.dictionaries(st.sampled_from(SPOTS), st.floats(0.01, 10), min_size=1)


@given(TIMES, TIMES, st.integers(0, 99))
def test_a_kernels_hot_spots_never_pass_its_gap(ours, theirs, seed):
    rng, seconds = random.Random(seed), sum(theirs.values())
    found = places.compare(
        "softmax",
        places.Timed(build(), profile_of(ours, 1, rng), 1.2 * seconds + sum(ours.values())),
        places.Timed(build(), profile_of(theirs, 2, rng), seconds),
    )
    assert sum(place.hotspot.share for place in found) <= 1 + 1e-9
    assert all(place.hotspot.share >= 0 for place in found)
