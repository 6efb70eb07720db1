"""ssh: targets against a real sshd on loopback, and exec: targets through real commands."""

import os
import shlex
import shutil
import signal
import sys
import uuid

import pytest

from buildcheck.targets.machines.connections import Machines
from buildcheck.targets.machines.remote import Access, Exec
from tests.limited import in_private_mounts
from tests.live.test_isolation import ALONE, LOOP
from tests.outside import Outside
from tests.sshd import sshd_fixture  # noqa: F401
from tests.support import (
    NO_THREAD_SWEEP,
    buildcheck,
    codes,
    document,
    error_line,
    finding,
    marked,
    need_python,
    runs_x86_wheels,
    started,
    statuses,
    wait_for,
)

pytestmark = runs_x86_wheels


@pytest.fixture(scope="module")
def native(sshd):
    return sshd.node("native", "mxnet-native==1.8.0.post0", before="echo Welcome; printf 'no end'")


@pytest.mark.timed
def test_the_reference_is_sent_over_and_nothing_stays(sshd, native):
    result = document(
        "diagnose", native, *sshd.options, "--kernels", "conv-depthwise", *NO_THREAD_SWEEP
    )
    assert result["target"]["spec"] == native
    assert result["reference"]["library"].startswith(f"{sshd.folder}/native/tmp/")
    assert statuses(result) == {"conv-depthwise": "slower"}
    cause = finding(result, "mkldnn-missing")
    assert cause["grade"] == "proven"
    assert result["hotspots"][0]["library"] in ("libmxnet.so", "libopenblas.so.0")
    assert sshd.leftovers() == []
    again = document(*shlex.split(cause["experiment"]["command"])[1:])
    assert (again["verdict"], again["target"]["python"]) == ("slower", result["target"]["python"])


@pytest.mark.parametrize("step", ["Copying", "Timing"])
def test_ctrl_c_leaves_nothing_on_the_host(sshd, native, step):
    with started("diagnose", native, *sshd.options) as run:
        assert any(line.startswith(step) for line in iter(run.stderr.readline, ""))
        wait_for(lambda: list(sshd.folder.glob("native/tmp/*/staged-*")))
        run.send_signal(signal.SIGINT)
        assert run.wait(60) == 130
    assert sshd.leftovers() == []


def test_a_host_with_only_python_2_7(sshd):
    node = sshd.node("old", "mxnet==1.1.0.post0", python=need_python("2.7"))
    for target in (node, f"{node}:~/bin/python3", f"{node}:~"):
        seen = document("inspect", target, *sshd.options)["target"]
        assert (seen["official_wheel"], seen["python_version"][:3]) == ("mxnet==1.1.0.post0", "2.7")


def test_an_unbuffered_python_2_does_not_read_a_file_a_byte_at_a_time(tmp_path):
    (tmp_path / "large").write_bytes(os.urandom(1 << 20))
    mark = uuid.uuid4().hex
    place = Exec(("env", f"PYTHONUNBUFFERED={mark}", need_python("2.7")))
    with Machines(Access(), 60) as machines:
        machines.open(place).stage(tmp_path / "large")
        [agent] = marked(mark)
        assert agent.io_counters().read_count < 10_000


def test_a_script_and_a_wrapper_are_protected_on_the_host(sshd, native, tmp_path):
    with Outside(tmp_path) as outside:
        wrapper = tmp_path / "wrapper"
        wrapper.write_text(f'#!/bin/sh\nrm {outside.files[0]}\nexec python3 "$@"\n')
        wrapper.chmod(0o755)
        (tmp_path / "job.py").write_text(outside.attempts + LOOP)
        words = [f"{native}:{wrapper}", *sshd.options, *ALONE, "--workload", tmp_path / "job.py"]
        result = document("diagnose", *words)
        assert (codes(result, "blocker"), outside.harm()) == ([], [])
    assert f"127.0.0.1:{outside.port}" in result["workload"]["refused"]


def test_a_command_that_hands_its_words_to_a_second_shell(sshd, native):
    result = document("inspect", f"exec:ssh -F {sshd.config} native python3")
    assert codes(result, "slowdown") == ["mkldnn-missing"]


