"""Each broken install, on real files. The fix that buildcheck prints is run, and must work."""

import os
import shlex
import shutil
import subprocess
import sys

import msgspec
import pytest

from benchmarks import planting
from buildcheck.model.remedies import Remedy
from buildcheck.targets.wheels import pip
from buildcheck.targets.wheels.cache import Cache, default_root
from tests import images
from tests.compiling import bare_venv, library, tree_needing
from tests.support import (
    COMMAND,
    codes,
    document,
    finding,
    make_venv,
    need_program,
    need_python,
    pip_install,
    runs_x86_wheels,
    states,
)

pytestmark = runs_x86_wheels
OWN_PYTHON = ("--python", sys.executable)


IMPORT = ("-c", "import mxnet; mxnet.nd.ones(1).asnumpy()")


def command_of(found, way):
    remedy = msgspec.convert(found["remedies"][way], Remedy)
    assert remedy.is_command and remedy.text == found["fix"][way]
    return remedy.body


def run_fix(found, way=0):
    uncompiled = {**os.environ, "PIP_COMPILE": "0"}  # most of an install's time
    subprocess.run(["sh", "-ec", command_of(found, way)], check=True, env=uncompiled)


def mend(env, code, way=0, *options):
    """Runs the fix for an import that fails, which must then work."""
    assert subprocess.run([env / "bin/python", *IMPORT], capture_output=True).returncode
    found = finding(document("inspect", env, *options), code)
    run_fix(found, way)
    subprocess.run([env / "bin/python", *IMPORT], check=True)
    return found


@pytest.fixture(scope="module")
def venv(tmp_path_factory):
    folder = tmp_path_factory.mktemp("installs") / "venv"
    return make_venv(need_python("3.11"), folder, "mxnet==1.9.1", "numpy<1.24")


def test_every_missing_library_is_listed_at_once_with_its_package(tmp_path):
    names = ["libcudart.so.10.2", "libcudnn.so.7", "libjemalloc.so.2", "libinhouse.so.3"]
    result = document("inspect", tree_needing(tmp_path, *names), *OWN_PYTHON)
    assert (result["verdict"], codes(result, "blocker")) == ("broken", ["library-missing"])
    found = finding(result, "library-missing")
    assert sorted(found["subjects"]) == sorted(names)
    advice = " ".join(found["fix"])
    assert "jemalloc" in advice
    assert "cudatoolkit=10.2" in advice and "cudnn=7" in advice and "copy libinhouse.so.3" in advice
    assert states(result["target"])["mkldnn"] == "on"


@pytest.mark.parametrize("place", ["lib/python{}.{}/site-packages/nvidia/cudnn/lib", "lib"])
def test_a_library_that_lies_unused_gets_the_path_that_finds_it(tmp_path, place):
    env = bare_venv(tmp_path / "my env")
    folder = env / place.format(*sys.version_info)
    inner = library(env / "lib/libinner.so.1", "", "-Wl,-soname,libinner.so.1")
    library(folder / "libouter.so.1", "", inner)
    tree = tree_needing(tmp_path / "tree", "libouter.so.1")
    found = finding(document("inspect", tree, "--python", env), "library-missing")
    assert found["subjects"] == ["libouter.so.1", "libinner.so.1"]
    again = [*COMMAND, "inspect", tree, "--python", env, "--json"]
    script = f'{found["fix"][0]} && exec "$@"'
    assert b'"verdict": "not-measured"' in subprocess.check_output(
        ["sh", "-c", script, "-", *again]
    )


def test_a_build_that_links_and_does_not_load_lists_every_symbol(tmp_path):
    declared = """
    namespace mxnet { namespace op { struct ElemwiseBinaryOp { template <class T> static T Run(T); }; } }
    namespace cv { int imdecode(int); }
    int use() { return mxnet::op::ElemwiseBinaryOp::Run(1) + mxnet::op::ElemwiseBinaryOp::Run(1.f) + cv::imdecode(1); }
    """  # noqa: E501
    tree = planting.source_tree("mxnet==1.9.1", tmp_path)
    built, rest = tree / "lib/libmxnet.so", tree / "lib/librest.so"
    built.rename(rest)
    subprocess.run([need_program("patchelf"), "--set-soname", rest.name, rest], check=True)
    library(built, declared, rest, "-Wl,-rpath,$ORIGIN")
    result = document("inspect", tree, *OWN_PYTHON)
    assert codes(result, "blocker") == ["symbol-undefined"]
    assert finding(result, "symbol-undefined")["details"] == [
        "cv::imdecode(int) (belongs to a dependency, OpenCV)",
        "float mxnet::op::ElemwiseBinaryOp::Run<float>(float) (belongs to MXNet itself)",
        "int mxnet::op::ElemwiseBinaryOp::Run<int>(int) (belongs to MXNet itself)",
    ]
    # The two fixes: include the template's definition, and link the dependency.
    definition = "template <class T> T mxnet::op::ElemwiseBinaryOp::Run(T x) { return x; }"
    opencv = library(tmp_path / "libcv.so", "namespace cv { int imdecode(int x) { return x; } }")
    library(built, declared + definition, rest, opencv, "-Wl,-rpath,$ORIGIN")
    assert "symbol-undefined" not in codes(document("inspect", tree, *OWN_PYTHON))


