"""The dependency resolver, against the system's own loader."""

import json
import os
import re
import shutil
import subprocess
import sys

import pytest

from buildcheck.facts import symbols
from buildcheck.targets.launch import Launch, Worker
from tests.compiling import by_ldd, library
from tests.support import need_program, need_python

pytestmark = pytest.mark.quick


@pytest.fixture
def resolve(machine):
    def ask(path, python=sys.executable, **environ):
        with Worker(Launch(machine, "", python, changes=environ)) as worker:
            return worker.call("resolve", dict, library=str(path), with_symbols=True)

    return ask


def named(folder, name, source="", *options):
    return library(folder / name, source, f"-Wl,-soname,{name}", *options)


@pytest.mark.parametrize("variable", [False, True])
@pytest.mark.parametrize("tag", ["--disable-new-dtags", "--enable-new-dtags"])
@pytest.mark.parametrize("origin", ["$ORIGIN", "${ORIGIN}"])
def test_rpath_runpath_and_the_variable_rank_as_for_the_loader(
    resolve, tmp_path, tag, origin, variable
):
    inner = named(tmp_path / "own", "libinner.so.1")
    outer = named(tmp_path / "own", "libouter.so.1", "", inner)
    named(tmp_path / "elsewhere", "libouter.so.1", "", inner)
    top = library(tmp_path / "top.so", "", outer, f"-Wl,{tag},-rpath,{origin}/own")
    environ = {"LD_LIBRARY_PATH": f"/nowhere;{tmp_path}/elsewhere" if variable else ""}
    files, missing = by_ldd(top, **environ)
    answer = resolve(top, **environ)
    assert files.items() <= answer["files"].items()
    assert {entry["name"] for entry in answer["linking"]["missing"]} == missing
    assert bool(missing) == (tag == "--enable-new-dtags"), "RUNPATH is not handed down"


@pytest.mark.parametrize("version", ["2.7", "3.13"])
def test_a_large_system_library_resolves_as_ldd_says(resolve, version):
    program = os.path.realpath(need_program("gdb" if shutil.which("gdb") else "g++"))
    files, _ = by_ldd(program)
    answer = resolve(program, need_python(version))
    assert (answer["linking"]["missing"], answer["linking"]["damaged"]) == ([], [])
    assert files.keys() <= answer["files"].keys()


def test_a_library_that_is_too_old_is_told_by_its_symbol_versions(resolve, tmp_path):
    def release(folder, script):
        (tmp_path / "map").write_text(script)
        source = 'extern "C" { void old() {} void recent() {} }'
        return named(folder, "libdep.so.1", source, f"-Wl,--version-script={tmp_path}/map")

    new = release(tmp_path / "conda/lib", "DEP_1 { old; }; DEP_2 { recent; };")
    old = release(tmp_path / "system", "DEP_1 { old; };")
    top = library(tmp_path / "a/top.so", 'extern "C" void recent(); void f() { recent(); }', new)
    environ = {"LD_LIBRARY_PATH": str(old.parent), "CONDA_PREFIX": str(tmp_path / "conda")}
    assert resolve(top, **environ)["linking"]["missing"] == [
        {
            "name": "libdep.so.1", "needed_by": str(top), "outdated": str(old),
            "versions": ["DEP_2"], "unused_in": str(new.parent),
        }
    ]  # fmt: skip


@pytest.mark.parametrize("hashing", ["gnu", "sysv"])
def test_the_undefined_symbols_are_those_that_ldd_lists(resolve, tmp_path, hashing):
    source = """
    #include <string>
    namespace mxnet { template <class T> T twice(T); }
    extern "C" { void cblas_sgemm(); void optional() __attribute__((weak)); }
    std::string f() { cblas_sgemm(); optional(); return std::to_string(mxnet::twice(1.f)); }
    """
    top = library(tmp_path / "top.so", source, f"-Wl,--hash-style={hashing}")
    listed = subprocess.run(["ldd", "-r", top], capture_output=True, text=True).stdout
    found = [entry["name"] for entry in resolve(top)["linking"]["undefined"]]
    assert found == sorted(re.findall(r"undefined symbol: (\S+)", listed))
    assert [(symbols.demangled(name), symbols.owner(name)) for name in found] == [
        ("float mxnet::twice<float>(float)", "MXNet"),
        ("cblas_sgemm", "BLAS"),
    ]


def test_libraries_that_need_each_other_end_the_search(resolve, tmp_path):
    first = named(tmp_path, "liba.so")
    second = named(tmp_path, "libb.so", "", first, "-Wl,-rpath,$ORIGIN")
    named(tmp_path, "liba.so", "", second, "-Wl,-rpath,$ORIGIN")
    answer = resolve(first)
    assert json.dumps(answer["files"]).count(str(tmp_path)) == 2
    assert answer["linking"]["missing"] == []
