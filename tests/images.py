"""Docker images made from this machine's own files, on the engine that `.ci/with-engine` starts.

The engine outlasts one pytest, so an image that it already has by that name is used as it is.
"""

import io
import os
import re
import shutil
import subprocess
import tarfile
import tempfile
from pathlib import Path

import docker
import pytest

from benchmarks import environments
from benchmarks.running import RESULTS
from buildcheck.targets.machines.machine import Machine
from buildcheck.targets.resolve import Resolver
from buildcheck.targets.spec import parse_requirement
from buildcheck.targets.wheels.cache import Cache, default_root
from buildcheck.targets.wheels.store import Store
from tests.support import need

CERTIFICATES = "/etc/ssl/certs/ca-certificates.crt"
WHEELS_NEED = ("libgomp.so.1", "libquadmath.so.0", "libstdc++.so.6", "libgcc_s.so.1", "libz.so.1")
GLIBC = ("libdl.so.2", "librt.so.1", "libpthread.so.0", "libutil.so.1", "libm.so.6")
UNUSED = re.compile(r"/(site-packages|dist-packages|test|config-[^/]*|idlelib|ensurepip)$")


def engine():
    address = os.environ.get("BUILDCHECK_TEST_ENGINE")
    if not address:
        pytest.skip("needs a Docker engine; `.ci/with-engine make test-slow` starts one")
    return docker.DockerClient(address, timeout=600)


def _output(*command):
    return subprocess.run(command, capture_output=True, text=True).stdout


def _system_libraries(programs):
    known = dict(re.findall(r"(\S+) \(.*x86-64.*\) => (\S+)", _output("/sbin/ldconfig", "-p")))
    wanted = [known[name] for name in (*WHEELS_NEED, *GLIBC)]
    return {*wanted, *re.findall(r"(/\S+) \(0x", _output("ldd", *programs, *wanted))}


def import_image(client, name, fill, *lines):
    with tempfile.NamedTemporaryFile() as stream:
        with tarfile.open(fileobj=stream, mode="w", dereference=True) as archive:
            scratch = tarfile.TarInfo("tmp")
            scratch.type, scratch.mode = tarfile.DIRTYPE, 0o1777
            archive.addfile(scratch)
            fill(archive)
        stream.flush()
        client.api.import_image_from_file(stream.name, repository=name, changes=list(lines))
    return name


def with_mxnet(client, name, python, wheel, *lines):
    """A Python and a wheel, with no shell and no package manager."""
    if client.images.list(name):
        return name
    program = os.path.realpath(_output(python, "-c", "import sys; print(sys.executable)").strip())
    library = os.path.dirname(_output(python, "-c", "import os; print(os.__file__)").strip())
    store = Store(Cache(default_root()))
    with Machine.local(60) as machine:
        folders = Resolver(machine, store).dependencies(python, even_if_present=True)
    folders |= {"mxnet": store.wheel(parse_requirement(wheel))}
    # So that the image has bytecode, as after `pip install`.
    compiling = {**os.environ, "PYTHONPATH": ":".join(map(str, folders.values()))}
    subprocess.run([python, "-c", "import mxnet"], env=compiling, check=True)

    def fill(archive):
        archive.add(library, filter=lambda entry: None if UNUSED.search(entry.name) else entry)
        for path in {program, *_system_libraries([program, *Path(library).glob("lib-dynload/*")])}:
            archive.add(path)
        link = tarfile.TarInfo("usr/local/bin/python")
        link.type, link.linkname = tarfile.SYMTYPE, program
        if program != "/usr/local/bin/python":
            archive.addfile(link)
        for folder in folders.values():
            for entry in Path(folder).iterdir():
                if entry.name != "bin" and not entry.name.startswith("buildcheck-"):
                    archive.add(entry, f"{library}/site-packages/{entry.name}")

    return import_image(client, name, fill, 'ENTRYPOINT ["/no/such/server"]', *lines)


def derived(client, name, base, *lines):
    text = "\n".join([f"FROM {base}", *lines])
    client.images.build(fileobj=io.BytesIO(text.encode()), tag=name, rm=True)
    return name


def debian_root():
    """Debian 12 with its Python 3.11, from the mirror and with the certificates of this machine.

    It is made once and shared, so change only a copy.
    """
    program = need(os.getuid() == 0 and shutil.which("debootstrap"), "debootstrap, run as root")
    sources = _output("apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian")
    wanted = ["--variant=minbase", "--include=python3-venv,ca-certificates", "bookworm"]
    folder = RESULTS / ".debian/root"
    pip_settings = f"[global]\ncert = {CERTIFICATES}"
    environments.made(
        folder.parent,
        ["mkdir", folder.parent],
        # Its own namespace takes with it a /proc that stayed mounted, which no copy may enter.
        ["unshare", "--mount", program, *wanted, folder, *sources.split()[:1]],
        ["rm", "-r", folder / "var/cache/apt/archives"],
        ["cp", CERTIFICATES, folder / CERTIFICATES[1:]],
        ["sh", "-c", 'echo "$1" > "$0"', folder / "etc/pip.conf", pip_settings],
    )
    return folder


def debian(client, name, *lines):
    if client.images.list(name):
        return name
    with tempfile.NamedTemporaryFile() as packed:
        subprocess.run(["tar", "-C", debian_root(), "-cf", packed.name, "."], check=True)
        changes = ["ENV PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", *lines]
        client.api.import_image_from_file(packed.name, repository=name, changes=changes)
    return name
