"""The rules of docs/architecture.md that no linter checks."""

import ast
import importlib.util
import re
import shutil
import subprocess
import sys
import textwrap

from buildcheck.model import causes
from tests.support import ROOT

SOURCE = ROOT / "buildcheck"
KNOW_NO_CODE = ("diagnosis", "timing", "render", "gate", "pick", "fleet")


def nodes(*packages):
    for package in packages:
        for path in sorted((SOURCE / package).rglob("*.py")):
            for node in ast.walk(ast.parse(path.read_text())):
                yield str(path.relative_to(SOURCE)), node


def is_call(node, name):
    return isinstance(node, ast.Call) and ast.unparse(node.func).rpartition(".")[2] == name


def other_meanings(node):
    """A failure's kind and a row's label may be spelt like a code."""
    if is_call(node, "Failure"):
        return node.args[:1]
    if isinstance(node, ast.Compare) and ast.unparse(node.left).endswith("failure.kind"):
        return node.comparators
    if isinstance(node, ast.Dict):
        pairs = zip(node.keys, node.values, strict=True)
        return [key for key, value in pairs if getattr(value, "attr", None) == "layout"]
    return []


def test_no_finding_code_is_spelt_outside_its_cause():
    every_node = list(nodes(*KNOW_NO_CODE))
    allowed = {word for _, node in every_node for word in other_meanings(node)}
    assert [
        f"{path}:{node.lineno}"
        for path, node in every_node
        if isinstance(node, ast.Constant) and node.value in causes.every_cause()
        if node not in allowed
    ] == []


def test_each_named_code_and_each_family_exists():
    named = [value for name, value in vars(causes).items() if name.isupper() and name != "TABLE"]
    assert set(named) <= set(causes.every_cause())
    for cause in causes.every_cause().values():
        assert importlib.util.find_spec(f"buildcheck.causes.{cause.family}")


def test_one_module_builds_the_findings():
    assert {path for path, node in nodes(".") if is_call(node, "Finding")} == {
        "diagnosis/findings.py"
    }


USES_THE_NEW_CAUSE = """
from tests.logic.diagnosis.test_places import BLAS, SampledLab, in_file, with_extra
from tests.logic.gating import gated, inspected, rule, seen
from tests.logic.simulation import build, diagnose, slowdowns

old = {"version": "0.2.20"}
lab = SampledLab(with_extra({in_file("libopenblas.so", part=BLAS): 4}), build(blas=old))
lab.borrowed_blas = lambda side: None
print(slowdowns(diagnose(lab, names=["gemm-large"]))[0])
blas = rule(gated(inspected(seen(blas=old))), "blas")
print(blas.status, blas.codes, blas.remedies[0].body)
"""


def test_the_example_cause_needs_only_the_steps_that_the_page_gives(tmp_path):
    page = (ROOT / "docs/architecture.md").read_text().partition("## Adding a cause")[2]
    row, module = map(textwrap.dedent, re.findall(r"(?s)```(?:toml|python)\n(.*?) *```", page)[:2])
    package = shutil.copytree(SOURCE, tmp_path / "buildcheck")
    for name in ("probes", "reference_configs"):
        (package / name).symlink_to(ROOT / name)
    for name in ("tests", "benchmarks"):
        (tmp_path / name).symlink_to(ROOT / name)
    table, listing = package / "causes/causes.toml", package / "causes/__init__.py"
    table.write_text(table.read_text() + row)
    (package / "causes/build/old_blas.py").write_text(module)
    listing.write_text(listing.read_text().replace("MODULES = (", 'MODULES = ("build.old_blas",'))
    command = [sys.executable, "-c", USES_THE_NEW_CAUSE]
    assert subprocess.check_output(command, cwd=tmp_path, text=True).splitlines() == [
        "('blas-old', 'measured')",
        "fail ('blas-old',) conda install 'openblas>=0.3'",
    ]
