"""What pasted text states beyond the facts that a live build has too."""

from msgspec import Struct


class Paste(Struct, frozen=True, kw_only=True):
    kinds: tuple[str, ...] = ()  # the kinds of evidence that were recognised
    cpu_model: str | None = None
    cpu_flags: tuple[str, ...] = ()