def test_an_old_cpu_is_told_which_instructions_it_lacks(tmp_path):
    env = make_venv(need_python("3.11"), tmp_path / "venv", "mxnet==1.5.0", "numpy<1.24")
    emulated = tmp_path / "python"
    qemu = need_program("qemu-x86_64")
    emulated.write_text(f'#!/bin/sh\nexec {qemu} -cpu Nehalem {env}/bin/python "$@"\n')
    emulated.chmod(0o755)
    # A forced OpenBLAS kernel suits the real CPU, not the emulated one.
    options = ["--unset-env", "OPENBLAS_CORETYPE", "--timeout", 600]
    result = document("inspect", emulated, *options)
    assert codes(result, "blocker") == ["illegal-instruction"]
    found = finding(result, "illegal-instruction")
    assert found["subjects"] == ["avx", "f16c"]
    assert "AVX in libmxnet.so" in found["details"][0]
    run_fix(found)
    subprocess.run([env / "bin/python", *IMPORT], check=True)  # compiles it, with no emulation
    assert codes(document("inspect", emulated, *options), "blocker") == []


def test_a_deliberate_trap_is_not_blamed_on_the_cpu(tmp_path):
    trap = library(tmp_path / "libtrap.so", "int x = (__builtin_trap(), 0);")
    result = document("inspect", tree_needing(tmp_path, trap), *OWN_PYTHON)
    assert codes(result, "blocker") == ["import-failed"]


def test_two_wheels_in_one_folder(venv):
    pip_install(venv, "mxnet-native==1.8.0.post0")
    found = finding(document("inspect", venv), "wheels-overlap")
    assert found["subjects"] == ["mxnet==1.9.1", "mxnet-native==1.8.0.post0"]
    assert "the library in it is mxnet-native==1.8.0.post0's" in found["details"][0]
    run_fix(found)
    result = document("inspect", venv)
    assert result["verdict"] == "not-measured" and "wheels-overlap" not in codes(result)


@pytest.mark.parametrize(
    ("removed", "code"),
    [
        ("libmxnet.so", "library-missing"),
        ("libgfortran.so*", "library-missing"),
        ("*.py", "mxnet-not-installed"),
    ],
)
def test_a_wheel_that_lost_files_is_reinstalled_as_that_very_wheel(venv, removed, code):
    wheel = document("inspect", venv)["target"]["distribution"]
    for path in venv.glob(f"lib/*/site-packages/mxnet/{removed}"):
        path.unlink()
    found = mend(venv, code)
    pip = f"{venv}/bin/python -m pip"
    assert found["fix"][0] == f"{pip} install --force-reinstall --no-deps {wheel}"
    assert codes(document("inspect", venv), "blocker") == []


@pytest.mark.parametrize("script", ["mxnet.py", "mxnet/__init__.py"])
def test_a_script_named_mxnet_is_not_run(venv, tmp_path, script):
    (tmp_path / script).parent.mkdir(exist_ok=True)
    (tmp_path / script).write_text("open('ran', 'w')")
    result = document("inspect", venv, cwd=tmp_path)
    assert codes(result, "blocker") == ["library-shadowed"]
    assert result["target"]["official_wheel"] and not (tmp_path / "ran").exists()
    run_fix(finding(result, "library-shadowed"))
    assert codes(document("inspect", venv, cwd=tmp_path), "blocker") == []


def test_a_variable_that_swaps_the_library(venv):
    other = planting.wheel("mxnet==1.8.0.post0") / "mxnet"
    for setting in (f"LD_LIBRARY_PATH={other}", f"MXNET_LIBRARY_PATH={other}/libmxnet.so"):
        found = finding(document("inspect", venv, "--env", setting), "library-shadowed")
        assert setting.partition("=")[0] in found["summary"]
        assert found["subjects"][0] == f"{other}/libmxnet.so"


