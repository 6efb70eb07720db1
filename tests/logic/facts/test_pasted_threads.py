"""A thread holds advice, other projects, earlier attempts and mended faults. None is the build."""

import pytest
from msgspec.structs import replace

from buildcheck.errors import TargetError
from buildcheck.facts import catalogue
from tests.logic.facts.test_pasted_evidence import IMPORT, findings, known, read, sample

NO_FILE = "cannot open shared object file: No such file or directory"
NO_KERNEL = "no kernel image is available for execution on the device"


@pytest.mark.parametrize("width", [60, 72, 80, 100, 120, 132, 160])
@pytest.mark.parametrize("last", ["USE_BLAS=openblas", "USE_CUDNN=1", "USE_CUDA_PATH=/opt/cuda"])
@pytest.mark.parametrize("below", ["Cheers", "but it crawls.", "I see no error.", "[✖ NCCL]"])
def test_a_line_as_long_as_a_terminal_is_wide_keeps_its_end(width, last, below):
    line = f"make {last}".replace(" ", " " * (width - len(last) - 4))
    name, value = last.split("=")
    assert read(f"{line}\n{below}").build_options == {name: value}
    assert read(f"{line}\n{below}\n\n{line.replace('make    ', 'make -j8')}").build_options == {
        name: value
    }


@pytest.mark.parametrize("cut", range(1, 16))
def test_a_lone_line_that_was_cut_is_rejoined(cut):
    line = "USE_BLAS=openblas".rjust(76 + cut)
    assert read(f"make{line[:76]}\n{line[76:]}").blas.vendor == "openblas"


@pytest.mark.parametrize(
    "cue",
    [
        "Would you run this for me?",
        "@ann: please recompile using",
        "You may want to build it like so:",
        "Thanks. Try these settings.",
        "A colleague told me to use:",
        "Should I go for the following?",
    ],
)
@pytest.mark.parametrize(
    "advice",
    [
        "```sh\nmake DEBUG=1\n```",
        "\n    cd mxnet\n    make clean\n    make -j4 DEBUG=1",
        "```\nUSE_CUDA = 1\nDEBUG = 1\n```",
        "pip install mxnet-cu101==1.6.0",
    ],
)
def test_what_the_line_above_proposes_is_no_fact(cue, advice):
    assert read(f"[✖ NCCL]\n\n{cue}\n{advice}\n") == read("[✖ NCCL]")


@pytest.mark.parametrize(
    "above",
    [
        "Why does this build crawl?",
        "I am trying to find the cause. I built with:",
        "Please help. My command:",
        "Should I try the wheel?",
        "As the docs recommend, I built it with:",
        "Please try:\n```\nmake USE_S3=0\n```\nMine was:",
    ],
)
def test_other_lines_above_take_nothing_away(above):
    assert known(read(f"{above}\n```\nmake DEBUG=1\n```")) == {"debug": "on"}


def test_advice_alone_is_refused_as_such():
    with pytest.raises(TargetError, match="only suggested"):
        read("Could you try this?\n```\nmake DEBUG=1\n```")


@pytest.mark.parametrize(
    ("text", "states"),
    [
        ("make DEBUG=1 USE_S3=1\nI then recompiled:\nmake USE_S3=0", {"s3": "off"}),
        ("make DEBUG=1\nmake clean\nmake USE_S3=0", {"s3": "off"}),
        ("make DEBUG=1\nLater I rebuilt it.\nmake -j4", {}),
        ("make USE_S3=1\nI rebuilt with CMake:\ncmake -DUSE_S3=OFF ..", {"s3": "off"}),
        ("Node A:\nmake USE_S3=0 DEBUG=1\nNode B:\nmake USE_S3=0", {"s3": "off"}),
    ],
)
def test_builds_are_not_merged(text, states):
    build = read(text)
    assert known(build) == states
    assert findings(build)["left-to-suspect"].subjects[0] == "which build is meant"


@pytest.mark.parametrize("clean", ["", "make clean && "])
def test_two_builds_that_disagree_are_a_contradiction(clean):
    with pytest.raises(TargetError, match="USE_MKLDNN=0 and another USE_MKLDNN=1"):
        read(f"Node A:\n{clean}make USE_MKLDNN=0\nNode B:\n{clean}make USE_MKLDNN=1")


def test_installing_is_no_second_build():
    build = read("make USE_S3=0 DEBUG=1\nmake install USE_S3=0\nmake -j2")
    assert (known(build), build.pasted.doubts) == ({"s3": "off", "debug": "on"}, {})


