"""Loads the options that go into a `Request`, from `options.toml`.

The parser (`cli/parser.py`), the checks of the Python API (`api.py`) and the rerun commands
(`shell.py`) all read these rows. To add an option, add a row there, a field of the same name to
`Request`, and a keyword to `api.py`. `--help` loads this module, so it imports nothing slow.
"""

import re
from typing import Literal

import msgspec

from buildcheck import tables
from buildcheck.targets import values


class Option(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Declares one argument of a command."""

    flag: str  # without dashes, it is a positional argument
    short: str | None = None  # another spelling, such as -v
    pattern: str | None = None  # the whole value must match it
    example: str | None = None  # shown when the value does not
    reader: str = "str"  # the name in `values.READERS` of what converts the value
    # The rest mean what they do in argparse.
    action: Literal["store", "store_true", "append", "extend"] = "store"
    help: str | None = None
    metavar: str | None = None
    dest: str | None = None
    nargs: str | None = None
    choices: tuple[str, ...] | None = None
    default: str | None = None
    required: bool | None = None

    @property
    def name(self) -> str:
        """Return the flag as its keyword and its field spell it, such as `keep_env`."""
        return self.flag.removeprefix("--").replace("-", "_")

    @property
    def is_switch(self) -> bool:
        return self.action == "store_true"

    def check(self, text: str) -> object:
        """Convert the text to the option's value, or raise a ValueError that says what to write."""
        if self.pattern and not re.fullmatch(self.pattern, text):
            raise ValueError(f"write it as in {self.example}")
        return values.READERS[self.reader](text)


Groups = dict[str, tuple[Option, ...]]

GROUPS = tables.beside(__file__, Groups)
OPTIONS = {option.name: option for group in GROUPS.values() for option in group}
DOCKER, SSH = GROUPS["docker"], GROUPS["ssh"]
