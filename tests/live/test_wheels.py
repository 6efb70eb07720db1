"""The facts of real wheels, against values read off them independently."""

from functools import partial

import msgspec
import pytest

from benchmarks import planting
from buildcheck.facts.catalogue import OfficialWheel
from buildcheck.model.kernels import ON_CPU
from buildcheck.targets.resolve import Resolver
from buildcheck.targets.spec import PipWheel
from buildcheck.targets.wheels.cache import Cache, default_root
from buildcheck.targets.wheels.store import Store
from buildcheck.timing.lab import Lab
from tests.support import (
    ONE_PAIR,
    ROOT,
    buildcheck,
    codes,
    document,
    inspected,
    need_python,
    runs_x86_wheels,
    states,
    statuses,
)

# wheel: mkldnn, s3, libjpeg-turbo's version, turbojpeg, BLAS, its linkage
TABLE = {
    "mxnet==1.1.0.post0": ("off", "on", None, "off", "openblas", "static"),
    "mxnet-mkl==1.4.1": ("on", "on", "1.5.90", "on", "mkl", "dynamic"),
    "mxnet==1.5.0": ("off", "on", "2.0.2", "on", "openblas", "static"),
    "mxnet-mkl==1.6.0": ("on", "on", "2.0.2", "on", "openblas", "static"),
    "mxnet-native==1.8.0.post0": ("off", "off", "2.0.2", "off", "openblas", "dynamic"),
    "mxnet==1.9.1": ("on", "off", "2.0.2", "off", "openblas", "dynamic"),
    "mxnet==2.0.0b1": ("on", "off", "2.0.4", "on", "openblas", "static"),
}


def row(build):
    seen, blas = states(build), build["blas"]
    turbo = build["features"]["libjpeg_turbo"]["version"]
    return seen["mkldnn"], seen["s3"], turbo, seen["turbojpeg"], blas["vendor"], blas["linkage"]


@pytest.mark.parametrize("wheel", TABLE)
def test_inspect_agrees_with_the_table(wheel):
    target = inspected(wheel)["target"]
    assert row(target) == TABLE[wheel]
    assert (target["origin"], target["official_wheel"]) == ("wheel", wheel)
    assert (states(target)["openmp"], states(target)["debug"]) == ("on", "off")
    assert not target["slow_flags"]
    assert all(feature["evidence"] for feature in target["features"].values())


@pytest.mark.parametrize("wheel", TABLE)
def test_the_binary_alone_gives_the_same_facts(wheel, tmp_path):
    """The import is broken, and one byte is added so that the stored configuration cannot help."""
    tree = planting.source_tree(wheel, tmp_path)
    (tree / "python/mxnet/__init__.py").write_text("raise ImportError('broken')")
    with (tree / "lib/libmxnet.so").open("ab") as library:
        library.write(b"\0")
    result = document("inspect", tree)
    assert (result["verdict"], result["target"]["official_wheel"]) == ("broken", None)
    assert row(result["target"]) == TABLE[wheel]
    assert states(result["target"])["openmp"] == "on"


@runs_x86_wheels
def test_the_wrong_flags_of_1_5_are_overruled():
    result = inspected("mxnet==1.5.0")
    assert result["target"]["flags"]["OPENMP"] is False
    assert states(result["target"])["openmp"] == "on"
    assert codes(result, "slowdown") == ["mkldnn-missing"]


@runs_x86_wheels
def test_the_packed_wheel_is_not_credited_with_libraries_that_it_never_loads():
    target = inspected("mxnet==1.6.0")["target"]
    assert (states(target)["mkldnn"], target["blas"]["vendor"]) == ("off", "openblas")


@runs_x86_wheels
@pytest.mark.parametrize(
    ("wheel", "runtime"), [("mxnet-mkl==1.4.1", "libiomp5"), ("mxnet-mkl==1.6.0", "libgomp")]
)
def test_the_openmp_runtime_is_the_one_loaded(wheel, runtime):
    [loaded] = inspected(wheel)["target"]["openmp"]["runtimes"]
    assert runtime in loaded


@runs_x86_wheels
def test_versions_compiler_and_instruction_sets():
    new, beta = (inspected(f"mxnet=={v}")["target"] for v in ("1.9.1", "2.0.0b1"))
    assert (new["blas"]["version"], new["compiler"], new["commit"]) == ("0.3.13", "GCC 4.8.5", None)
    assert (states(new)["sse3"], states(new)["avx"], states(new)["jpeg_simd"]) == (
        "on",
        "off",
        "on",
    )
    assert (new["features"]["mkldnn"]["version"], new["opencv_options"]["Baseline"]) == (
        "2.4.4",
        "SSE SSE2 SSE3",
    )
    assert (states(beta)["int64"], states(beta)["jpeg_simd"]) == ("on", "off")
    assert beta["blas"]["kernel"], "a static OpenBLAS still tells its kernel"


@runs_x86_wheels
@pytest.mark.parametrize("name", ["mxnet-mkl-1.4.1", "mxnet-1.6.0", "mxnet-1.9.1"])
def test_a_stored_configuration_is_what_capture_writes(name, tmp_path):
    done = buildcheck("references", "capture", "==".join(name.rsplit("-", 1)), "-o", tmp_path)
    assert done.returncode == 0, done.stderr
    captured, stored = (
        folder / f"{name}.json" for folder in (tmp_path, ROOT / "reference_configs")
    )
    read = partial(msgspec.json.decode, type=OfficialWheel)
    assert read(captured.read_bytes()) == read(stored.read_bytes())


@runs_x86_wheels
@pytest.mark.parametrize(
    ("wheel", "version"),
    [
        ("1.1.0.post0", "2.7"),
        ("1.2.0", "3.13"),
        ("2.0.0a0", "3.6"),
        ("1.9.1", "3.13"),
        ("2.0.0b1", "3.12"),
    ],
)
def test_every_kernel_runs_and_agrees_with_numpy(wheel, version, machine):
    lab = Lab(Store(Cache(default_root())))
    launch = Resolver(machine, lab.store).launch(PipWheel("mxnet", wheel), need_python(version), {})
    side = lab.observe(launch)
    assert (side.snapshot.failure, side.snapshot.python_version.rpartition(".")[0]) == (
        None,
        version,
    )
    results = lab.compare([side], ON_CPU, "Checking", max_blocks=1)
    untimed = {name: r.reason for name, r in results.items() if not r.target_samples.seconds}
    assert list(untimed) == (["lstm"] if wheel == "1.1.0.post0" else []), untimed


@runs_x86_wheels
def test_python_3_against_python_2():
    result = document(
        "diagnose", "pip:mxnet-mkl==1.4.1", "--against", "pip:mxnet==1.1.0.post0",
        "--against-python", need_python("2.7"), "--kernels", "conv-depthwise,lstm",
        *ONE_PAIR,
    )  # fmt: skip
    assert result["reference"]["python_version"].startswith("2.7.")
    assert result["target"]["python_version"].startswith("3.")
    assert statuses(result)["lstm"] == "skipped"
    assert result["kernels"][0]["ratio"] > 0
    assert "version-differs" in codes(result, "note")
