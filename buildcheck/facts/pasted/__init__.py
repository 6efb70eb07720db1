"""Reads evidence that someone pasted. It is never executed, and takes no fact from this machine.

Bytes become text (`decoding`), the text loses its packaging (`unwrapping`), one reader for each
kind of evidence goes over all of it (`readers`), and `merging` makes one Snapshot of what they
found.

To keep the time linear, a repeat in a pattern is bounded, or cannot be tried twice over the same
stretch of text.
"""

from pathlib import Path

from buildcheck.model.facts import Snapshot


def read(path: Path | None, version: str | None, data: bytes) -> Snapshot:
    """`data` came from `path`, or from standard input. `version` is for text that states none."""
    # Imported here so that a run on a live build does not pay for compiling the patterns.
    from buildcheck.facts.pasted import decoding, merging, unwrapping

    name = str(path) if path else "standard input"
    text = unwrapping.unwrap(decoding.decode(decoding.within_limit(data, name), name))
    return merging.snapshot(text, version, name, spec=str(path or "-"))
