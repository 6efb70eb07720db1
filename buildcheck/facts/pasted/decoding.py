"""From bytes to text, within a size limit."""

import math
import re

import charset_normalizer

from buildcheck.errors import TargetError

LIMIT_MB = 10
LIMIT = LIMIT_MB * 2**20
WHAT_TO_PASTE = "diagnose.py's output, a feature list, build options or an import error"
# Evidence is ASCII but for its check marks, so any other code page may pass for a Western one.
NARROW = ["utf_8", "cp1252", "latin_1"]
WIDE = ["utf_16", "utf_16_le", "utf_16_be", "utf_32", "utf_32_le", "utf_32_be"]
NOT_TEXT = re.compile(r"[\x00-\x06\x0e-\x19\x1c-\x1f]")
SAMPLE, MOSTLY_TEXT = 65536, 0.03


def within_limit(data: bytes, name: str) -> bytes:
    if len(data) > LIMIT:
        raise TargetError(f"{name} is over the limit of {LIMIT_MB} MB; keep only {WHAT_TO_PASTE}")
    return data


def decode(data: bytes, name: str) -> str:
    encodings = WIDE if data.count(0) > len(data) / 10 else NARROW
    # Text is accepted however messy: logs are full of symbols and escapes.
    matches = charset_normalizer.from_bytes(
        data, cp_isolation=encodings, threshold=math.inf, preemptive_behaviour=False
    )
    # Valid UTF-8 is never an accident, though symbols may make another reading score better.
    found = next((m for m in matches if "utf_8" in m.could_be_from_charset), matches.best())
    text = str(found) if found is not None else ""
    sample = text[:SAMPLE]
    if found is None or len(NOT_TEXT.findall(sample)) > MOSTLY_TEXT * len(sample):
        raise TargetError(f"{name} holds binary data, not text; give {WHAT_TO_PASTE}")
    if not text.strip():
        raise TargetError(f"{name} is empty; give {WHAT_TO_PASTE}")
    return text
