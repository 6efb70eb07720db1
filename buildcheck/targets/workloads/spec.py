"""What the user asked to have timed."""

import re
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from buildcheck.probes.core.scrubbing import SECRET_NAME

if TYPE_CHECKING:
    from buildcheck.targets.launch import Launch

DEFAULT_SECONDS = 2.0


@dataclass(frozen=True, kw_only=True)
class Workload(ABC):
    seconds: float = DEFAULT_SECONDS  # how long one run is timed for, after its first batches

    @property
    @abstractmethod
    def title(self) -> str:
        """A few words for the answer, such as the script's name."""

    @abstractmethod
    def entry(self, launch: "Launch") -> dict[str, Any]:
        """What `probes/scripts/workload.py` runs for that side, with any files put in place."""

    @abstractmethod
    def naming_words(self) -> list[str]:
        """The quoted options that name it."""

    @property
    def protected(self) -> bool:
        """Whether it may write files, and these are to be kept off the real disk."""
        return False

    def does_the_work_of(self, other: "Workload") -> bool:
        return self == other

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


@dataclass(frozen=True, kw_only=True)
class UsersCode(Workload):
    """A script, a module or a command. Unlike a model, it has arguments and may write files."""

    arguments: tuple[str, ...] = ()
    allow_writes: bool = False

    @property
    def protected(self) -> bool:
        return not self.allow_writes

    def naming_words(self) -> list[str]:
        return [*(["--allow-writes"] if self.allow_writes else []), *self.own_words()]

    @abstractmethod
    def own_words(self) -> list[str]:
        """Its option and its arguments, quoted."""

    def against_words(self) -> list[str]:
        """The quoted option that gives it to the reference."""
        return []

    def named_values(self) -> dict[str, str]:
        options = (re.fullmatch(r"-*([A-Za-z][\w.-]*)(?:=(.*))?", word) for word in self.arguments)
        return {
            re.sub(r"\W", "_", option[1]).upper(): option[2] or following
            for option, following in zip(options, (*self.arguments[1:], ""), strict=False)
            if option and SECRET_NAME.search(option[1].replace(".", "_"))
            if option[2] or (option[0].startswith("-") and not following.startswith("--"))
        }