def test_a_stale_make_build_hides_the_cmake_build(tmp_path):
    tree = planting.source_tree("mxnet-native==1.8.0.post0", tmp_path)
    (tree / "build").mkdir()
    for file in (planting.wheel("mxnet==1.8.0.post0") / "mxnet").glob("*.so*"):
        shutil.copy(file, tree / "build")
    os.utime(tree / "lib/libmxnet.so", (0, 0))
    result = document("inspect", tree, *OWN_PYTHON)
    assert states(result["target"])["mkldnn"] == "off"
    assert "library-shadowed" not in codes(
        document("inspect", tree / "lib/libmxnet.so", *OWN_PYTHON)
    )
    run_fix(finding(result, "library-shadowed"))
    result = document("inspect", tree, *OWN_PYTHON)
    assert states(result["target"])["mkldnn"] == "on" and "library-shadowed" not in codes(result)


def arm_wheel():
    def download(folder, _):
        command = [*pip.OWN_PIP, "download", "-q", *pip.COMMON, "--no-deps", "-d", folder]
        subprocess.run(
            [*command, "--platform", "manylinux2014_aarch64", "mxnet==1.9.1"], check=True
        )

    return next(
        Cache(default_root()).ensure("dependencies", "test-arm-wheel", download).glob("*.whl")
    )


def test_a_wheel_for_another_architecture(tmp_path):
    env = make_venv(need_python("3.11"), tmp_path / "venv", "numpy<1.24", "requests")
    shutil.unpack_archive(arm_wheel(), next(env.glob("lib/*/site-packages")), "zip")
    result = document("inspect", env)
    assert codes(result, "blocker") == ["wrong-architecture"]
    assert result["target"]["architecture"] == result["reference"]["architecture"] == "aarch64"
    assert states(result["target"])["opencv"] == "on"
    run_fix(finding(result, "wrong-architecture"))
    mended = document("inspect", env)["target"]
    assert (mended["official_wheel"], mended["architecture"]) == ("mxnet==1.9.1", "x86_64")
    subprocess.run([env / "bin/python", *IMPORT], check=True)


def test_an_empty_venv_and_each_missing_or_too_new_dependency(tmp_path):
    env = make_venv(need_python("3.11"), tmp_path / "venv")
    mend(env, "mxnet-not-installed", 1)
    for package in ("requests", "numpy"):
        subprocess.run([env / "bin/python", "-m", "pip", "uninstall", "-qy", package], check=True)
        assert package in mend(env, "import-failed")["summary"]
    pip_install(env, "numpy==1.26.4")
    mend(env, "numpy-incompatible")
    assert codes(document("inspect", env), "blocker") == []


def test_a_wheel_for_cpus_without_avx_is_swapped_for_one_that_needs_none(tmp_path):
    """It needs the OpenCV of Ubuntu 20.04."""
    env = make_venv(need_python("3.11"), tmp_path / "venv", "pip>=26", "numpy<1.24")
    pip_install(env, "mxnet-noavx==2.0.3")  # an older pip refuses its name
    result = document("inspect", env)
    advice = " ".join(way for found in result["findings"] for way in found["fix"])
    assert "rebuild" not in advice and "reconfigure" not in advice
    mend(env, "wheel-unofficial")
    assert (
        finding(result, "wheel-unofficial")["fix"][0]
        in finding(result, "library-missing")["fix"][-1]
    )
    assert document("inspect", env)["target"]["official_wheel"] == "mxnet==2.0.0b1"


def test_an_old_wheel_is_installed_without_the_numpy_that_it_pins(tmp_path):
    env = make_venv(need_python("3.11"), tmp_path / "venv", "numpy<1.24", "requests")
    pip_install(env, "--no-deps", "mxnet-gcc5==1.4.0")
    found = finding(document("inspect", env), "mkldnn-missing")
    assert len(found["fix"]) == 1 and found["fix"][0].startswith("unless you need GCC 5's")
    run_fix(found)
    subprocess.run([env / "bin/python", *IMPORT], check=True)
    assert states(document("inspect", env)["target"])["mkldnn"] == "on"


