"""What the user asked to have timed."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Workload:
    def words(self) -> list[str]:
        """The quoted options that ask for it again. They go last on a command line."""
        raise NotImplementedError
