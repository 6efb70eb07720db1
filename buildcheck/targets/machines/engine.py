"""Reaches the Docker engine that the user's own `docker` would: by socket, TLS or ssh."""

import contextlib
import os
import re
import socket
import subprocess
import tempfile
from typing import Any
from urllib.parse import urlsplit

import docker
from docker.context import ContextAPI
from docker.context.config import get_current_context_name
from docker.errors import DockerException, TLSParameterError
from docker.transport.unixconn import UnixHTTPAdapter, UnixHTTPConnection, UnixHTTPConnectionPool
from docker.utils import kwargs_from_env

from buildcheck.errors import TargetError
from buildcheck.targets.machines import commands
from buildcheck.targets.machines.remote import Ssh

ANSWER_SECONDS = 60
CERTIFICATES = "check that DOCKER_CERT_PATH holds the engine's ca.pem, cert.pem and key.pem"
SSH_ADVICE = (
    ("docker.*not found", "install the docker command there, on the PATH of an ssh login"),
    (
        "(docker|Docker|dial unix).*permission denied|permission denied.*[dD]ocker",
        "join the docker group there",
    ),
    ("Docker daemon|docker API|dial unix", "start the engine there"),
    *commands.LOGIN_ADVICE,
    ("", "check that `docker version` reaches it without a prompt"),
)


class Engine(docker.APIClient):
    def merge_environment_settings(
        self, url: Any, proxies: Any, stream: Any, verify: Any, cert: Any
    ) -> Any:
        """REQUESTS_CA_BUNDLE is meant for the web, and would displace the engine's own ca.pem."""
        settings = super().merge_environment_settings(url, proxies, stream, verify, cert)
        return {**settings, "verify": self.verify}


class _SshAdapter(UnixHTTPAdapter):
    """Each connection is one ssh, as in `docker` itself.

    The SDK's own needs paramiko, lets ssh prompt, and has no limit on its waits.
    """

    def __init__(self, host: Ssh, remote: list[str]) -> None:
        super().__init__("")
        self._host, self._remote = host, remote
        self._started: list[subprocess.Popen[bytes]] = []
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115
        dial = self._dial

        class Connection(UnixHTTPConnection):
            def connect(self) -> None:
                self.sock = dial()

        class Pool(UnixHTTPConnectionPool):
            def _new_conn(self) -> Any:
                return Connection("", "", ANSWER_SECONDS)

        self._pool = Pool("", "", ANSWER_SECONDS)

    def get_connection(self, url: Any, proxies: Any = None) -> UnixHTTPConnectionPool:
        return self._pool  # one for every URL, since a new connection is a new login

    def _dial(self) -> socket.socket:
        command = commands.ssh_command(self._host, self._remote, None, ANSWER_SECONDS)
        ours, theirs = socket.socketpair()
        with theirs:
            # In its own session it outlasts Ctrl-C, so that the container can still be removed.
            ssh = subprocess.Popen(
                command,
                stdin=theirs.fileno(),
                stdout=theirs.fileno(),
                stderr=self._errors,
                env=commands.ssh_environ(),
                start_new_session=True,
            )
        self._started.append(ssh)
        ours.settimeout(ANSWER_SECONDS)
        return ours

    def last_words(self) -> str:
        for ssh in self._started:  # it may close the stream before it has passed the error on
            with contextlib.suppress(subprocess.TimeoutExpired):
                ssh.wait(2)
        self._errors.seek(0)
        lines = self._errors.read().decode(errors="replace").strip().splitlines()
        return lines[-1].removeprefix("ssh: ").strip(" .")[:300] if lines else ""

    def close(self) -> None:
        self._pool.close()
        for ssh in self._started:
            ssh.kill()
            ssh.wait()
        self._errors.close()


class _SshEngine(Engine):
    def __init__(self, adapter: _SshAdapter) -> None:
        self._ssh = adapter
        super().__init__("unix:///ssh")  # only makes the SDK expect a plain socket

    def get_adapter(self, url: str) -> _SshAdapter:
        return self._ssh

    def close(self) -> None:
        self._ssh.close()
        super().close()


def _through_ssh(address: str) -> Engine:
    try:
        url = urlsplit(address)
        host = Ssh(re.sub(r":\d*$", "", url.netloc), port=url.port)
    except ValueError:
        raise TargetError(
            "the Docker engine's address is not understood; write it as in ssh://HOST:22"
        ) from None
    which = ["--host", f"unix://{url.path}"] if url.path.strip("/") else []
    adapter = _SshAdapter(host, ["docker", *which, "system", "dial-stdio"])
    with contextlib.ExitStack() as unless_reached:
        unless_reached.callback(adapter.close)
        try:
            engine = _SshEngine(adapter)
        except DockerException as error:
            if isinstance(error.__cause__, TargetError):
                raise error.__cause__ from None
            words = adapter.last_words() or "something else answered, or nothing did"
            advice = next(advice for pattern, advice in SSH_ADVICE if re.search(pattern, words))
            raise TargetError(
                f"cannot reach the Docker engine at {address} ({words}); {advice}"
            ) from error
        unless_reached.pop_all()
    return engine


def _settings() -> dict[str, Any]:
    """DOCKER_HOST comes before a context."""
    settings: dict[str, Any] = dict(kwargs_from_env())
    name = os.environ.get("DOCKER_CONTEXT") or get_current_context_name()
    if "base_url" in settings or not name:
        return settings
    try:
        context = ContextAPI.get_context(name)
    except Exception:  # the SDK raises nothing narrower for a damaged one
        context = None
    if context is None:  # the SDK would go on to the local engine, and so to other images
        raise TargetError(
            f"cannot read the Docker context {name}; choose one with `docker context use`, or "
            "set DOCKER_HOST"
        )
    return {"base_url": context.Host, "tls": context.TLSConfig, **settings}


def connect() -> Engine:
    try:
        settings = _settings()
    except TLSParameterError as error:
        raise TargetError(
            f"a file for the Docker engine's TLS is missing; {CERTIFICATES}"
        ) from error
    if settings.get("base_url", "").startswith("ssh://"):
        return _through_ssh(settings["base_url"])
    try:
        return Engine(**settings)
    except DockerException as error:
        if refusal := re.search(r"\[(?:SSL|X509)[^\]]*\] ([^(]+)", str(error)):
            raise TargetError(
                f"TLS with the Docker engine failed ({refusal[1].strip(' .')}); {CERTIFICATES}"
            ) from error
        if "HTTP request to an HTTPS server" in str(error):
            raise TargetError(
                "the Docker engine expects TLS; set DOCKER_TLS_VERIFY=1 and DOCKER_CERT_PATH"
            ) from error
        raise
