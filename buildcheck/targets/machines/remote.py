"""Parses the TARGETs that name another machine, and holds the options that reach or limit it."""

import os
import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, replace

from buildcheck.errors import TargetError
from buildcheck.targets import options

PREFIXES = ("docker:", "ssh:", "exec:")
_SSH = re.compile(r"((?:\w[^\s:]*@)?(?:\[[\w:.%]+\]|\w[\w.%+-]*))(?::(.+))?")


@dataclass(frozen=True)
class Docker:
    image: str

    def __str__(self) -> str:
        return f"docker:{self.image}"


@dataclass(frozen=True)
class Ssh:
    destination: str  # [USER@]HOST
    python: str | None = None
    port: int | None = None  # only a hostfile gives one

    def __str__(self) -> str:
        return ":".join(filter(None, ["ssh", self.destination, self.python]))


@dataclass(frozen=True)
class Exec:
    command: tuple[str, ...]

    def __str__(self) -> str:
        return f"exec:{shlex.join(self.command)}"

    @property
    def brief(self) -> str:
        """Name it without its arguments, which may hold a token."""
        return f"exec:{self.command[0]}"


Remote = Docker | Ssh | Exec


def _ssh(text: str) -> Ssh:
    found = _SSH.fullmatch(text)
    if not found:
        raise TargetError("an ssh TARGET is ssh:[USER@]HOST[:PYTHON]; write it so")
    if found[2] and re.match(r"\d+(:|$)", found[2]):
        raise TargetError(
            f"in ssh:{text}, what follows the host is a Python, not a port; give the host a "
            "Port in ~/.ssh/config, or in a file named by --ssh-config"
        )
    return Ssh(found[1], found[2])


def _exec(text: str) -> Exec:
    example = 'write it as in exec:"kubectl exec -i POD -- python"'
    try:
        words = shlex.split(text)
        if len(words) == 1 and text[0] in "'\"" and not os.path.exists(words[0]):
            words = shlex.split(words[0])  # no shell took the quotes off, as in a policy file
    except ValueError as error:
        raise TargetError(f"the exec: command has {str(error).lower()}; {example}") from None
    if not words:
        raise TargetError(f"exec: names no command; {example}")
    return Exec(tuple(words))


def parse(text: str) -> Remote:
    kind, _, rest = text.partition(":")
    if kind == "ssh":
        return _ssh(rest)
    if kind == "exec":
        return _exec(rest)
    if kind != "docker" or not re.fullmatch(r"\w[\w./:@-]*", rest) or ".." in rest:
        raise TargetError(
            f"{text} names no image or machine; write docker:IMAGE, ssh:HOST or exec:COMMAND"
        )
    return Docker(rest)


@dataclass(frozen=True)
class Mount:
    source: str
    destination: str
    writable: bool = False

    def __str__(self) -> str:
        paths = f"{self.source}:{self.destination}"
        return f"{paths}:rw" if self.writable else paths


def parse_mount(text: str) -> Mount:
    found = re.fullmatch(r"((?:[A-Za-z]:\\)?[^:]+)(?::(/[^:]*))?(?::(ro|rw))?", text)
    if not found:
        raise TargetError(
            f"--mount {text} is not understood; write PATH[:/PATH/INSIDE][:rw], as in data:/data"
        )
    # The Docker engine checks that the path exists, since it may run on another machine.
    source = os.path.abspath(os.path.expanduser(found[1]))
    return Mount(source, found[2] or source, found[3] == "rw")


@dataclass(frozen=True)
class Allowed:
    """Says what the user's own code may do, on every machine of a run."""

    writes: bool = False
    network: bool = False


@dataclass(frozen=True)
class Access:
    """Says how to reach and limit the machines of a run. Every container gets the same limits."""

    cpus: float | None = None
    cpuset: str | None = None
    memory: str | None = None
    shm_size: str | None = None
    gpus: str | None = None
    mounts: tuple[Mount, ...] = ()
    pull: bool = False
    ssh_config: str | None = None
    allowed: Allowed = Allowed()

    def as_options(self) -> dict[str, object]:
        """Return the value of each of its options, by the option's name."""
        values = {**vars(self), "mount": self.mounts}
        for_places = {row.name: values[row.name] for row in (*options.DOCKER, *options.SSH)}
        allowed = {"allow_writes": self.allowed.writes, "allow_network": self.allowed.network}
        return for_places | allowed

    def only_for(self, places: Sequence[Remote | None]) -> "Access":
        """Drop the options that none of these places would obey, since `check` refuses them."""
        kinds = {type(place) for place in places}
        access = self if Docker in kinds else Access(allowed=self.allowed)
        return replace(access, ssh_config=self.ssh_config if Ssh in kinds else None)

    def check(self, places: list[Remote], offline: bool = False) -> None:
        """Refuse an option that no place would obey, or the user would trust an unset limit."""
        values = self.as_options()
        for kind, prefix, rows in ((Docker, "docker:", options.DOCKER), (Ssh, "ssh:", options.SSH)):
            given = [row.flag for row in rows if values[row.name]]
            if given and not any(isinstance(place, kind) for place in places):
                raise TargetError(f"{given[0]} is for {prefix} targets, and none is; leave it out")
        if self.pull and offline:
            raise TargetError("--pull downloads, and --offline forbids it; leave one out")
        if self.ssh_config and not os.path.exists(self.ssh_config):
            raise TargetError(f"--ssh-config {self.ssh_config} does not exist; check the path")