def test_condas_package_is_known_by_its_records(tmp_path):
    env = bare_venv(tmp_path / "env")
    tree = planting.source_tree("mxnet-native==1.8.0.post0", tmp_path / "tree")
    package = next(env.glob("lib/*/site-packages")) / "mxnet"
    shutil.copytree(tree / "python/mxnet", package)
    shutil.copytree(tree / "lib", package, dirs_exist_ok=True)
    with open(package / "libmxnet.so", "ab") as unofficial:
        unofficial.write(b"\0")
    (env / "conda-meta").mkdir()
    for name in ("libmxnet", "py-mxnet", "keras-mxnet"):
        (env / f"conda-meta/{name}-1.8.0-h0123abc_0.json").write_text("{}")
    [fix] = finding(document("inspect", env), "mkldnn-missing")["fix"]
    assert fix.startswith(f"conda remove --force -p {env} libmxnet py-mxnet && {env}/bin/python")
    assert fix.endswith(" mxnet==1.8.0.post0")


@pytest.fixture
def debian(tmp_path):
    root = tmp_path / "root"
    subprocess.run(["cp", "-ax", images.debian_root(), root], check=True)
    shutil.copy("/etc/hosts", root / "etc")
    for entry in (root / "var/lib/apt/lists").glob("*_*"):  # as in any published image
        entry.unlink()
    return root


def test_every_package_that_is_named_for_debian_12_supplies_its_library(debian, tmp_path):
    names = """
        libatomic.so.1 libgfortran.so.5 libblas.so.3 liblapack.so.3 libcblas.so.3 libomp.so.5
        libjemalloc.so.2 libturbojpeg.so.0 libjpeg.so.62 libcurl.so.4 libzmq.so.5
        libopencv_core.so.406 libopencv_imgproc.so.406
        """.split()
    shutil.copytree(tree_needing(tmp_path / "tree", *names), debian / "mxnet")
    # With namespaces of its own, it leaves no mount and no process behind.
    inside = [need_program("unshare"), "--pid", "--fork", "--mount-proc", f"--root={debian}"]
    inside += ["/usr/bin/env", "PATH=/usr/sbin:/usr/bin", "PYTHONPATH=/mxnet/python", "TMPDIR=/tmp"]

    def run(*command, **options):
        return subprocess.run([*inside, *command], text=True, **options)

    run("python3", "-m", "venv", "/env", check=True)
    run("/env/bin/pip", "install", "-q", "--no-compile", "numpy<1.24", "requests", check=True)
    assert run("/env/bin/python", *IMPORT, capture_output=True).returncode
    result = document("inspect", f"exec:{shlex.join(inside)} /env/bin/python")
    found = finding(result, "library-missing")
    assert {*names, "libgomp.so.1", "libquadmath.so.0"} <= set(found["subjects"])
    fix, _ = found["fix"]
    assert fix.startswith("as root: apt-get update && apt-get install ")
    run("sh", "-ec", command_of(found, 0), input="y\n", check=True)
    script = f'{command_of(found, 1)} && exec "$@"'
    run("sh", "-c", script, "-", "/env/bin/python", *IMPORT, check=True)


def test_a_truncated_library_is_called_that(tmp_path):
    tree = planting.source_tree("mxnet==1.9.1", tmp_path)
    os.truncate(tree / "lib/libmxnet.so", 50_000_000)
    result = document("inspect", tree, *OWN_PYTHON)
    assert "cut short" in finding(result, "import-failed")["summary"]
    assert set(states(result["target"]).values()) == {"unknown"}


@pytest.mark.parametrize("wheel", ["mxnet==1.6.0", "mxnet==1.9.1"])
def test_a_library_answers_through_ctypes_when_its_package_is_broken(tmp_path, wheel):
    tree = planting.source_tree(wheel, tmp_path)
    (tree / "python/mxnet/__init__.py").write_text("raise ImportError('broken')")
    target = document("inspect", tree, *OWN_PYTHON)["target"]
    assert target["failure"]["message"] == "ImportError: broken"
    assert target["features"]["sse3"]["evidence"] == "the feature API reports CPU_SSE3 on"
    assert (target["blas"]["vendor"], target["blas"]["kernel"] is None) == ("openblas", False)


def test_a_missing_distutils_is_bridged_and_reported(tmp_path):
    env = make_venv(need_python("3.12"), tmp_path / "venv", "mxnet==1.9.1")
    result = document("inspect", env)
    found = finding(result, "numpy-incompatible")
    assert (codes(result, "blocker"), found["subjects"]) == (
        [found["code"]],
        ["numpy", "distutils"],
    )
    assert found["fix"][0].startswith("use Python 3.11 or older")
    assert set(result["target"]["checked_kernels"].values()) == {None}
