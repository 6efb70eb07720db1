"""Defines what every kind of workload must be able to do."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Protocol

from buildcheck.targets.machines.machine import Machine

DEFAULT_SECONDS = 2.0


class RunContext(Protocol):
    """Says on which machine a workload runs, and under which variables. A `Launch` is one."""

    @property
    def machine(self) -> Machine: ...
    @property
    def inherited(self) -> Mapping[str, str]: ...
    @property
    def changes(self) -> Mapping[str, str | None]: ...


@dataclass(frozen=True, kw_only=True)
class Workload(ABC):
    """Describes the user's own work, which is timed in place of the built-in kernels."""

    seconds: float = DEFAULT_SECONDS  # how long one run is timed for, after its first batches

    @property
    @abstractmethod
    def title(self) -> str:
        """Name it in a few words for the answer, as by the script's name."""

    @abstractmethod
    def entry(self, context: RunContext) -> dict[str, Any]:
        """Put its files on the machine, and return what `probes/scripts/workload.py` is to run."""

    def does_the_work_of(self, other: "Workload") -> bool:
        return self == other

    def check_here(self) -> None:  # noqa: B027
        """Raise a `TargetError` if it cannot run on this machine. This needs no download."""

    def as_options(self) -> dict[str, Any]:
        """Return the options that ask for it again, by name. A subclass adds its own."""
        return {} if self.seconds == DEFAULT_SECONDS else {"workload_seconds": self.seconds}


@dataclass(frozen=True, kw_only=True)
class UsersCode(Workload):
    """Runs a script, a module or a command. Unlike a model, it has arguments, and may write."""

    arguments: tuple[str, ...] = ()
