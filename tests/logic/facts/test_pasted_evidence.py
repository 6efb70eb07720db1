"""Each kind of pasted evidence, what it does not say, and how the kinds combine."""

import pytest

from buildcheck.causes.base import Case
from buildcheck.diagnosis.experiments import grading
from buildcheck.errors import TargetError
from buildcheck.facts.pasted import merging, unwrapping
from buildcheck.model.gpu import GpuCode
from buildcheck.model.linking import Shadow
from tests.support import SAMPLES

IMPORT = (
    "Traceback (most recent call last):\n"
    '  File "/env/lib/python3.12/site-packages/mxnet/__init__.py", line 23, in <module>\n'
    "    from .context import Context\n"
)


def read(text, version=None):
    return merging.snapshot(unwrapping.unwrap(text), version, "the text", "-")


def sample(name):
    return (SAMPLES / "pasted" / name).read_text("utf-8")


def known(build):
    return {name: f.state for name, f in build.features.items() if f.state != "unknown"}


def findings(build):
    return {finding.code: finding for finding in grading.findings_of(Case(build, None))}


@pytest.mark.parametrize(
    "text",
    [
        "USE_CUDA = 1\nUSE_MKLDNN := 0  # no AVX here",
        "USE_CUDA = 0\nUSE_MKLDNN ?= 0\nUSE_CUDA = 1\nUSE_MKLDNN ?= 1",
        "USE_CUDA = 1\nUSE_MKLDNN = 0\nifeq ($(OS), Darwin)\nUSE_OPENMP = 0\nendif",
        "make -j $(nproc) \\\n\tUSE_CUDA=1 \\\n\tUSE_MKLDNN=0",
        "(env) me@box:~/mxnet$ make -j8 USE_CUDA=1 USE_MKLDNN=0 2>&1 | tee log",
        "make USE_CUDA=1\n\nUSE_CUDA = 0\nUSE_MKLDNN = 0",
        "make USE_CUDA=1\nUSE_MKLDNN=0\nUSE_CUDA=0",
        "I built it with `make USE_CUDA=1 USE_MKLDNN=0`. Why is it slow?",
        "make -j4 USE_CUDA=1 USE_MK\nLDNN=0",
        "USE_CUDA=1 USE_MKLDNN=0",
        "- **USE\\_CUDA** = 1\n- `USE_MKLDNN=0`",
        "| Option | Value |\n|---|---|\n| `USE_CUDA` | 1 |\n| USE_MKLDNN | 0 |",
        "<table><tr><td>USE_CUDA</td><td>1</td></tr><tr><td>USE_MKLDNN</td><td>0</td></tr></table>",
        "config.mk:71:USE_CUDA = 1\nconfig.mk:99:USE_MKLDNN = 0",
        'RUN cd build && cmake -G "Unix Makefiles" -D USE_CUDA=1 -DUSE_MKLDNN:bool=off .. && make',
        "C:\\mxnet> cmake -DUSE_CUDA=ON ^\n  -DUSE_MKLDNN=OFF ..",
        "cmake -DWITH_CUDA=ON -DCMAKE_BUILD_TYPE=Debug ..\ncmake -DUSE_CUDA=ON -DUSE_MKLDNN=OFF ..",
        "//Build with CUDA support\nUSE_CUDA:BOOL=ON\nUSE_MKLDNN:BOOL=OFF",
        'set(USE_CUDA ON CACHE BOOL "")\nset(USE_MKLDNN OFF CACHE BOOL "")\n# set(USE_S3 ON)',
        "[✔ CUDA, ✖ MKLDNN, ✖ SSE, ✖ PROFILER]",
        "{'CUDA': ✔ CUDA, 'ONEDNN': ✖ ONEDNN}",
        "| CUDA | ✔ |\n| MKLDNN | ✖ |",
        ">>> f.is_enabled('CUDA')\nTrue\n>>> f.is_enabled('MKLDNN')\nFalse",
    ],
)
def test_ways_to_state_the_same_build(text):
    assert known(read(text)) == {"cuda": "on", "mkldnn": "off"}


@pytest.mark.parametrize(
    "aside",
    [
        "should I try USE_MKLDNN=1?",
        "USE_MKLDNN=1 is what the manual has",
        "USE_MKLDNN=1?",
        "Maybe make USE_MKLDNN=1 helps.",
        "Is it make USE_MKLDNN=1 that I need?",
        "Please make sure USE_MKLDNN=1 is set.",
        "I didn't run make USE_MKLDNN=1.",
        "# USE_MKLDNN = 1",
        "# make USE_MKLDNN=1",
        "<!-- For example:\nmake USE_MKLDNN=1\n-->",
        "✔ CUDA is installed",
        "Would MXNet 1.6.0 be faster?",
        "$ ldd /usr/bin/ffmpeg\n\tlibcudart.so.10.0 => not found",
    ],
)
def test_asides_state_nothing(aside):
    assert read(f"USE_S3 = 0\n\n{aside}\n") == read("USE_S3 = 0")


