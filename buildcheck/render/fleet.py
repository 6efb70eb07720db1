"""Shows a fleet in the terminal: the verdict, then the odd nodes. Any fleet fits one screen."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import TypeVar

from buildcheck import wording
from buildcheck.model import kernels
from buildcheck.model.fleet import Fleet, Group, Node
from buildcheck.model.results import Finding
from buildcheck.render.commands import show_fix
from buildcheck.render.page import Page

Item = TypeVar("Item")

STYLES = {"alike": "bold green", "differ": "bold red", "undecided": "bold yellow"}
EFFECTS = {
    "broken": ("broken", "red"),
    "slower": ("expected to be slower", "red"),
    "mixed": ("expected to be slower at some work, faster at other", "yellow"),
    "faster": ("expected to be faster", "yellow"),
    "unknown": ("no known cause of a slowdown; only timing can tell", "yellow"),
}
BRIEF_EFFECTS = {
    "slower": "expected slower",
    "mixed": "expected slower and faster",
    "faster": "expected faster",
    "unknown": "no known cost",
}
INDENT, NAMES, DIFFERENCES, BRIEF_GROUPS = 3, 3, 4, 3
# The words that may differ between two nodes' messages about the same problem.
FIGURES, FIGURES_AND_PLACES = re.compile(r"\S*\d\S*"), re.compile(r"\S*[\d:/@]\S*")


def _headline(fleet: Fleet) -> str:
    total = wording.count(len(fleet.nodes), "node")
    if fleet.verdict == "alike":
        return f"All {total} are alike" + (", and equally fast." if fleet.measured else ".")
    if fleet.verdict == "undecided":
        return f"Undecided: {'; '.join(fleet.undecided)}."
    slow = sum(bool(node.pace and node.pace.status == "slower") for node in fleet.nodes)
    odd = sum(len(group.nodes) for group in fleet.groups[1:] if group.differences)
    parts = []
    if len(fleet.groups) > 1 and not (fleet.majority and odd):
        examined = wording.count(sum(len(group.nodes) for group in fleet.groups), "node")
        parts.append(f"{examined} fall into {len(fleet.groups)} groups")
    elif odd:
        parts.append(f"{odd} of {total} {'differs' if odd == 1 else 'differ'} from the majority")
    if slow == 1:
        parts.append(f"1 of {total} is slower than its peers")
    elif slow:
        parts.append(f"{slow} of {total} are slower than their peers")
    return f"Not alike: {'; '.join(parts)}."


def _yardstick_label(fleet: Fleet) -> str:
    if len(fleet.groups) == 1:
        return "Alike" if len(fleet.groups[0].nodes) > 1 else "Examined"
    if fleet.majority:
        return "The majority"
    size, largest = len(fleet.groups[0].nodes), max(len(g.nodes) for g in fleet.groups[1:])
    if size == largest:
        return "No majority; of the tied groups, compared with"
    return "Compared with the largest " + ("group" if size > largest else "group that runs")


class _View:
    def __init__(self, page: Page, fleet: Fleet, verbose: bool) -> None:
        self.page, self.fleet, self.verbose = page, fleet, verbose
        self.shortened = False

    def some(self, items: Sequence[Item], most: int) -> Sequence[Item]:
        if self.verbose or len(items) <= most:
            return items
        self.shortened = True
        return items[:most]

    def about(self, items: Sequence[Item], most: int) -> Sequence[Item]:
        """Shorten a list like `some`, but keep one extra item: "1 more" would be no shorter."""
        return items if len(items) == most + 1 else self.some(items, most)

    def names(self, names: Sequence[str], most: int = NAMES) -> str:
        shown = self.about(names, most)
        return wording.listing(names, len(shown))

    def detail(self, text: str, label: str = "", style: str = "") -> None:
        self.page.paragraph(text, label, style, INDENT)

    def findings(self, findings: Sequence[Finding], label: str, with_fix: bool = True) -> None:
        for finding in self.some(findings, 1):
            self.detail(f"{finding.summary} ({finding.code})", label)
            if with_fix and finding.kind != "note":
                for fix in self.some(finding.remedies, 1):
                    show_fix(self.page, fix, "Fix:     ")

    def yardstick(self) -> None:
        group = self.fleet.groups[0]
        build = group.build
        self.page.paragraph(f"{_yardstick_label(self.fleet)}: {self.names(group.nodes)}")
        python = build.python_version and f"Python {build.python_version}"
        facts = [
            build.version and build.title,
            python,
            build.host.cpu_model if build.host else None,
        ]
        self.detail(", ".join(filter(None, facts)), style="dim")
        self.findings(
            [f for f in group.findings if self.verbose or f.kind != "tuning"], "Shared:  "
        )

    def outlier(self, group: Group) -> None:
        words, style = EFFECTS[group.effect or "unknown"]
        if not group.differences and group.effect == "unknown":
            words = "no difference is known"
        self.page.paragraph(f"{self.names(group.nodes)}: {words}", style=f"bold {style}")
        costly = [finding for finding in group.findings if finding.kind != "note"]
        self.findings(costly, "Cause:   ")
        self.findings(group.advantages, "Spared:  ", with_fix=False)
        shown = self.some(group.differences, DIFFERENCES)
        for number, one in enumerate(shown, 1):
            text = f"{one.fact}: {one.value}, not {one.usual}"
            if number == len(shown) and (more := len(group.differences) - number):
                text += f" (and {more} more)"
            self.detail(text, "Differs: " if number == 1 else " " * 9)
        if self.verbose or not costly:
            self.findings([f for f in group.findings if f.kind == "note"], "Note:    ")
        if group.unknown and (self.verbose or not group.differences):
            self.detail(self.names(group.unknown), "Unknown: ")

    def briefly(self, group: Group) -> None:
        effect = BRIEF_EFFECTS.get(group.effect or "", group.effect)
        causes = [f.code for f in (*group.findings, *group.advantages) if f.kind != "note"]
        facts = [f"{one.fact}: {one.value}" for one in group.differences]
        why = next(iter([*causes, *facts]), "some facts are unknown")
        self.page.paragraph(f"{self.names(group.nodes, 1)}: {effect} ({why})")

    def outliers(self, room: int) -> None:
        groups = self.fleet.groups[1:]
        full = self.some(groups, room if len(groups) <= room else 1)
        for group in full:
            self.page.line()
            self.outlier(group)
        brief, rest = groups[len(full) :][:BRIEF_GROUPS], groups[len(full) :][BRIEF_GROUPS:]
        if brief:
            self.page.line()
        for group in brief:
            self.briefly(group)
        if rest:
            effects = Counter(group.effect or "" for group in rest for _ in group.nodes)
            sizes = (f"{count} {BRIEF_EFFECTS.get(name, name)}" for name, count in effects.items())
            self.page.paragraph(f"and {wording.count(len(rest), 'more group')}: {', '.join(sizes)}")

    def rows(self, title: str, rows: Sequence[tuple[Sequence[Node], str]], style: str) -> None:
        if not rows:
            return
        self.page.line()
        self.page.paragraph(f"{title}: {sum(len(nodes) for nodes, _ in rows)}", style=style)
        shown = self.about(rows, 2)
        for nodes, text in shown:
            names = self.names([node.name for node in nodes], 1)
            self.detail(
                text if re.search(rf"(?<!\S){re.escape(names)} ", text) else f"{names}: {text}"
            )
        if rest := [node.name for nodes, _ in rows[len(shown) :] for node in nodes]:
            self.detail(f"also {self.names(rest, 2)}")

    def sharing(
        self, troubles: Iterable[tuple[Node, str]], own: re.Pattern[str]
    ) -> list[list[Node]]:
        """Group the nodes whose texts are equal, apart from the words that match `own`.

        A text may be ssh's or the node's, so there is no code to group by.
        """
        rows: dict[str, list[Node]] = defaultdict(list)
        for node, text in troubles:
            rows[node.name if self.verbose else own.sub("", text)].append(node)
        return sorted(rows.values(), key=len, reverse=True)

    def timings(self) -> None:
        timed = [(node.pace, node) for node in self.fleet.nodes if node.pace]
        timed.sort(key=lambda pair: -(pair[0].ratio or 0))
        slower = [([node], _speed(node)) for its, node in timed if its.status == "slower"]
        self.rows("Slower than the nodes like them", slower, "bold red")
        reasons = [(node, its.reason or "") for its, node in timed if its.status == "inconclusive"]
        unsure = self.sharing(reasons, FIGURES)
        self.rows("Speed not known", [(nodes, _speed(nodes[0])) for nodes in unsure], "yellow")
        if self.verbose:
            level = [([node], _speed(node)) for its, node in timed if its.status == "on-par"]
            self.rows("On a par", level, "green")

    def show(self) -> None:
        fleet, page = self.fleet, self.page
        page.paragraph(_headline(fleet), style=STYLES[fleet.verdict])
        problems = [(n, n.problem.replace(n.name, "")) for n in fleet.nodes if n.problem]
        lost = self.sharing(problems, FIGURES_AND_PLACES)
        if fleet.groups:
            page.line()
            self.yardstick()
        self.outliers(1 if lost and fleet.measured else 2)
        self.timings()
        self.rows("Not examined", [(nodes, nodes[0].problem or "") for nodes in lost], "yellow")
        advice = ["-v shows everything."] if self.shortened else []
        if any(group.effect != "broken" for group in fleet.groups[1:]):
            advice.insert(0, "`buildcheck diagnose` on a node proves a cost.")
        elif fleet.verdict == "alike" and not fleet.measured:
            advice.insert(0, "Nothing was timed: --measure finds a throttled node.")
        if advice:
            page.line()
            page.paragraph(" ".join(advice), style="dim")


def _speed(node: Node) -> str:
    its = node.pace
    assert its
    if not its.ratio or not its.kernel:
        return its.reason or ""
    title = kernels.title(its.kernel)
    return "; ".join(filter(None, [f"{title} took {wording.times(its.ratio)} as long", its.reason]))


def show(page: Page, fleet: Fleet, verbose: bool) -> None:
    _View(page, fleet, verbose).show()
