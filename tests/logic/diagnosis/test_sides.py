"""What is not alike between two sides, and how a report shows and hides it."""

import msgspec
import pytest
from msgspec.structs import replace

import buildcheck
from buildcheck.diagnosis import sides
from buildcheck.facts import saved
from buildcheck.model.process import HoldingProcess
from buildcheck.model.results import Difference
from buildcheck.model.workload import SideWork
from buildcheck.privacy import redaction
from buildcheck.render import formats
from buildcheck.targets import from_options, shell
from tests.logic.reporting import on_screen, text_of
from tests.logic.simulation import HOST, build
from tests.support import SAMPLES

SERVED = saved.load(SAMPLES / "workload/served-model.json")
PROCESS = HoldingProcess(pid=7, program="/usr/bin/java", library="/lib/libmxnet.so")


def test_only_what_is_known_on_both_sides_differs():
    ours = SideWork(side="target", seconds=1, batch_size=32, dtype="float32", layout="NCHW")
    theirs = SideWork(side="reference", seconds=2, batch_size=64, dtype="float32", threads=4)
    assert sides.not_alike(build(), build(), [ours, theirs]) == (
        Difference("batch size", "32", "64"),
    )


def test_a_process_differs_from_the_shell_in_variables_cpus_and_limits():
    server = build(
        process=PROCESS,
        variables={"OMP_NUM_THREADS": "1", "MXNET_TOKEN": None, "PYTHONPATH": "/srv"},
        host=replace(HOST, allowed_cpus=2, cpu_quota=1.5),
        limits={"address_space": 9},
    )
    assert [(d.what, d.target, d.reference) for d in sides.not_alike(server, build(), [])] == [
        ("usable CPUs", "2", "8"),
        ("CPU quota", "1.5", "none"),
        ("OMP_NUM_THREADS", "1", "unset"),
        ("MXNET_TOKEN", "set", "unset"),
        ("address_space limit", "9", "unset"),
    ]
    assert sides.not_alike(server, build(host=None), []) == ()  # a wheel's stored facts


@pytest.mark.parametrize("suffix", ["", ".md", ".html"])
def test_what_is_not_alike_comes_before_the_ratio(suffix):
    result = replace(SERVED, not_alike=(Difference("layout", "NHWC", "NCHW"),))
    text = text_of(formats.exported(result, suffix)) if suffix else on_screen(result, False)
    text = " ".join(text.split())
    assert text.index("Not alike: layout (NHWC against NCHW)") < text.rindex("inference takes")


@pytest.mark.parametrize(
    "options",
    [
        {"command": "python zorg.py --customer 'xyzzy inc'", "step": "plugh \\d"},
        {"command": "./zorg xyzzy", "against_command": "java quux.jar plugh"},
        {"module": "zorg.quux", "against_workload": "plugh.py", "workload_args": ["xyzzy"]},
    ],
)
def test_a_report_hides_commands_modules_and_their_arguments(options):
    request = from_options.request(options)
    other = request.against_workload and request.against_workload.title
    run = replace(SERVED.workload, title=request.workload.title, against_title=other)
    result = replace(SERVED, workload=run, command=shell.repeating("diagnose", request))
    if "against_command" in options:
        result = replace(result, reference=replace(result.reference, spec=other, framework=None))
    hidden = redaction.redacted(result)
    text = msgspec.json.encode(hidden).decode()
    assert not [word for word in ("zorg", "quux", "plugh", "xyzzy") if word in text]
    assert redaction.redacted(hidden) == hidden


def test_the_gate_passes_no_saved_result_of_another_framework(tmp_path):
    result = replace(SERVED, target=replace(SERVED.target, framework="pytorch", version="2.1"))
    (path := tmp_path / "torch.json").write_bytes(msgspec.json.encode(result))
    with pytest.raises(buildcheck.BuildcheckError, match=r"this is PyTorch 2\.1"):
        buildcheck.check(path)