@pytest.mark.parametrize(
    ("text", "version", "option", "states"),
    [
        ("make USE_MKLDDN=1", None, "USE_MKLDDN", {}),
        ("make use_cuda=1", None, "use_cuda", {}),
        ("make USE_MKLDNN=ON", "1.6.0", "USE_MKLDNN", {"mkldnn": "off"}),
        ("DEBUG = true\nUSE_S3 = OFF", None, "DEBUG", {"debug": "off", "s3": "off"}),
        ("make USE_CUDA=0 USE_NCCL=1", None, "USE_NCCL", {"cuda": "off", "nccl": "off"}),
        ("make USE_MKLDNN=1", "1.1.0", "USE_MKLDNN", {"mkldnn": "off", "int64": "off"}),
        ("make USE_BLAS=open", None, "USE_BLAS", {}),
        ("make CMAKE_BUILD_TYPE=Debug", None, "CMAKE_BUILD_TYPE", {}),
        ("cmake -DUSE_CUDA=0 -DUSE_CUDNN=1", None, "USE_CUDNN", {"cuda": "off", "cudnn": "off"}),
        ("cmake -DUSE_LIBJPEG_TURBO=ON", "1.9.1", "USE_LIBJPEG_TURBO", {"turbojpeg": "off"}),
        ("cmake -DUSE_LIBJPEG_TURBO=ON", None, "USE_LIBJPEG_TURBO", {}),
        ("cmake -DUSE_ONEDNN=ON", "1.9.1", "USE_ONEDNN", {}),
        ("cmake -DUSE_MKLDNN=OFF", "2.0.0", "USE_MKLDNN", {}),
        ("cmake -DUSE_BLAS=atlas", "1.4.1", "USE_BLAS", {"int64": "on"}),
        ("cmake -DUSE_BLAS=openblas", "1.6.0", "USE_BLAS", {}),
        ("cmake -DMXNET_CUDA_ARCH=7.0", "1.5.0", "MXNET_CUDA_ARCH", {}),
        ("cmake -DDEBUG=1", None, "DEBUG", {}),
        ("cmake -DCMAKE_BUILD_TYPE=debug", None, "CMAKE_BUILD_TYPE", {}),
    ],
)
def test_ignored_options_are_named_and_set_nothing_on(text, version, option, states):
    build = read(text, version)
    assert findings(build)["option-ignored"].subjects == (option,)
    stated = known(build) | {"blas": build.blas.vendor}
    for name in build.pasted.defaults:
        stated[name] = "unknown"
    assert {name: value for name, value in stated.items() if value != "unknown"} == states
    assert build.gpu_code is None


@pytest.mark.parametrize(
    ("text", "version"),
    [
        ("cmake -DUSE_LIBJPEG_TURBO=ON -DUSE_ONEDNN=ON", "2.0.0"),
        ("cmake -DUSE_MKL_IF_AVAILABLE=OFF -DUSE_MKLDNN=ON", "1.5.0"),
        ("BLAS:STRING=Open\nUSE_BLAS:UNINITIALIZED=mkl\nUSE_OPENCL:BOOL=OFF", "1.8.0"),
        ("make USE_HDFS=1 USE_CUDNN_PATH=/opt USE_KEY32=1 USE_OPENCV=OFF", "1.5.0"),
    ],
)
def test_sound_options_are_not_called_ignored(text, version):
    assert read(text, version).pasted.ignored_options == ()


def test_use_blas_overrides_blas():
    build = read("cmake -DBLAS=Atlas -DUSE_BLAS=open ..", "1.6.0")
    assert (build.blas.vendor, findings(build)["option-ignored"].subjects) == (
        "openblas",
        ("BLAS",),
    )


@pytest.mark.parametrize(
    ("text", "code"),
    [
        ('cmake -DMXNET_CUDA_ARCH="7.5+PTX;7.0" ..', GpuCode(("7.0", "7.5"), ("7.5",))),
        ('make CUDA_ARCH="-gencode arch=compute_70,code=sm_70"', GpuCode(("7.0",))),
        (
            "USE_CUDA = 1\nCUDA_ARCH := -gencode arch=compute_60,code=sm_60\n"
            "CUDA_ARCH += -gencode\narch=compute_70,code=[sm_70,compute_70]",
            GpuCode(("6.0", "7.0"), ("7.0",)),
        ),
        ("cmake -DMXNET_CUDA_ARCH=Auto ..", None),
        ('cmake -DMXNET_CUDA_ARCH="7.0;Turing" ..', None),
    ],
)
def test_gpu_architectures(text, code):
    assert read(text).gpu_code == code


