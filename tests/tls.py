"""A TLS listener on loopback in front of a Unix socket, as `dockerd --tlsverify` would have."""

import asyncio
import contextlib
import queue
import shutil
import ssl
import subprocess
import threading

from tests.support import need_program


def certificates(folder):
    """A DOCKER_CERT_PATH. One certificate serves as the authority, the server and the client."""
    folder.mkdir()
    command = [need_program("openssl"), "req", "-x509", "-nodes", "-subj", f"/CN={folder.name}"]
    command += ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1"]
    command += ["-addext", "subjectAltName=IP:127.0.0.1"]
    command += ["-addext", "keyUsage=digitalSignature,keyCertSign"]
    command += ["-keyout", folder / "key.pem", "-out", folder / "cert.pem"]
    subprocess.run(command, check=True, capture_output=True)
    shutil.copy(folder / "cert.pem", folder / "ca.pem")
    return folder


async def _copy(reader, writer):
    with contextlib.suppress(OSError), contextlib.closing(writer):
        while data := await reader.read(1 << 16):
            writer.write(data)
            await writer.drain()


@contextlib.contextmanager
def listening(path, folder):
    """Gives its address. It admits only a client with the certificate in `folder`."""
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=folder / "ca.pem")
    context.load_cert_chain(folder / "cert.pem", folder / "key.pem")
    context.verify_mode = ssl.CERT_REQUIRED

    async def relay(from_client, to_client):
        from_engine, to_engine = await asyncio.open_unix_connection(path)
        await asyncio.gather(_copy(from_client, to_engine), _copy(from_engine, to_client))

    async def serve():
        server = await asyncio.start_server(relay, "127.0.0.1", 0, ssl=context)
        with contextlib.closing(server):
            ports.put(server.sockets[0].getsockname()[1])
            await asyncio.to_thread(finished.wait)

    ports, finished = queue.SimpleQueue(), threading.Event()
    thread = threading.Thread(target=asyncio.run, args=[serve()])
    thread.start()
    try:
        yield f"tcp://127.0.0.1:{ports.get(timeout=60)}"
    finally:
        finished.set()
        thread.join()
