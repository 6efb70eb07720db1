"""Seeded properties of the ELF and fatbin readers: whatever the bytes, an answer or `unknown`."""

import struct

import pytest
from buildcheck.probes.core import files
from buildcheck.probes.native import elf, linker
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from buildcheck.facts import cuda, features
from buildcheck.model.gpu import GpuCode
from tests.compiling import library, library_with_gpu_code
from tests.support import read_binary

pytestmark = pytest.mark.quick
MANY = settings(max_examples=300, suppress_health_check=[HealthCheck.function_scoped_fixture])
VALUES = st.sampled_from([b"\0" * 8, b"\xff" * 8, b"\xff\xff\xff\x7f"]) | st.binary(
    min_size=1, max_size=4
)


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    source = (
        '#include <string>\nstd::string f(int n) { return std::to_string(n) + "Check failed: "; }'
    )
    return library(tmp_path_factory.mktemp("elf") / "libplain.so", source, "-O1", "-s")


@pytest.fixture(scope="module")
def with_gpu_code(tmp_path_factory):
    built = library_with_gpu_code(tmp_path_factory.mktemp("fatbin") / "libgpu.so")
    assert cuda.gpu_code(read_binary(built)) == GpuCode(("8.0", "9.0"), ("9.0",))
    return built


def damaged(original, data, offsets):
    changed = bytearray(original.read_bytes())
    for offset, value in data.draw(st.lists(st.tuples(offsets, VALUES), min_size=1, max_size=4)):
        changed[offset : offset + len(value)] = value
    path = original.with_name("damaged.so")
    path.write_bytes(changed)
    return path


@MANY
@given(data=st.data())
def test_damaged_headers_and_tables_never_raise(plain, data):
    size, dynamic = plain.stat().st_size, elf.Elf(str(plain)).special[elf.PT_DYNAMIC][1]
    offsets = (
        st.integers(0, 3000)
        | st.integers(dynamic, dynamic + 480)
        | st.integers(size - 2000, size - 8)
    )
    path = damaged(plain, data, offsets)
    assert features.decide(features.Evidence(read_binary(path)))["mkldnn"].state != "on"
    assert linker.resolve(str(path), with_symbols=True)["linking"]["complete"]


@MANY
@given(share=st.floats(0, 1))
def test_a_library_cut_within_its_segments_says_nothing(plain, share):
    end = max(offset + length for _, offset, length, _ in elf.Elf(str(plain)).segments)
    path = plain.with_name("cut.so")
    path.write_bytes(plain.read_bytes()[: int(share * (end - 1))])
    assert {f.state for f in features.decide(features.Evidence(read_binary(path))).values()} == {
        "unknown"
    }


@MANY
@given(data=st.data())
def test_a_damaged_fatbin_gives_images_or_unknown(with_gpu_code, data):
    start, length = elf.Elf(str(with_gpu_code)).sections()[".nv_fatbin"]
    offsets = st.integers(start, start + 200) | st.integers(start, start + length - 8)
    binary = read_binary(damaged(with_gpu_code, data, offsets))
    code = cuda.gpu_code(binary)
    assert code is None or 0 < len(code.machine_code + code.ptx) <= 8
    decided = features.decide(features.Evidence(binary))
    assert cuda.with_versions(decided, binary, [], {})["cuda"].state != "off"


def test_a_container_that_overruns_its_section_is_unknown_not_partly_read(with_gpu_code, tmp_path):
    start, _ = elf.Elf(str(with_gpu_code)).sections()[".nv_fatbin"]
    changed = bytearray(with_gpu_code.read_bytes())
    second = start + 16 + struct.unpack_from("<Q", changed, start + 8)[0]
    struct.pack_into("<Q", changed, second + 8, 1 << 40)
    (tmp_path / "overrun.so").write_bytes(changed)
    assert cuda.gpu_code(read_binary(tmp_path / "overrun.so")) is None


@MANY
@given(at=st.integers(0, 180))
def test_a_marker_is_found_once_wherever_the_chunks_part(tmp_path, monkeypatch, at):
    monkeypatch.setattr(files, "CHUNK", 64)
    (tmp_path / "data").write_bytes(b"\0" * at + b"a needle here" + b"\0" * 50)
    assert files.scan(str(tmp_path / "data"), 0, 10**6, ["needle"]) == {"needle": ["a needle here"]}
