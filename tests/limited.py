"""Runs buildcheck under a limit of `ulimit`, and as a user whom the limit binds."""

import os
import shlex
import stat
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import COMMAND, ROOT, need_program

UNUSED_UID = 61734  # the limit on processes counts all of one user's


def in_private_mounts(script):
    """The start of a command that runs after `script`, whose mounts nobody else sees."""
    if subprocess.run([need_program("unshare"), "-m", "true"], capture_output=True).returncode:
        pytest.skip("needs the right to make a mount namespace")
    return ["unshare", "-m", "sh", "-ec", f'{script}\nexec "$@"', "sh"]


def as_ordinary_user(stash, *readable):
    """Folders that are closed to others, such as /root, are covered with open ones."""
    needed = [Path(p).resolve() for p in (sys.base_prefix, sys.prefix, ROOT, *readable)]
    closed = {up for path in needed for up in path.parents if not up.stat().st_mode & stat.S_IXOTH}
    hidden = [path for path in needed if closed & set(path.parents)]
    steps = [["cd", stash]]  # still reachable once its own path is covered
    for index, path in enumerate(hidden):
        steps += [["mkdir", "-p", index], ["mount", "-c", "--bind", path, index]]
    for folder in sorted(up for up in closed if not closed & set(up.parents)):
        steps.append(["mount", "-t", "tmpfs", "-o", "mode=755", "tmpfs", folder])
    for index, path in enumerate(hidden):
        steps += [["mkdir", "-p", path], ["mount", "-c", "--bind", index, path]]
    script = "\n".join(shlex.join(map(str, step)) for step in [*steps, ["cd", "/"]])
    user = [f"--reuid={UNUSED_UID}", f"--regid={UNUSED_UID}", "--clear-groups"]
    return [*in_private_mounts(script), need_program("setpriv"), *user]


def run_limited(limit, *arguments, before=()):
    """`limit` is an option of prlimit."""
    return subprocess.run(
        [*before, need_program("prlimit"), limit, *COMMAND, *map(str, arguments)],
        env={**os.environ, "PYTHONDONTWRITEBYTECODE": "1"},
        capture_output=True,
        text=True,
        timeout=300,
    )