def test_a_config_made_for_interactive_logins_does_not_get_in_the_way(sshd, tmp_path):
    settings = {
        "RemoteCommand": "tmux attach",
        "RequestTTY": "force",
        "SessionType": "none",
        "StdinNull": "yes",
        "ForkAfterAuthentication": "yes",
    }
    node, config = sshd.node("cosy"), tmp_path / "config"
    lines = [f"{name} {value}" for name, value in settings.items()]
    unknown = [f"IgnoreUnknown UseKeychain,{','.join(settings)}", "UseKeychain yes"]
    config.write_text("\n".join([*unknown, *lines, sshd.config.read_text()]))
    result = document("inspect", node, "--ssh-config", config)
    assert result["target"]["failure"]["kind"] == "absent"
    assert sshd.leftovers() == []


def test_an_old_ssh_is_given_only_the_options_that_it_knows(sshd, tmp_path):
    (tmp_path / "ssh").write_text(
        '#!/bin/sh\ncase "$*" in *-oSessionType*|*-oStdinNull*|*-oForkAfter*)\n'
        "echo Bad configuration option >&2; exit 255;; esac\n"
        f'exec {shutil.which("ssh")} "$@"\n'
    )
    (tmp_path / "ssh").chmod(0o755)
    node, path = sshd.node("dated", RemoteCommand="tmux"), f"{tmp_path}:{os.environ['PATH']}"
    result = document("inspect", node, *sshd.options, env={"PATH": path})
    assert result["target"]["failure"]["kind"] == "absent"


def test_what_ssh_cannot_do_gets_one_line_and_no_prompt(sshd, native):
    for target, said in (
        ("ssh:unknown", "ssh-add"),
        (sshd.unreachable("down"), "Connection refused"),
        (sshd.alias("stranger", UserKnownHostsFile="/dev/null"), "check its key"),
        (f"{native}:/no/python", "has no Python at /no/python; give its path there"),
    ):
        assert said in error_line(buildcheck("inspect", target, *sshd.options))


@pytest.mark.parametrize(
    ("command", "said"),
    [
        ("no-such-program python", "cannot run no-such-program"),
        ("false", "ended with status 1"),
        ("sh -c 'echo pod not found >&2' --token=hunter22", "pod not found"),
        ("sh -c cat", "gave no answer in 2 s"),
        ("sh -c yes", "gave no answer in 2 s"),
        (f'sh -c \'exec "$0" "$@" </dev/null\' {sys.executable}', "does not pass its input"),
    ],
)
def test_a_command_that_gives_no_python_gets_one_line(command, said):
    line = error_line(buildcheck("inspect", f"exec:{command}", "--timeout", "2"))
    assert said in line
    assert "hunter22" not in line


def test_a_limit_on_file_size_there_leaves_the_wheels_stored_facts(sshd):
    node = sshd.node("full", "mxnet-native==1.8.0.post0", before="ulimit -f 4000")
    result = document("diagnose", node, *sshd.options, "--kernels", "softmax", "--no-experiments")
    assert (result["verdict"], codes(result, "slowdown")) == ("not-measured", ["mkldnn-missing"])
    assert "(ulimit -f 2000) is too low in ssh:full" in result["not_measured"][0]
    assert sshd.leftovers() == []


def test_a_full_disk_there_leaves_the_wheels_stored_facts(sshd):
    small = shlex.join(in_private_mounts('mount -t tmpfs -o size=8m tmpfs "$TMPDIR"'))
    login = f'exec {small} /bin/sh -c "$SSH_ORIGINAL_COMMAND"'
    node = sshd.node("small", "mxnet-native==1.8.0.post0", before=login)
    result = document("diagnose", node, *sshd.options, "--kernels", "softmax", "--no-experiments")
    assert (result["verdict"], codes(result, "slowdown")) == ("not-measured", ["mkldnn-missing"])
    assert "set TMPDIR" in result["not_measured"][0]


def test_a_shell_that_prepares_the_environment_first():
    prepare = """sh -c 'export OMP_NUM_THREADS=64 && exec python3 "$@"' sh"""
    result = document("inspect", "pip:mxnet==1.9.1", "--inside", f"exec:{prepare}")
    assert result["target"]["variables"]["OMP_NUM_THREADS"] == "64"
    crowded = result["target"]["host"]["allowed_cpus"] < 64
    assert not (crowded and result["target"]["blas"]["threads"])
