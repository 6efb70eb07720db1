"""Cuts a post that shows a slow build and a fast one into a text for each.

The evidence falls into groups, each with the words that introduce or follow it. A post is cut
only if all that it says of their speed agrees: exchanging the two would blame the wrong build.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from buildcheck.facts.build_options import OPTION_NAME
from buildcheck.facts.pasted import prose, speed_words
from buildcheck.facts.pasted.marks import OFF, ON
from buildcheck.facts.pasted.speed_words import OPPOSITE, SOURCE, WHEEL, Said, Speed

LONGEST = 300_000  # characters; anything longer is a log, not a post
MOST_GROUPS = 8
CLEAR_GAP = 1.15  # the smallest ratio of two speed figures that counts as a difference

_BREAK = re.compile(
    r"\n+|(?<=[^.\s][.!?]) (?=[A-Z])|[,;] (?=but |while |whereas |and (?:my|the) |with )"
)
_EVIDENCE = re.compile(
    rf"(?P<cmake>-D ?(?:{OPTION_NAME})[:=]|^(?:{OPTION_NAME}):[A-Z]+=|^set ?\((?:{OPTION_NAME}))"
    rf"|(?P<make>\b(?:{OPTION_NAME}) ?[?+:]?=|(?<![\w-])make -j)"
    rf"|(?P<features>[{ON}{OFF}] ?[A-Z])"
    r"|(?P<wheel>\bpip3? install [^\n]{0,100}mxnet|\bmxnet(?:[-_]\w{1,12})?==\d"
    r"|\bmxnet-(?:cu\d+|mkl)\w{0,3} \d)"
    r"|(?P<report>^-+(?:Python|MXNet) Info)|(?P<ldd>^lib\S{1,80} => )"
)
_IMPLIED = {"make": {"make", SOURCE}, "cmake": {"cmake", SOURCE}, "wheel": {WHEEL}}
_TECHNICAL = re.compile(
    r"(?:sudo )?(?:cd|cp|rm|mkdir|git|export|source|ldd|c?make|ninja|python3?|pip3?) [^:]*$"
    r"|(?:\(')?(?:Version|Compiler|Build|Arch|Directory|Library|Platform|version|release) ?: ?\S"
    r"(?![a-z]* )|[A-Z_]+=|-- "
)
_SETTING = re.compile(r"\S*[a-zA-Z_] ?=(?!=)\S*|(?<!\S)[-/~.]\S+")
_LOOKS_BACK = re.compile(r"(?:and |but )?(?:this|that|it|now|which|result|gives|runs)\b|\W", re.I)
_ANOTHER = re.compile(r"\b(?:other|another|rebuil[dt]|recompiled|then|again|instead)\b", re.I)
_SURROUNDINGS = re.compile(r"(?:#+ )?(?:my )?(?:environment|system info|diagnos)", re.I)
_OWN = re.compile(r"\b(?:my|our)\b", re.I)


@dataclass
class _Group:
    start: int
    end: int
    said: list[Said]
    kinds: set[str] = field(default_factory=set)

    @property
    def names(self) -> set[str]:
        implied = {name for kind in self.kinds for name in _IMPLIED.get(kind, ())}
        names = implied.union(*(said.names for said in self.said))
        if self.kinds & {"make", "cmake"}:  # `pip install -e` ends a source build
            return names - {WHEEL} - ({"make"} if "cmake" in self.kinds else {"cmake"})
        return names - {SOURCE} if "wheel" in self.kinds else names

    @property
    def speeds(self) -> set[Speed]:
        """Return the speeds that its words claim, except those about the other kind of build."""
        foreign = {WHEEL, SOURCE} - self.names
        return {said.speed for said in self.said if said.speed and not said.names & foreign}

    @property
    def pace(self) -> tuple[str, float] | None:
        paces = [said.pace for said in self.said if said.pace]
        alike = sorted(pace for pace in paces if pace[0] == paces[0][0])
        return alike[len(alike) // 2] if alike else None


def _sentences(text: str) -> Iterator[tuple[int, int, str]]:
    start = 0
    for found in _BREAK.finditer(text + "\n"):
        if found.start() > start:
            yield start, found.start(), text[start : found.start()]
        start = found.end()


def _follows(group: _Group, sentence: str, said: Said) -> bool:
    """Tell whether a sentence below a group gives its result, and is not the next heading."""
    if sentence.endswith(":") or said.names - {"new", "old"} - group.names:
        return False
    if said.speed:
        return bool(_LOOKS_BACK.match(sentence)) and group.speeds <= {said.speed}
    return bool(said.pace) and not (group.said and group.said[0].pace)


def _is_another(group: _Group, kind: str, sentence: str) -> bool:
    """Tell whether this evidence is a second command or report, and so starts a new group."""
    if kind == "report":
        return "Python" in sentence and kind in group.kinds
    command = re.search(r"\bc?make -.*=", sentence)
    return bool(command) and kind in group.kinds


def _next_heading(text: str, old: _Group | None, start: int, end: int, said: Said) -> _Group | None:
    """Return the heading after a sentence with no evidence, which may extend or replace `old`."""
    sentence = text[start:end]
    same_line = old and "\n" not in text[old.end : start]
    if said or _SURROUNDINGS.match(sentence) or (old and _OWN.search(sentence)):
        if not old or not same_line or said.names or _OWN.search(sentence):
            return _Group(start, end, [said])
        old.said.append(said)
        old.end = end
    elif old and same_line and sentence.endswith(":"):
        old.end = end
    elif not old and _ANOTHER.search(sentence) and sentence.endswith(":"):
        return _Group(start, end, [])
    return old


def _groups(text: str) -> tuple[list[_Group], list[Said]]:
    """Split the evidence into groups, and collect every statement about speed."""
    groups: list[_Group] = []
    statements: list[Said] = []
    heading: _Group | None = None  # introductory words whose evidence has not come yet
    for start, end, sentence in _sentences(text):
        evidence, last = _EVIDENCE.search(sentence), groups[-1] if groups else None
        if not evidence and _TECHNICAL.match(sentence):
            if last and not heading and start == last.end + 1:
                last.end = end
            continue
        said = speed_words.read(_SETTING.sub("", sentence) if evidence else sentence)
        if said.speed:
            statements.append(said)
        if evidence and not sentence.startswith(("#", "//")):
            kind = evidence.lastgroup or ""
            named = said.pace or speed_words.read(sentence[: evidence.start()])
            labelled = bool(said.speed or (named and not _TECHNICAL.match(sentence)))
            # A list of features below "The wheel is faster." may be that of the build above.
            is_remark = heading and kind not in _IMPLIED and text[heading.end - 1] in ".!?"
            if heading and not labelled and not (is_remark and last and kind not in last.kinds):
                groups.append(heading)
            elif labelled or said.pace or not last or _is_another(last, kind, sentence):
                groups.append(_Group(start, end, []))
            groups[-1].end, heading = end, None
            groups[-1].kinds.add(kind)
            groups[-1].said.append(said)
        elif last and not heading and _follows(last, sentence, said):
            last.end = end
            last.said.append(said)
        else:
            heading = _next_heading(text, heading, start, end, said)
            if last and not heading and start == last.end + 1 and not sentence.endswith(":"):
                last.end = end
        if len(groups) > MOST_GROUPS:
            return [], []
    return groups, statements


def _by_name(groups: list[_Group], statements: list[Said]) -> list[set[Speed]]:
    names = [group.names for group in groups]
    if len(groups) == 2 and not any(each & {"first", "second"} for each in names):
        names = [names[0] | {"first"}, names[1] | {"second"}]
    common = set.intersection(*names)
    votes: list[set[Speed]] = [set() for _ in groups]
    for said in statements:
        assert said.speed
        for called, speed in ((said.names, said.speed), (said.others, OPPOSITE[said.speed])):
            meant = [vote for vote, own in zip(votes, names, strict=True) if called & own - common]
            for vote in meant if len(meant) < len(groups) else ():
                vote.add(speed)
    return votes


def _by_figures(first: _Group, second: _Group) -> Speed | None:
    """Call the first group slow or fast, if both give figures that clearly differ."""
    if not (first.pace and second.pace and first.pace[0] == second.pace[0]):
        return None
    ratio = first.pace[1] / second.pace[1]
    return "fast" if ratio > CLEAR_GAP else "slow" if ratio < 1 / CLEAR_GAP else None


def _of_two(
    first: _Group, second: _Group, votes: list[set[Speed]], statements: list[Said]
) -> list[set[Speed]]:
    """Complete the votes of two groups: what is said of one may settle the other."""
    if speed := _by_figures(first, second):
        return [votes[0] | {speed}, votes[1] | {OPPOSITE[speed]}]
    origins = [group.names & {WHEEL, SOURCE} for group in (first, second)]
    wheel_and_source = origins in ([{WHEEL}, {SOURCE}], [{SOURCE}, {WHEEL}])
    if wheel_and_source and not any(votes) and not any("wheel" in g.kinds for g in (first, second)):
        return [{"fast"} if origin == {WHEEL} else {"slow"} for origin in origins]
    twice = first.kinds & second.kinds or all(g.kinds & {"make", "cmake"} for g in (first, second))
    own = first.names ^ second.names
    comparisons = [*second.said, *(said for said in statements if said.names & own)]
    compared = any(said.comparative and said.others <= first.names for said in comparisons)
    if wheel_and_source or (twice and compared):
        return [votes[i] or {OPPOSITE[speed] for speed in votes[1 - i]} for i in (0, 1)]
    return votes


def _without(text: str, groups: list[_Group]) -> str:
    edges = [0, *(edge for group in groups for edge in (group.start, group.end)), len(text)]
    return "\n\n".join(text[a:b].strip() for a, b in zip(edges[::2], edges[1::2], strict=True))


def _version(groups: list[_Group]) -> str | None:
    names = {name for group in groups for name in group.names}
    return prose.sole(name.removesuffix(".x") for name in names if "." in name)


def cut(text: str) -> tuple[str, str] | None:
    """Split a post into the slow build's text and the fast one's. The rest joins the first."""
    if len(text) > LONGEST:
        return None
    text = prose.without_advice(text)
    every, statements = _groups(text)
    groups = [g for g in every if any(g.said) or "report" not in g.kinds or len(every) == 2]
    if len(groups) < 2:
        return None
    named = _by_name(groups, statements)
    votes = [group.speeds | vote for group, vote in zip(groups, named, strict=True)]
    if len(groups) == 2:
        votes = _of_two(groups[0], groups[1], votes, statements)
    slow, fast = (
        [group for group, vote in zip(groups, votes, strict=True) if vote == {speed}]
        for speed in ("slow", "fast")
    )
    if not (slow and fast) or len(slow) + len(fast) < len(groups):
        return None
    texts = [
        _without(text, fast),
        "\n\n".join([text[: every[0].start], *(text[group.start : group.end] for group in fast)]),
    ]
    versions = _version(slow), _version(fast)
    if all(versions) and versions[0] != versions[1]:  # the rest of the post names both
        texts = [
            f"MXNet {version}\n\n" + re.sub(r"(?i)\bmxnet(?=(?: version)?:? v?\d)", "it", own)
            for version, own in zip(versions, texts, strict=True)
        ]
    return texts[0].strip() + "\n", texts[1].strip() + "\n"
