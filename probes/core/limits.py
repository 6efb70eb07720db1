"""Bounds on what is parsed. A few bytes of JSON can take fifty times as much memory."""

from .hints import Any, Callable

MB = 1 << 20
DEEPEST = 32


class PastLimit(ValueError):
    """The message goes on from the input's name."""


def too_deep():
    # type: () -> PastLimit
    return PastLimit("is nested over the limit of %d levels" % DEEPEST)


def check_size(size, limit):
    # type: (int, int) -> None
    if size > limit:
        stated = "%d MB" % (limit // MB) if limit >= MB else "%d KB" % (limit >> 10)
        raise PastLimit("is over the limit of " + stated)


def within_nesting(parse, source):
    # type: (Callable[[Any], Any], Any) -> Any
    """What `parse` makes of `source`, which is lists and dicts."""
    try:
        document = parse(source)
    except RuntimeError:  # RecursionError, which Python 2 lacks
        raise too_deep()
    level = [document] if isinstance(document, (dict, list)) else []
    for _ in range(DEEPEST):
        level = [inner for outer in level
                 for inner in (outer.values() if isinstance(outer, dict) else outer)
                 if isinstance(inner, (dict, list))]
    if level:
        raise too_deep()
    return document


def json_within(parse, data, most_bytes, most_values):
    # type: (Callable[[bytes], Any], bytes, int, int) -> Any
    """Keys and values are counted before any is built, by the mark that comes before each."""
    check_size(len(data), most_bytes)
    if sum(data.count(mark) for mark in (b",", b":", b"[", b"{")) > most_values:
        raise PastLimit("is over the limit of {0:,} keys and values".format(most_values))
    return within_nesting(parse, data)
