"""A printed command gives a shell the same words as the original, in every format."""

import html
import io
import os
import random
import re
import shlex
import subprocess

import pytest
from markdown_it import MarkdownIt
from msgspec.structs import replace

from buildcheck.facts.saved_text import split_fix
from buildcheck.fleet.run import FleetRequest, compare
from buildcheck.model.gate import Gate, Rule
from buildcheck.progress import silent
from buildcheck.render import fleet, gate, markdown, terminal, webpage
from buildcheck.render.commands import show_fix
from buildcheck.render.page import Page
from tests.logic.reporting import MEASURED, fixing, measured
from tests.support import need_program

FIXES = [
    ("", "mv -n {0} {1}"),
    ("unless you meant that: ", "unset MXNET_LIBRARY_PATH"),
    ("on Debian or Ubuntu, as root: ", "apt-get install libopenblas0 {0}"),
    ("", "sudo ln -s {0} {1} && rm {0}"),
    ("or ", "conda install -c conda-forge {0} 'cudnn>=8'"),
    ("", "{0} -m pip uninstall -y mxnet && {0} -m pip install 'numpy<1.24'"),
    ("use Python 3.11, and there: ", "python3.11 -m pip install {1}"),
    ("see the whole error: ", "PYTHONPATH={1} {0} -X faulthandler -c 'import mxnet; mxnet.nd'"),
    ("if conda's hold these: ", 'export LD_LIBRARY_PATH={0}"${{OLD:+:$OLD}}"'),
    ("find the cause: ", "buildcheck diagnose {0} --against {1} --workload a.py -- ::1 1, 2"),
    ("", "rename 's/a/b/' {0}"),
]
ODD = [" ", "  ", "'", '"', "\\", "$x", "`", ": ", "; ", " (", ", or ", " ::", "##[", "*",
       "\t", "\n", "\u00e9", "\u00a0", "\udcff", "\u202e", "<b>", "|", "!"]  # fmt: skip


def some_fix(chance):
    def path():
        parts = ["/folder", "/site-packages", "/a", *chance.sample(ODD, chance.choice([0, 3]))]
        return shlex.quote("/x" + "".join(chance.choices(parts, k=chance.randrange(1, 25))))

    words, command = chance.choice(FIXES)
    return words, command.format(path(), path())


def as_a_shell_reads(commands):
    """The words of each. A line that lost its backslash would be a command of its own."""
    script = "".join(f"show {one}\n" for one in commands)
    script = "OLD=/old; show() { printf '%s\\0' \"$@\" END; }\n" + script.replace("&&", "AND")
    done = subprocess.run(
        [need_program("bash"), "-e"], input=os.fsencode(script), capture_output=True, check=True
    )
    return done.stdout.split(b"\0END\0")


def with_fix(fix):
    result, both = measured(), fixing(fix)
    finding = replace(result.findings[0], **both, details=(), experiment=None)
    failed = Gate(outcome="fail", rules=(Rule(name="r", status="fail", summary="s", **both),))
    return replace(result, findings=(finding,), gate=failed)


def copied(screen, words):
    """From the command's first character to the end of the last line that a backslash joins."""
    lead = r"\s+".join(map(re.escape, ["Fix:", *words.split()]))
    return re.search(lead + r"\s+((?:.*\\\n)*.*)", screen.getvalue())[1]


@pytest.fixture(scope="module")
def nodes():
    return compare(FleetRequest(targets=[str(MEASURED)] * 2), silent)


@pytest.mark.parametrize("view", ["diagnose", "check", "fleet"])
def test_at_any_width_the_pasted_lines_are_the_same_command(view, nodes):
    chance, originals, pasted = random.Random(view), [], []
    for width in range(30, 111):
        words, command = some_fix(chance)
        result, screen = with_fix(words + command), io.StringIO()
        page = Page(screen, width)
        if view == "fleet":
            group = replace(nodes.groups[0], findings=result.findings)
            fleet.show(page, replace(nodes, groups=(group,)), False)
        elif view == "check":
            gate.show(page, result, False)
            assert not re.search(r"^\s*::|##\[", screen.getvalue(), re.MULTILINE)
        else:
            terminal.show_diagnosis(page, result)
        originals.append(command)
        pasted.append(copied(screen, words))
    assert as_a_shell_reads(pasted) == as_a_shell_reads(originals)


def test_a_command_copied_from_a_report_is_the_same_command():
    chance, originals, pasted = random.Random(1), [], []
    for _ in range(10):
        words, command = some_fix(chance)
        result = with_fix(words + command)
        rendered = MarkdownIt().render(markdown.document(result))
        for page, label in ((rendered, "Fix:</strong>"), (webpage.document(result), "Fix</dt>")):
            code = re.search(label + ".*?<code>(.*?)</code>", page, re.DOTALL)[1]
            originals.append(command)
            pasted.append(re.sub(r"\s+", " ", html.unescape(re.sub("<.*?>", "", code))))
    assert as_a_shell_reads(pasted) == as_a_shell_reads(originals)


def test_markdown_never_shows_part_of_a_command():
    text = markdown.document(with_fix("rm -r /home" + "/folder" * 10_000))
    assert "rm -r" not in text and "A long command was cut" in text


@pytest.mark.parametrize(
    "prose",
    [
        "make clean, then rebuild with USE_MKLDNN=1",
        "buildcheck cannot time a build on Windows; paste its feature list and options",
        "install OpenBLAS (Debian: libopenblas-dev); reconfigure with -DUSE_BLAS=open",
        "install the NVIDIA driver (in a container: docker run --gpus all)",
        "rename it, or take /opt/lib off LD_LIBRARY_PATH",
        "look at this file: /opt/lib/a.pth sets it",
    ],
)
def test_words_are_not_taken_for_a_command(prose):
    assert not split_fix(prose).is_command and split_fix(prose).text == prose


def test_words_never_follow_a_command_on_its_line():
    screen = io.StringIO()
    show_fix(Page(screen, 100), split_fix("ulimit -v unlimited, or ask for more memory"), "Fix: ")
    assert screen.getvalue() == "   Fix: ulimit -v unlimited\n        or ask for more memory\n"


def test_a_command_inside_a_sentence_stays_on_one_line():
    for width in range(40, 70):
        screen = io.StringIO()
        Page(screen, width).paragraph("Find the object of that source file with `nm -uAC a.o` now.")
        assert "`nm -uAC a.o`" in screen.getvalue()
