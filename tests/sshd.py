"""A real sshd on loopback, with its own keys, config and port. Each Host alias is one node."""

import contextlib
import functools
import getpass
import os
import shlex
import shutil
import socket
import subprocess
import time

import psutil
import pytest

from buildcheck.targets.spec import parse_requirement
from buildcheck.targets.wheels.cache import Cache, default_root
from buildcheck.targets.wheels.store import Store
from tests.support import MACHINE_VARIABLES, need, need_program, need_python


@functools.cache
def usual_python():
    """The newest on which the wheels import unaided."""
    return need_python("3.11")


@functools.cache
def wheel_variables(wheel, python):
    """The variables with which `python` imports this wheel from the cache, with no bridge."""

    def install(requirement, folder, _):
        wanted = ["--target", folder, requirement]
        subprocess.run([python, "-m", "pip", "install", "-q", *wanted], check=True)

    cache = Cache(default_root())
    tag = [python, "-c", "import sys; print('%d.%d' % sys.version_info[:2])"]
    version = subprocess.check_output(tag, text=True).strip()
    folders = [Store(cache).wheel(parse_requirement(wheel))] + [
        cache.ensure("dependencies", f"test-{name}-{version}", functools.partial(install, wanted))
        for name, wanted in (("numpy", "numpy<1.24"), ("requests", "requests"))
    ]
    return {"PYTHONPATH": ":".join(map(str, folders))}


def _key(path):
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", path], check=True)
    return path.with_name(path.name + ".pub").read_text()


def _append(path, text):
    with path.open("a") as stream:
        stream.write(text)


class Sshd:
    def __init__(self, folder, port, closed_port):
        self.folder, self.port, self._closed_port = folder, port, closed_port
        self.config = folder / "ssh_config"
        self.options = ("--ssh-config", str(self.config))
        (folder / "known_hosts").write_text("loopback " + _key(folder / "host_key"))
        (folder / "authorized_keys").touch()
        (folder / "sshd_config").write_text(
            f"ListenAddress 127.0.0.1:{port}\nHostKey {folder}/host_key\nPidFile none\n"
            f"AuthorizedKeysFile {folder}/authorized_keys\nStrictModes no\nUsePAM no\n"
            "PasswordAuthentication no\nKbdInteractiveAuthentication no\nMaxStartups 100\n"
            f"PermitUserRC no\nDisableForwarding yes\nSetEnv HOME={folder}\n"
        )
        # Whatever name a test gives, ssh goes to this server and nowhere else.
        self._defaults = (
            f"Host *\n HostName 127.0.0.1\n Port {port}\n User {getpass.getuser()}\n"
            f" HostKeyAlias loopback\n UserKnownHostsFile {folder}/known_hosts\n"
            " GlobalKnownHostsFile /dev/null\n IdentitiesOnly yes\n IdentityAgent none\n"
            f" IdentityFile {folder}/no_key\n"
        )
        self._aliases = ""
        self.alias("unknown")

    def alias(self, name, **settings):
        """A Host entry with these ssh settings. Without a node's key it is refused."""
        lines = "".join(f" {setting} {value}\n" for setting, value in settings.items())
        self._aliases += f"Host {name}\n{lines}"
        self.config.write_text(self._aliases + self._defaults)
        return f"ssh:{name}"

    def unreachable(self, name):
        """A node whose port refuses connections."""
        return self.alias(name, Port=self._closed_port)

    def node(self, name, wheel=None, python=None, env=None, before="", **settings):
        """A node whose `python3` is `python` and imports `wheel`. Gives its TARGET.

        `before` is shell code that runs at each login. Its HOME and TMPDIR are its own.
        """
        home, python = self.folder / name, python or usual_python()
        (home / "bin").mkdir(parents=True)
        (home / "tmp").mkdir()
        (home / "bin/python3").symlink_to(os.path.realpath(python))
        variables = dict(MACHINE_VARIABLES)  # ssh passes no variable on
        variables |= {"HOME": home, "TMPDIR": home / "tmp", "PATH": f"{home}/bin:/usr/bin:/bin"}
        variables |= (wheel_variables(wheel, python) if wheel else {}) | (env or {})
        exports = shlex.join(f"{key}={value}" for key, value in variables.items())
        (home / "login").write_text(
            f'export {exports}\ncd\n{before}\nexec /bin/sh -c "$SSH_ORIGINAL_COMMAND"\n'
        )
        key = _key(home / "key")
        _append(self.folder / "authorized_keys", f'command="exec /bin/sh {home}/login" {key}')
        return self.alias(name, IdentityFile=home / "key", **settings)

    def as_users_config(self):
        """Variables under which plain `ssh` reads this config. It would ignore HOME."""
        wrapper = self.folder / "client/ssh"
        wrapper.parent.mkdir(exist_ok=True)
        wrapper.write_text(f'#!/bin/sh\nexec {shutil.which("ssh")} -F {self.config} "$@"\n')
        wrapper.chmod(0o755)
        return {"PATH": f"{wrapper.parent}:{os.environ['PATH']}"}

    def processes(self):
        """Those that run on any node."""
        return [
            process
            for process in psutil.process_iter(["environ"])
            if (process.info["environ"] or {}).get("TMPDIR", "").startswith(f"{self.folder}/")
        ]

    def leftovers(self):
        """The processes and temporary files on every node."""
        return [*self.processes(), *self.folder.glob("*/tmp/*")]


def _wait_for(server, port, log):
    deadline = time.monotonic() + 20
    while server.poll() is None and time.monotonic() < deadline:
        with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port), 1):
            return
        time.sleep(0.05)
    pytest.fail(f"sshd did not start: {log.read_text()}")


@contextlib.contextmanager
def running(folder):
    need_program("ssh")
    program = need(shutil.which("sshd", path="/usr/sbin:/usr/local/sbin"), "openssh-server")
    if os.getuid() == 0:
        os.makedirs("/run/sshd", exist_ok=True)  # its service makes this, and none may have run
    with socket.socket() as closed, socket.socket() as reserved:
        closed.bind(("127.0.0.1", 0))  # held and never listening, so that nobody else answers
        reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)  # so that sshd can bind too
        reserved.bind(("127.0.0.1", 0))
        port = reserved.getsockname()[1]
        made, log = Sshd(folder, port, closed.getsockname()[1]), folder / "sshd.log"
        server = subprocess.Popen([program, "-D", "-f", folder / "sshd_config", "-E", log])
        try:
            _wait_for(server, port, log)
            yield made
        finally:
            server.terminate()
            server.wait()


@pytest.fixture(scope="module", name="sshd")
def sshd_fixture(tmp_path_factory):
    """For a test module: `from tests.sshd import sshd_fixture  # noqa: F401`."""
    with running(tmp_path_factory.mktemp("sshd")) as server:
        yield server
