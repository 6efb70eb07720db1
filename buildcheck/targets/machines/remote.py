"""The TARGETs that name another machine, and the options that say how to reach or limit it."""

import os
import re
import shlex
from dataclasses import dataclass

from buildcheck.errors import TargetError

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
        """For messages: the arguments may hold a token."""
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
    # The engine says whether it exists, since that may be another machine.
    source = os.path.abspath(os.path.expanduser(found[1]))
    return Mount(source, found[2] or source, found[3] == "rw")


@dataclass(frozen=True)
class Access:
    """Every container of a run gets the same limits."""

    cpus: float | None = None
    cpuset: str | None = None
    memory: str | None = None
    shm_size: str | None = None
    gpus: str | None = None
    mounts: tuple[Mount, ...] = ()
    pull: bool = False
    ssh_config: str | None = None

    def _settings(self, kind: type[Remote]) -> list[tuple[str, str]]:
        pairs: dict[type[Remote], list[tuple[str, str | None]]] = {
            Ssh: [("--ssh-config", self.ssh_config)],
            Docker: [
                ("--cpus", f"{self.cpus:g}" if self.cpus else None),
                ("--cpuset", self.cpuset),
                ("--memory", self.memory),
                ("--shm-size", self.shm_size),
                ("--gpus", self.gpus),
                *(("--mount", str(mount)) for mount in self.mounts),
            ],
        }
        return [(option, value) for option, value in pairs.get(kind, []) if value]

    def words(self, *kinds: type[Remote]) -> list[str]:
        """The options that bear on these kinds of place, for a command to copy."""
        settings = (setting for kind in kinds for setting in self._settings(kind))
        return [f"{option} {shlex.quote(value)}" for option, value in settings]

    def check(self, places: list[Remote], offline: bool = False) -> None:
        """An option that nothing would obey is an error: the user would trust a limit not set."""
        for kind, prefix in ((Docker, "docker:"), (Ssh, "ssh:")):
            given = [option for option, _ in self._settings(kind)]
            if self.pull and kind is Docker:
                given.append("--pull")
            if given and not any(isinstance(place, kind) for place in places):
                raise TargetError(f"{given[0]} is for {prefix} targets, and none is; leave it out")
        if self.pull and offline:
            raise TargetError("--pull downloads, and --offline forbids it; leave one out")
        if self.ssh_config and not os.path.exists(self.ssh_config):
            raise TargetError(f"--ssh-config {self.ssh_config} does not exist; check the path")
