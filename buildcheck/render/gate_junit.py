"""The gate as JUnit XML: a test case for each rule."""

import re
from xml.etree import ElementTree

from buildcheck.model.results import Diagnosis
from buildcheck.render import answer
from buildcheck.render.gate import explained
from buildcheck.render.page import harmless

# An undecided rule is an error, so that a CI page never shows it green.
ELEMENTS = {"fail": "failure", "undecided": "error", "skipped": "skipped", "ignored": "skipped"}
COUNTS = {"failures": "failure", "errors": "error", "skipped": "skipped"}


def _legal(text: str) -> str:
    """XML has no way to write control characters or these two, even escaped."""
    return re.sub("[\ufffe\uffff]", "?", "\n".join(map(harmless, text.split("\n"))))


def document(diagnosis: Diagnosis) -> str:
    gate, add = diagnosis.gate, ElementTree.SubElement
    assert gate is not None
    kinds = [ELEMENTS.get(rule.status) for rule in gate.rules]
    totals = {"tests": str(len(kinds))} | {n: str(kinds.count(k)) for n, k in COUNTS.items()}
    root = ElementTree.Element("testsuites", totals)
    suite = add(root, "testsuite", {"name": "buildcheck", **totals})
    properties = add(suite, "properties")
    subject = answer.header(diagnosis).subject
    for name, value in (("target", subject), ("policy", gate.policy_file)):
        if value:
            add(properties, "property", name=name, value=_legal(value))
    for rule, kind in zip(gate.rules, kinds, strict=True):
        case = add(suite, "testcase", classname="buildcheck", name=rule.name)
        message = _legal(f"{rule.status}: {rule.summary}")
        inner = add(case, kind, message=message) if kind else add(case, "system-out")
        inner.text = _legal(explained(rule))
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{ElementTree.tostring(root, "unicode")}\n'