@pytest.mark.parametrize(
    ("version", "states"),
    [
        ("1.5.0", {"debug": "on"}),
        ("1.6.0", {"debug": "on", "openmp": "off"}),
        ("2.0.0", {"openmp": "off"}),
        (None, {}),
    ],
)
def test_flags_are_believed_only_where_they_are_right(version, states):
    assert known(read("[✖ OPENMP, ✔ DEBUG]", version)) == states


def test_lost_check_marks_say_nothing():
    build = read(sample("features-one-line.txt").encode("cp1252", "replace").decode())
    assert (known(build), build.version, build.pasted.lost_marks) == ({}, "1.9.1", True)


def test_a_feature_list_beats_the_options():
    build = read("cmake -DUSE_CUDA=ON -DUSE_CUDNN=ON ..\n\n[✔ CUDA, ✖ CUDNN]")
    assert (build.state("cudnn"), build.contradicted_options) == ("off", ("USE_CUDNN=ON",))


@pytest.mark.parametrize(
    ("text", "version", "both"),
    [
        ("[✔ CUDA]\n[✖ CUDA]", None, ("CUDA on", "CUDA off")),
        ("MXNet 1.5.0 and MXNet 1.6.0\nUSE_S3 = 0", None, ("1.5.0", "1.6.0")),
        (sample("diagnose-python2.txt") + sample("diagnose-1.5.0-wheel.txt"), None, ("1.1", "1.5")),
        (sample("features-one-line.txt"), "1.8.0", ("1.9.1", "1.8.0")),
        ("make USE_CUDA=1\ncmake -DUSE_CUDA=OFF", None, ("USE_CUDA=1", "USE_CUDA=OFF")),
        ("USE_S3 = 0", "latest", ("latest", "not a version")),
    ],
    ids=["lists", "prose", "reports", "option", "systems", "no-version"],
)
def test_contradictions_name_both_sides(text, version, both):
    with pytest.raises(TargetError) as refusal:
        read(text, version)
    assert all(side in str(refusal.value) for side in both)


def test_versions_that_do_not_contradict():
    assert read("MXNet 1.4.1 was fine.\n" + sample("features-one-line.txt")).version == "1.9.1"
    assert read("MXNet 1.5.0 and MXNet 1.6.0\nUSE_S3 = 0", "1.6.0").version == "1.6.0"
    assert read("MXNet 1.5\nUSE_S3 = 0", "1.5.1").version == "1.5.1"


def test_a_wheel_is_a_distribution_unless_it_is_the_comparison():
    build = read("pip install mxnet-cu101mkl==1.6.0")
    assert (build.distribution, build.origin) == ("mxnet-cu101mkl==1.6.0", "wheel")
    assert (build.features["cuda"].version, build.state("mkldnn")) == ("10.1", "on")
    build = read("Slower than mxnet-cu101mkl==1.6.0.\n\nmake USE_S3=0")
    assert (build.distribution, build.origin, known(build)) == (None, "source", {"s3": "off"})


def test_two_listed_wheels_overlap():
    build = read("mxnet        1.6.0\nmxnet-cu101  1.5.0")
    assert (build.overlapping, build.version) == (("mxnet-cu101==1.5.0", "mxnet==1.6.0"), None)


def test_the_drivers_cuda_version_is_not_the_builds():
    assert read("USE_CUDA = 1\nCUDA Version: 11.4").features["cuda"].version is None
    assert read(sample("issue-with-make-options.md")).features["cuda"].version == "10.0"


def test_diagnose_output_gives_the_machine_but_no_name_or_secret():
    build = read(sample("diagnose-python2.txt") + 'OMP_NUM_THREADS="4"\nMXNET_TOKEN="hush"\n')
    assert build.variables == {"MXNET_TOKEN": None, "OMP_NUM_THREADS": "4"}
    assert (build.python_version, build.interpreter.pip_version) == ("2.7.18", "19.2.3")
    assert build.library == f"{build.package}/libmxnet.so"
    assert (build.architecture, build.pasted.cpu_model) == ("x86_64", "AMD EPYC")
    assert (build.pasted.cpu_flags[0], build.pasted.cpu_flags[-1]) == ("fpu", "fsrm")
    assert "'vm'" not in repr(build) and "hush" not in repr(build)


