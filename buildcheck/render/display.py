"""What the terminal can show, whatever odd values the environment holds."""

import os
import shutil
from typing import IO, TYPE_CHECKING

if TYPE_CHECKING:
    from rich.console import Console

MAX_WIDTH = 100


def ascii_locale() -> bool:
    """Python treats the C locale as UTF-8; the terminal that asked for it may not."""
    chosen = next(filter(None, map(os.environ.get, ("LC_ALL", "LC_CTYPE", "LANG"))), "")
    return chosen in ("C", "POSIX")


def console(file: IO[str] | None = None, width: int | None = None) -> "Console":
    """It is told its size, since rich would take COLUMNS=0 at its word and print nothing."""
    from rich.console import Console

    size = shutil.get_terminal_size()
    return Console(
        file=file,
        width=min(width or size.columns, MAX_WIDTH),
        height=size.lines,
        highlight=False,
        markup=False,
        emoji=False,
    )
