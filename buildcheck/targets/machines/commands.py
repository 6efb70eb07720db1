"""Channels through a command: this machine's Python, the user's own command, and OpenSSH."""

import os
import re
import shlex
import subprocess
import sys
from functools import cache, partial

from buildcheck.errors import TargetError
from buildcheck.model import limits
from buildcheck.probes.core import host, protocol
from buildcheck.targets.machines.channel import Channel, CommandChannel
from buildcheck.targets.machines.remote import Exec, Ssh

# Python skips the string and runs the code after it. Where a shell reads the words a second
# time, as behind ssh, that keeps the code in the string and takes the rest for a comment.
STARTER_FOR_ANY_COMMAND = f'"""{protocol.STARTER}" #""";{protocol.STARTER}'
PYTHONS = ("python3", "python", "python2", "/opt/conda/bin/python", "/usr/libexec/platform-python")
SYSTEM_PYTHONS = ("/usr/bin/python3", "/usr/bin/python")
NO_PYTHON = "no Python was found"
# On one line, which even csh passes on whole. Both streams end with NO_PYTHON, since a login's
# greeting on one may be read after the other. A wrapper script is passed over, since only the
# agent can protect the host from it.
FIRST_PYTHON = (
    'for p; do case $p in "~"|"~/"*) p=$HOME${p#?};; esac; [ -d "$p" ] && continue; '
    'f=$(command -v "$p") && case $(head -c 4 "$f") in *ELF) exec "$p" -c "$0";; esac; done; '
    f"echo; echo {NO_PYTHON}; echo {NO_PYTHON} >&2; exit 127"
)
LOGIN_ADVICE = (
    ("Host key|HOST IDENTIFICATION", "check its key and accept it with plain ssh first"),
    ("Permission denied|authentication fail", "load a key with ssh-add: nothing is prompted for"),
)
SSH_ADVICE = (
    *LOGIN_ADVICE,
    ("Could not resolve", "check the name, or name the config that defines it with --ssh-config"),
    (NO_PYTHON, "name an interpreter there, and no script, as in ssh:HOST:/opt/venv/bin/python"),
    ("onfiguration", "mend ssh's configuration file"),
    ("", "check that plain ssh reaches it without a prompt"),
)
CONNECT_SECONDS = 15
# A user's config may set these, and then no command runs or hears us. An old ssh refuses them.
NEWER_SSH_OPTIONS = (
    "-oRemoteCommand=none",
    "-oSessionType=default",
    "-oStdinNull=no",
    "-oForkAfterAuthentication=no",
)


def pythons_to_try(named: str | None) -> list[str]:
    """A name may be an interpreter's or an environment's."""
    if named is None:
        return list(PYTHONS)
    return [named, *(f"{named}/bin/{name}" for name in ("python", "python3", "python2"))]


def _lost(name: object, words: str) -> TargetError:
    return TargetError(
        f"the connection to {name} was lost{f' ({words})' if words else ''}; check that it is "
        "still running and has free memory, then run again"
    )


def _local_failure(status: int | None, words: str, answered: bool) -> TargetError:
    return TargetError(
        limits.refusal(words, host.limits())
        or "buildcheck's helper process ended unexpectedly; check that the temporary folder is "
        "writable and memory is free, then run again"
    )


def local() -> Channel:
    if sys.platform != "linux":
        raise TargetError(
            "a live MXNet can be examined on Linux only; name a docker:, ssh: or exec: TARGET, "
            "pasted text or a saved result"
        )
    return CommandChannel([sys.executable, "-I", "-S", "-c", protocol.STARTER], _local_failure)


def _exec_failure(place: Exec, status: int | None, words: str, answered: bool) -> TargetError:
    name = place.brief
    if answered:
        return _lost(name, words)
    if re.match(r"SyntaxError: (unexpected EOF|invalid syntax)", words):
        return TargetError(
            f"{name} does not pass its input on to Python; docker exec and kubectl exec need -i"
        )
    return TargetError(
        f"{name} started no Python ({words or f'it ended with status {status}'}); check that the "
        "command starts one when you run it, and that it asks for no terminal (no -t)"
    )


def through_command(place: Exec) -> Channel:
    command = [os.path.expanduser(place.command[0]), *place.command[1:]]
    try:
        return CommandChannel(
            [*command, "-c", STARTER_FOR_ANY_COMMAND], partial(_exec_failure, place)
        )
    except OSError as error:
        raise TargetError(
            f"cannot run {place.command[0]} ({error.strerror}); exec: takes a program and its "
            "arguments, with no shell in between"
        ) from error


def _ssh_failure(place: Ssh, status: int | None, words: str, answered: bool) -> TargetError:
    if answered:
        return _lost(place, words)
    advice = next(advice for pattern, advice in SSH_ADVICE if re.search(pattern, words))
    reason = words.removeprefix("ssh: ").rstrip(".") or f"ssh ended with status {status}"
    verb = "reach" if status == 255 else "examine"
    return TargetError(f"cannot {verb} {place} ({reason}); {advice}")


@cache
def _ssh_knows(option: str) -> bool:
    """-V connects nowhere. -oIgnoreUnknown would displace the user's own, as for UseKeychain."""
    asked = subprocess.run(["ssh", option, "-V"], stdin=subprocess.DEVNULL, capture_output=True)
    return asked.returncode == 0


def ssh_command(place: Ssh, remote: list[str], config: str | None, timeout: float) -> list[str]:
    """Runs `remote` with plain pipes and no prompt, whatever the user's config says."""
    settings = {
        "BatchMode": "yes",
        "ConnectTimeout": max(1, int(min(timeout, CONNECT_SECONDS))),
        "ServerAliveInterval": 15,
        "ClearAllForwardings": "yes",
        "ControlMaster": "no",  # a master that is there is used; a new one would outlive us
        "PermitLocalCommand": "no",
    }
    command = ["ssh", "-T", "-x", *(["-F", config] if config else [])]
    command += ["-p", str(place.port)] if place.port else []
    command += [f"-o{name}={value}" for name, value in settings.items()]
    try:
        command += filter(_ssh_knows, NEWER_SSH_OPTIONS)
    except OSError as error:
        raise TargetError(f"cannot run ssh ({error.strerror}); install OpenSSH's client") from error
    return [*command, "--", re.sub(r"[\[\]]", "", place.destination), shlex.join(remote)]


def ssh_environ() -> dict[str, str]:
    """A jump host's ssh does not inherit BatchMode."""
    return {**os.environ, "SSH_ASKPASS_REQUIRE": "never"}


def through_ssh(place: Ssh, python: str | None, config: str | None, timeout: float) -> Channel:
    pythons = dict.fromkeys([*pythons_to_try(python), *PYTHONS, *SYSTEM_PYTHONS])
    remote = ["sh", "-c", FIRST_PYTHON, protocol.STARTER, *pythons]
    command = ssh_command(place, remote, config, timeout)
    return CommandChannel(command, partial(_ssh_failure, place), ssh_environ())