def test_diagnose_output_cut_short_says_only_what_it_shows():
    start = sample("diagnose-1.5.0-wheel.txt").partition("Version      : 1.5.0")[0]
    assert (read(start).failure, read(start).version) == (None, None)
    assert read(start + "Illegal instruction (core dumped)").failure.message == "killed by SIGILL"
    assert read(start + "No MXNet installed.").failure.kind == "absent"
    assert read(start + "Version      : 1.5.0\nSegmentation fault").failure is None


@pytest.mark.parametrize(
    ("text", "kind", "message"),
    [
        (IMPORT + "ModuleNotFoundError: No module named 'distutils'", "error", "'distutils'"),
        ("ModuleNotFoundError: No module named 'mxnet'", "absent", "'mxnet'"),
        (">>> import mxnet\nSegmentation fault: 11", "crash", "killed by SIGSEGV"),
        ("With MXNet:\nrun.sh: line 3:  812 Illegal instruction  python t.py", "crash", "SIGILL"),
        ("import mxnet\nOSError: libgomp.so.1: cannot open shared object file", "error", "libgomp"),
    ],
)
def test_import_failures(text, kind, message):
    failure = read(text).failure
    assert failure.kind == kind and message in failure.message


@pytest.mark.parametrize(
    "text",
    [
        IMPORT.replace("mxnet", "torch")
        + "OSError: libcudart.so.9.0: cannot open shared object file",
        IMPORT.replace("__init__", "ndarray/ndarray") + "mxnet.base.MXNetError: out of memory",
        "$ python train.py\nSegmentation fault (core dumped)",
        ">>> import tensorflow\nIllegal instruction (core dumped)",
    ],
)
def test_other_failures_are_not_import_failures(text):
    assert read(f"MXNet 1.6.0\nUSE_S3 = 0\n\n{text}").failure is None


def test_what_the_loader_says():
    build = read(sample("traceback-missing-library.txt"))
    assert [library.name for library in build.linking.missing] == ["libcudart.so.10.1"]
    assert (build.python_version, build.numpy_version) == ("3.7.6", "1.18.1")
    assert not build.linking.complete
    said = read(IMPORT + "OSError: /m/libmxnet.so: undefined symbol: _ZN2cv3Mat4freeEv\nThanks")
    assert said.linking.undefined[0].name == "_ZN2cv3Mat4freeEv"
    said = read(IMPORT + "OSError: /m/libmxnet.so: wrong ELF class: ELFCLASS64")
    assert said.linking.foreign[0].path == "/m/libmxnet.so"


def test_ldd_output():
    build = read(sample("ldd-source-build.txt"))
    assert {library.name: library.versions for library in build.linking.missing} == {
        "libcudart.so.10.1": (),
        "libcudnn.so.7": (),
        "libstdc++.so.6": ("GLIBCXX_3.4.26",),
    }
    assert build.linking.complete and build.linking.undefined[0].name.endswith("3cpuEEE")
    assert (known(build), build.blas.vendor) == ({"cuda": "on", "cudnn": "on"}, "openblas")
    assert build.failure.kind == "error"


def test_shadows():
    script = 'Traceback (most recent call last):\n  File "/w/mxnet.py", line 2, in <module>\n'
    build = read(script + "AttributeError: module 'mxnet' has no attribute 'nd'")
    assert build.shadow == Shadow("script", "/w/mxnet.py", None)
    build = read(sample("diagnose-1.5.0-wheel.txt").replace("['/", "['/opt/libmxnet.so', '/"))
    assert (build.shadow.by, build.library) == ("LD_LIBRARY_PATH", "/opt/libmxnet.so")


def test_tensorflows_log_is_not_held_against_mxnet():
    build = read(sample("tensorflow-loader.log") + "\n" + sample("diagnose-1.5.0-wheel.txt"))
    assert (build.failure, build.linking.missing, build.state("cuda")) == (None, (), "off")
    found = findings(build)
    assert all(finding.kind != "blocker" for finding in found.values())
    assert "TensorFlow" in found["library-missing"].summary
    advice = " ".join(found["library-missing"].fix)
    assert 'LD_LIBRARY_PATH="$CONDA_PREFIX/lib' in advice and "rebuild" not in advice


def test_only_what_is_unstated_is_left_to_suspect():
    stated = "cuDNN 7.6\nmake USE_CUDA=1 USE_CUDNN=1 USE_OPENCV=0 DEBUG=0"
    left = findings(read(stated))["left-to-suspect"].subjects
    assert left == ("GPU architectures", "which BLAS loads", "input pipeline")
    assert "left-to-suspect" not in findings(read(sample("tensorflow-loader.log")))
    assert "left-to-suspect" not in findings(read(sample("diagnose-import-fails.txt")))
