"""What the user asked to have timed."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from buildcheck.targets.machines.machine import Machine

DEFAULT_SECONDS = 2.0


@dataclass(frozen=True, kw_only=True)
class Workload(ABC):
    seconds: float = DEFAULT_SECONDS  # how long one run is timed for, after its first batches

    @property
    @abstractmethod
    def title(self) -> str:
        """A few words for the answer, such as the script's name."""

    @abstractmethod
    def entry(self, machine: "Machine") -> dict[str, Any]:
        """What `probes/scripts/workload.py` runs on that machine, with any files put in place."""

    @abstractmethod
    def naming_words(self) -> list[str]:
        """The quoted options that name it."""

    @property
    def protected(self) -> bool:
        """Whether it may write files, and these are to be kept off the real disk."""
        return False

    def check_here(self) -> None:  # noqa: B027
        """Refuse it early, before anything is downloaded, if it is to run on this machine."""

    def named_values(self) -> dict[str, str]:
        """The values of its options, as variables, so that secrets among them can be removed."""
        return {}

    def words(self) -> list[str]:
        """The quoted options that ask for it again. They go last on a command line."""
        if self.seconds == DEFAULT_SECONDS:
            return self.naming_words()
        return [f"--workload-seconds {self.seconds:g}", *self.naming_words()]
