"""An error or warning that buildcheck knows."""

from msgspec import Struct

from buildcheck.model.marks import Code, Foreign


class Message(Struct, frozen=True):
    """An error or warning of MXNet's, or of a library that it uses."""

    code: Code  # the problem that it shows, such as "no-cuda"
    words: Foreign  # by which it was known
    fatal: bool
    subjects: tuple[Foreign, ...] = ()  # the operators or versions that it names
    repeats: int = 1  # counted up to 200
