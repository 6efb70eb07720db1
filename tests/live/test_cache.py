"""Downloads and the cache. A folder of wheels stands in for the package index."""

import json
import os
import resource
import shutil
import subprocess
import zipfile

import pytest

from benchmarks import planting
from tests.support import COMMAND, buildcheck, codes, document, error_line, runs_x86_wheels

MEMBERS = {"mxnet/__init__.py": "raise ImportError('tiny')", "mxnet/libmxnet.so": "x" * 200_000}


def write_wheel(folder, name, version, members=MEMBERS):
    path = folder / f"{name}-{version}-py3-none-manylinux2014_x86_64.whl"
    identity = f"Name: {name}\nVersion: {version}\n"
    metadata = {
        f"{name}-{version}.dist-info/METADATA": f"Metadata-Version: 2.1\n{identity}",
        f"{name}-{version}.dist-info/WHEEL": "Wheel-Version: 1.0\n",
    }
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for member, text in (metadata | members).items():
            archive.writestr(member, text)
    return path


@pytest.fixture
def env(tmp_path):
    """A cache that holds MXNet's dependencies and no wheel, and an index that is `tmp_path`."""
    assert buildcheck("references", "fetch", "mxnet==1.9.1").returncode == 0
    (tmp_path / "cache").mkdir()
    (tmp_path / "cache/dependencies").symlink_to(f"{os.environ['BUILDCHECK_CACHE']}/dependencies")
    return {
        "BUILDCHECK_CACHE": str(tmp_path / "cache"),
        "PIP_NO_INDEX": "1",
        "PIP_FIND_LINKS": str(tmp_path),
    }


def leftovers(tmp_path):
    places = [*tmp_path.glob("cache/wheels/*"), *tmp_path.glob("cache/unfinished/*")]
    return [path.name for path in places if path.is_dir()]


def test_a_download_with_the_wrong_hash_is_discarded(tmp_path, env):
    write_wheel(tmp_path, "mxnet", "1.9.1")
    assert "SHA-256" in error_line(buildcheck("inspect", "pip:mxnet==1.9.1", env=env))
    assert leftovers(tmp_path) == []


def test_a_download_that_is_cut_short_is_discarded(tmp_path, env):
    wheel = write_wheel(tmp_path, "mxnet", "1.9.1")
    wheel.write_bytes(wheel.read_bytes()[:300])
    assert "mxnet==1.9.1" in error_line(buildcheck("inspect", "pip:mxnet==1.9.1", env=env))
    assert leftovers(tmp_path) == []


def test_an_unknown_wheel(tmp_path, env):
    assert "has no wheel of mxnet==9.9" in error_line(
        buildcheck("inspect", "pip:mxnet==9.9", env=env)
    )


@pytest.mark.parametrize(
    ("members", "problem"),
    [
        ({"other.py": ""}, "holds no mxnet/libmxnet.so"),
        (MEMBERS | {"../../../escaped": ""}, "outside its folder"),
    ],
)
def test_an_unusable_wheel_file_is_refused(tmp_path, env, members, problem):
    wheel = write_wheel(tmp_path, "mxnet", "0.0", members)
    assert problem in error_line(buildcheck("inspect", wheel, env=env))
    assert (leftovers(tmp_path), list(tmp_path.rglob("escaped"))) == ([], [])


def test_a_cache_that_fills_up_is_not_poisoned(tmp_path, env):
    room = 2 << 20  # under 1 MiB, buildcheck would not start
    wheel = write_wheel(tmp_path, "mxnet", "0.0", MEMBERS | {"mxnet/libmxnet.so": "x" * 2 * room})

    def little_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))

    done = buildcheck("inspect", wheel, env=env, preexec_fn=little_room)
    assert "cannot write the cache" in error_line(done)
    assert leftovers(tmp_path) == []
    assert codes(document("inspect", wheel, env=env), "blocker") == ["import-failed"]


def test_a_cache_that_cannot_be_written(tmp_path):
    (tmp_path / "file").touch()  # root could write to a read-only folder
    done = buildcheck(
        "inspect", "pip:mxnet==1.9.1", env={"BUILDCHECK_CACHE": f"{tmp_path}/file/cache"}
    )
    assert "BUILDCHECK_CACHE" in error_line(done)


def test_runs_share_a_cache_and_mend_a_damaged_entry(tmp_path, env):
    write_wheel(tmp_path, "mxnet", "0.0")
    command = [*COMMAND, "inspect", "pip:mxnet==0.0", "--json"]
    runs = [
        subprocess.Popen(command, env=os.environ | env, stdout=subprocess.PIPE) for _ in range(3)
    ]
    assert [json.loads(run.communicate()[0])["verdict"] for run in runs] == ["broken"] * 3
    assert leftovers(tmp_path) == ["mxnet-0.0"]
    library = tmp_path / "cache/wheels/mxnet-0.0/mxnet/libmxnet.so"
    library.write_text("cut")
    document("inspect", "pip:mxnet==0.0", env=env)
    assert library.read_text() == MEMBERS["mxnet/libmxnet.so"]


def test_clean_removes_only_what_buildcheck_made(tmp_path, env):
    document("inspect", write_wheel(tmp_path, "mxnet", "0.0"), env=env)
    (tmp_path / "cache/dependencies").unlink()
    (tmp_path / "cache/wheels/mine").mkdir()
    assert buildcheck("cache", "clean", env=env).returncode == 0
    assert leftovers(tmp_path) == ["mine"]


@runs_x86_wheels
def test_offline_compares_with_the_stored_configuration_until_a_cache_is_carried_over(
    tmp_path, env
):
    def carry(wheel):
        source = planting.wheel(wheel)
        shutil.copytree(source, tmp_path / "cache/wheels" / source.name)

    arguments = [
        "diagnose",
        "pip:mxnet-native==1.8.0.post0",
        "--offline",
        "--kernels",
        "softmax",
        "--no-experiments",
    ]
    assert "references fetch" in error_line(buildcheck(*arguments, env=env))
    carry("mxnet-native==1.8.0.post0")
    result = document(*arguments, env=env)
    assert (result["verdict"], result["findings"][0]["code"]) == ("not-measured", "mkldnn-missing")
    assert (result["findings"][0]["grade"], result["kernels"][0]["ratio"]) == ("observed", None)
    assert "against the wheel" in result["not_measured"][0]
    carry("mxnet==1.8.0.post0")
    assert document(*arguments, env=env)["kernels"][0]["ratio"] > 0
