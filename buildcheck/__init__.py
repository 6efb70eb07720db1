"""Why is this MXNet slower than that one, and what do I change?"""

from typing import TYPE_CHECKING

from buildcheck.errors import BuildcheckError
from buildcheck.version import __version__ as __version__

__all__ = ["BuildcheckError", "Checked", "Diagnosis", "check", "diagnose", "inspect"]

if TYPE_CHECKING:
    from buildcheck.api import Checked, check, diagnose, inspect
    from buildcheck.model.results import Diagnosis
else:
    # Loaded on first use, so that importing any part of buildcheck does not pay for the rest.
    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from buildcheck import api

        return getattr(api, name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
