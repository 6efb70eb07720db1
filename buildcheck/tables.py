"""Loads the tables of facts that lie beside the modules which use them."""

from pathlib import Path
from typing import TypeVar

import msgspec

Table = TypeVar("Table")


def beside(module_file: str, shape: type[Table]) -> Table:
    """Read the TOML file that has the module's own name."""
    return msgspec.toml.decode(Path(module_file).with_suffix(".toml").read_bytes(), type=shape)
