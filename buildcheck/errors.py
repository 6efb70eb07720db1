"""Errors that end a command with one line: the cause, then the next step."""


class BuildcheckError(Exception):
    """Unusable input or surroundings. The exit status is 2."""


class TargetError(BuildcheckError):
    """A TARGET or an option names nothing that can be examined."""


class DownloadError(BuildcheckError):
    """A wheel or its dependencies could not be had."""


class CacheError(BuildcheckError):
    """The cache cannot be written."""
