"""Errors that end a command with one line: the cause, then the next step."""


class BuildcheckError(Exception):
    """Unusable input or surroundings. The exit status is 2."""


class TargetError(BuildcheckError):
    """A TARGET or an option names nothing that can be examined."""


class DownloadError(BuildcheckError):
    """A wheel or its dependencies could not be had."""


class CacheError(BuildcheckError):
    """The cache cannot be written."""


class PasteError(TargetError):
    """Text that cannot be read as one build. A fleet gives its own next step."""

    def __init__(self, cause: str, next_step: str) -> None:
        super().__init__(cause, next_step)
        self.cause = cause

    def __str__(self) -> str:
        return "; ".join(self.args)
