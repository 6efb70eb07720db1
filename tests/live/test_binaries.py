"""Libraries compiled here, for what no official wheel shows."""

import platform

import pytest

from benchmarks import planting
from buildcheck.facts import features
from tests import compiling
from tests.support import document, need, read_binary, runs_x86_wheels

SOURCE = """
#include <algorithm>
#include <cassert>
#include <map>
#include <string>
#include <vector>
const char *message = "Check failed: ";
template <int N> float work(std::vector<float> values, std::map<int, std::string> &names) {
  assert(!values.empty());
  std::sort(values.begin(), values.end());
  names[N] = std::to_string(values[N]);
  return values[0] * N;
}
#define USE(n) template float work<n>(std::vector<float>, std::map<int, std::string> &);
USE(1) USE(2) USE(3) USE(4) USE(5) USE(6) USE(7) USE(8) USE(9) USE(10)
void scale(float *values, int count) {
  #pragma omp parallel for
  for (int i = 0; i < count; ++i) values[i] *= 2;
}
"""


def compiled(folder, *options):
    return compiling.library(folder / "libsample.so", SOURCE, *options)


def decided(library, **known):
    return features.decide(features.Evidence(read_binary(library), **known))


@pytest.mark.parametrize(
    ("options", "state"),
    [
        ("-O0 -g", "on"),
        ("-O0 -s -DNDEBUG -fcf-protection=full -fstack-protector-all", "on"),
        ("-O1", "off"),
        ("-O2 -g -fno-omit-frame-pointer", "off"),
        ("-O3 -s -DNDEBUG", "off"),
    ],
)
@pytest.mark.skipif(platform.machine() != "x86_64", reason="only x86-64 code is judged")
def test_unoptimised_code_is_told_from_the_machine_code(tmp_path, options, state):
    library = compiled(tmp_path, *options.split())
    for flag in (True, False):  # it says only whether assertions are on
        assert decided(library, flags={"DEBUG": flag})["debug"].state == state


@pytest.mark.parametrize(("options", "state"), [(["-fopenmp"], "on"), ([], "off")])
def test_openmp_is_told_from_the_imports(tmp_path, options, state):
    found = decided(compiled(tmp_path, "-O1", *options), release=(1, 5, 0), flags={"OPENMP": False})
    assert found["openmp"].state == state


@runs_x86_wheels
def test_the_systems_openblas_is_identified_when_it_serves_gemm():
    system = need(planting.system_openblas(), "libopenblas0-pthread")
    found = document("inspect", "pip:mxnet==1.9.1", "--env", f"LD_PRELOAD={system}")["target"][
        "blas"
    ]
    assert (found["vendor"], found["library"]) == ("openblas", system)
