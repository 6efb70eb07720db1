"""The agent's sampler on small compiled loops, in both of its ways, and without MXNet."""

import errno
import os
import subprocess
import sys
import time
import tracemalloc

import msgspec
import pytest
from buildcheck.probes.native import addresses, perf_events, sampler, threads

from buildcheck.facts.symbols import shortened
from buildcheck.model.facts import Snapshot
from buildcheck.model.hotspots import GENERATED, SYSTEM
from buildcheck.profiles import native
from tests.compiling import library
from tests.support import need_program, runs_x86_wheels

pytestmark = runs_x86_wheels
SOURCE = r"""
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>
static __attribute__((noinline)) void hidden() { for (;;) asm volatile(""); }
extern "C" {
void spin() { for (;;) asm volatile(""); }
void spin_unnamed() { hidden(); }
void doze() { for (;;) usleep(100000); }
void fault() {
    for (long size = 1 << 20;;) {
        char *pages = (char *)mmap(0, size, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        for (long at = 0; at < size; at += 4096) ((volatile char *)pages)[at] = 1;
        munmap(pages, size);
    }
}
void generate() {
    void *code = mmap(0, 4096, PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(code, "\xeb\xfe", 2);
    ((void (*)())code)();
}
void spin_in_child() { usleep(10000); if (fork()) pause(); else spin(); }
}
"""
PROGRAM = """
import ctypes, sys, threading
for _ in range(4):
    threading.Thread(target=threading.Event().wait).start()
work = ctypes.CDLL(sys.argv[1])[sys.argv[2]]
print(flush=True)
work()
"""


@pytest.fixture(scope="module")
def stripped(tmp_path_factory):
    return library(tmp_path_factory.mktemp("sampled") / "libwork.so", SOURCE, "-O1", "-s")


def refuse(*arguments):
    raise OSError(errno.EPERM, os.strerror(errno.EPERM))


@pytest.fixture(params=["perf_event_open", "stop and read"])
def way(request, monkeypatch):
    if request.param == "stop and read":
        monkeypatch.setattr(perf_events, "open_event", refuse)
        return
    try:
        perf_events.Event(os.getpid(), 10**6).close()
    except OSError:
        pytest.skip("this machine forbids perf_event_open")


def sampled(path, function):
    command = [sys.executable, "-c", PROGRAM, path, function]
    with subprocess.Popen(command, stdout=subprocess.PIPE, start_new_session=True) as process:
        try:
            process.stdout.readline()
            sampling = sampler.Sampler(process.pid, 0.001)
            sampling.start()
            time.sleep(10 * sampler.NEW_PROCESSES_EVERY)  # so that finding a child is a small part
            while sampling.looks < 150 and not sampling.error:
                time.sleep(0.05)
            sampling.stop()
            recording = msgspec.convert(sampling.recording(), native.Recording)
        finally:
            os.killpg(process.pid, 9)
    wanted = sorted({site.address for site in recording.sites if site.path == str(path)})
    names = addresses.function_names(str(path), wanted)
    symbols = {(str(path), at): name for at, name in zip(wanted, names, strict=True)}
    return native.profile([recording], native.Naming(Snapshot(spec="work"), symbols), calls=1)


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        ("spin", ("libwork", "libwork.so", "spin")),
        ("spin_unnamed", ("libwork", "libwork.so", None)),
        ("spin_in_child", ("libwork", "libwork.so", "spin")),
        ("generate", (GENERATED, GENERATED, None)),
        ("doze", ("sleeping", SYSTEM, "doze")),
    ],
)
def test_the_time_is_found_where_it_is_spent_beside_idle_threads(stripped, way, function, expected):
    profile = sampled(stripped, function)
    assert profile.share(lambda spot: (spot.part, spot.library, spot.symbol) == expected) > 0.6


def test_page_faults_are_the_systems_time(stripped, way):
    profile = sampled(stripped, "fault")
    assert profile.share(lambda spot: spot.part == native.IN_KERNEL) > 0.5
    assert profile.faults > 1000


def test_with_neither_way_the_error_names_both(monkeypatch):
    monkeypatch.setattr(perf_events, "open_event", refuse)
    monkeypatch.setattr(threads, "position", refuse)
    with pytest.raises(OSError, match=r"perf_event_open: Operation not .*; /proc/PID/syscall: "):
        sampler.Sampler(os.getpid(), 0.001)


def test_a_large_symbol_table_is_read_in_pieces(tmp_path):
    count, name = 40_000, "f" * 300
    source = tmp_path / "many.s"
    functions = (
        f".type {name}{n},@function\n{name}{n}: ret\n.size {name}{n},1\n" for n in range(count)
    )
    source.write_text("".join(functions))
    path = str(library(tmp_path / "libmany.so", "", source))
    listed = subprocess.check_output([need_program("nm"), "-p", path], text=True)
    address = next(int(row[:16], 16) for row in listed.splitlines() if row.endswith("f37777"))
    tracemalloc.start()
    try:
        assert addresses.function_names(path, [address]) == [f"{name}37777"]
        assert tracemalloc.get_traced_memory()[1] < os.path.getsize(path) / 10
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("symbol", "short"),
    [
        ("sgemm_kernel_HASWELL", "sgemm_kernel_HASWELL"),
        ("inflate.part.0", "inflate"),
        ("_ZN5mxnet11on_exit_apiEv", "on_exit_api"),
        ("_ZN5mxnet2op10im2col_cpuIfEEvPKT_ii._omp_fn.3", "im2col_cpu"),
        ("_ZNK2cv3Mat5cloneEv", "cv::Mat::clone"),
        ("_ZN12_GLOBAL__N_14LoopclEi", "Loop::operator()"),
        ("_Znwm", "operator new"),
        (
            "_ZN5mxnet2op8mxnet_op6KernelINS1_11op_with_reqINS0_10mshadow_op3mulELi1EEEN7mshadow3cpu"
            "EE6LaunchIJPfEEEbmDpT_",
            "Kernel<mul>::Launch",
        ),
    ],
)
def test_names_are_shortened(symbol, short):
    assert shortened(symbol) == short