@pytest.mark.parametrize(
    "other",
    [
        "cd zlib/build && cmake -DCMAKE_BUILD_TYPE=Debug ..",
        "cmake -DCMAKE_BUILD_TYPE=Debug ~/src/zlib",
        "make -C jemalloc DEBUG=1",
        "First I compiled OpenCV:\ncmake -DCMAKE_BUILD_TYPE=Debug ..",
        "cd mxnet/3rdparty/tvm/build\ncmake -DUSE_CUDA=ON ..",
        "git clone https://example.org/x/xgboost\ncmake -DUSE_CUDA=ON ..",
        "cmake -DUSE_CUDA=ON -DUSE_DISTRIBUTED=OFF ..",
        "USE_CUDA=1 USE_MKLDNN=0 python setup.py develop",
    ],
)
@pytest.mark.parametrize("own", ["make USE_S3=0", "cmake -DUSE_S3=OFF .."])
def test_another_projects_command_is_not_mxnets(other, own):
    build = read(f"{other}\ncd ~/mxnet\n{own}")
    assert (known(build), build.pasted.doubts) == ({"s3": "off"}, {})
    with pytest.raises(TargetError, match="nothing recognisable"):
        read(other)


@pytest.mark.parametrize(
    "above", ["cd ~/work/dl", "I built OpenCV first, then ran", "cd pytorch\ncd ../mxnet/build"]
)
def test_mxnets_command_is_found_in_any_folder(above):
    assert known(read(f"{above}\nmake USE_CUDA=1")) == {"cuda": "on"}


@pytest.mark.parametrize(
    "text",
    [
        "ImportError: No module named mxnet\nSuccessfully installed mxnet-1.6.0",
        f"{IMPORT}OSError: libgomp.so.1: {NO_FILE}\n$ apt-get install libgomp1\n[✖ CUDA]",
        ">>> import mxnet\nIllegal instruction\nI rebuilt it.\n>>> mxnet.__version__\n'1.6.0'",
    ],
)
def test_a_mended_failure_is_over(text):
    build = read(text)
    assert (build.failure, build.linking.missing) == (None, ())


def test_a_failure_stands_until_it_is_seen_mended():
    failure = f"{IMPORT}OSError: libgomp.so.1: {NO_FILE}\n"
    assert read(failure + "$ pip install mxnet\nSuccessfully installed mxnet-1.6.0").failure
    assert read("[✖ CUDA]\n$ pip install -U numpy\n" + failure).failure
    found = findings(read(failure + "\n[✖ CUDA]"))
    assert found["library-missing"].kind == "blocker"
    assert found["left-to-suspect"].subjects == ("whether the import still fails",)


@pytest.mark.parametrize(
    "text",
    [
        f"OSError: libsndfile.so.1: {NO_FILE}",
        f"And PyTorch says\nOSError: libcudart.so.10.1: {NO_FILE}",
        f'If you see "OSError: libcudart.so.10.1: {NO_FILE}", install CUDA.',
        "My TensorFlow script ends in\nIllegal instruction (core dumped)",
        f"With torch I get\nRuntimeError: CUDA error: {NO_KERNEL}",
        "ImportError Traceback (most recent call last)\n----> 1 from mxnet import nope\n\n"
        "ImportError: cannot import name 'nope'",
    ],
)
def test_other_programs_errors_are_not_mxnets(text):
    build = read(f"MXNet 1.6.0\nUSE_S3 = 0\n\n{text}")
    assert (build.failure, build.pasted.lacks_gpu_code) == (None, False)


def test_a_crash_is_mxnets_only_if_someone_says_so():
    crash = "$ python serve.py\nIllegal instruction (core dumped)"
    with pytest.raises(TargetError, match="nothing recognisable"):
        read(crash)
    assert read(crash, "1.6.0").failure.message == "killed by SIGILL"


def test_what_cmake_did_not_find_is_off():
    asked = "cmake -DUSE_CUDA=ON -DUSE_CUDNN=ON -DUSE_NCCL=ON ..\n"
    lacking = "-- Could NOT find CUDNN (missing: CUDNN_LIBRARY)\n  Could not find NCCL libraries\n"
    build = read(asked + lacking)
    assert known(build) == {"cuda": "on", "cudnn": "off", "nccl": "off"}
    assert build.contradicted_options == ("USE_CUDNN=ON", "USE_NCCL=ON")
    assert "install cuDNN" in findings(build)["cudnn-missing"].fix[0]
    assert read(asked + lacking + "-- Found CUDNN: /usr/lib/libcudnn.so").state("cudnn") == "on"
    assert read(asked + lacking + asked).state("cudnn") == "on"


