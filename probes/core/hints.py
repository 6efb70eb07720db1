"""Offers the names that type comments use. Only mypy reads them, and Python 2.7 has no `typing`.

A module that must run alone, or that defines a type alias, has an `if MYPY` block of its own.
"""
__all__ = ["Any", "Callable", "Dict", "Iterable", "Iterator", "List", "Optional", "Sequence", "Set",
           "Tuple"]

MYPY = False
if MYPY:
    from typing import Any, Callable, Dict, Iterable, Iterator, List, Optional, Sequence, Set, Tuple
else:
    globals().update(dict.fromkeys(__all__))