def test_no_kernel_image_is_a_blocker():
    build = read(f"pip install mxnet-cu102==1.7.0\nmxnet.base.MXNetError: {NO_KERNEL}")
    assert findings(build)["gpu-arch-unsupported"].kind == "blocker"
    asked = findings(replace(build, gpu_arch="8.6"))
    assert "mxnet-cu11" in asked["gpu-arch-unsupported"].fix[0] and len(asked) == 1


@pytest.mark.parametrize(
    ("text", "arch", "too_old"),
    [
        ("CUDA 10.0\nmake USE_CUDA=1", "8.0", True),
        ("CUDA 11.0\nmake USE_CUDA=1", "8.6", False),
        ("make USE_S3=0", "8.0", False),
    ],
)
def test_an_unanswered_gpu_question_is_said_to_be(text, arch, too_old):
    found = findings(replace(read(text), gpu_arch=arch))["gpu-arch-unknown"]
    assert (found.kind, found.subjects, bool(found.details)) == ("note", (arch,), too_old)
    assert "gpu-arch-unknown" not in findings(read(text))


COLAB = "Traceback (most recent call last)\n----> 2 import mxnet\n\n6 frames\n\n"


@pytest.mark.parametrize(
    ("text", "code", "subject"),
    [
        (f"{COLAB}OSError: libnvrtc.so.11.2: {NO_FILE}", "library-missing", "libnvrtc.so.11.2"),
        (
            f"{COLAB}AttributeError: module 'numpy' has no attribute 'bool'",
            "numpy-incompatible",
            "numpy",
        ),
        (
            "It says OSError: /e/libmxnet.so: undefined symbol: dgemm_. Why?",
            "symbol-undefined",
            "dgemm_",
        ),
        (
            f'MXNet stops at "OSError: libcudnn.so.8: {NO_FILE}".',
            "library-missing",
            "libcudnn.so.8",
        ),
        (
            f"{IMPORT}OSError: libgomp.so.1: 无法打开共享对象文件: 没有那个文件或目录",
            "library-missing",
            "libgomp.so.1",
        ),
        (
            f"{IMPORT}OSError: libgomp.so.1: Kann die Shared-Object-Datei nicht öffnen",
            "library-missing",
            "libgomp.so.1",
        ),
    ],
)
def test_errors_as_people_paste_them(text, code, subject):
    assert findings(read(text))[code].subjects == (subject,)


def test_edits_to_config_mk():
    build = read(
        "echo 'USE_CUDA = 1' >> config.mk && echo USE_NCCL=0 | tee -a make/config.mk\n"
        "sed -i -e 's/USE_MKLDNN =.*/USE_MKLDNN = 0/g' -e 's|DEBUG = 0|DEBUG = 1|' config.mk\n"
        "# echo USE_S3=1 >> config.mk\necho USE_OPENCV=0 >> notes.txt"
    )
    assert known(build) == {"cuda": "on", "nccl": "off", "mkldnn": "off", "debug": "on"}


@pytest.mark.parametrize(
    "before",
    [
        "Found existing installation: mxnet 1.5.0\n  Successfully uninstalled mxnet-1.5.0",
        "$ pip list\nmxnet-mkl  1.5.0\n$ pip uninstall -y mxnet-mkl",
    ],
)
def test_an_uninstalled_wheel_is_gone(before):
    build = read(f"{before}\nSuccessfully installed mxnet-cu102-1.8.0")
    assert (build.version, build.distribution) == ("1.8.0", "mxnet-cu102==1.8.0")


def test_arm_gets_no_x86_option():
    build = read("Architecture: aarch64\n>>> import mxnet\nIllegal instruction")
    advice = " ".join(findings(build)["illegal-instruction"].fix)
    assert "-mcpu" in advice and "F16C" not in advice


@pytest.mark.parametrize(("system", "name"), [("Darwin", "macOS"), ("Windows", "Windows")])
def test_linux_wheels_are_no_reference_elsewhere(system, name):
    build = read(f"-----System Info-----\nsystem       : {system}\n[✖ MKLDNN]", "1.6.0")
    match = catalogue.match(build)
    assert (match.wheel, catalogue.alike(build)) == (None, []) and name in match.reason


def test_a_library_that_lacks_a_function_did_load():
    found = findings(read(IMPORT + "AttributeError: /m/libmxnet.so: undefined symbol: MXNewCall"))
    assert list(found) == ["import-failed"] and "MXNewCall" in found["import-failed"].details[0]
    assert "library loads" in found["import-failed"].summary


def test_tensorflows_log_is_not_called_mxnet():
    assert read(sample("tensorflow-loader.log")).title == "TensorFlow's log"
