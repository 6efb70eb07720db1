"""A container's stdin, stdout and stderr, on the socket that the engine hands over."""

import selectors
import socket
import ssl
import struct
import threading
from collections.abc import Callable, Iterator
from functools import partial
from typing import TypeVar

Result = TypeVar("Result")
STDOUT = 1
HEADER = struct.Struct(">BxxxL")  # the stream, and the length of what follows
PIECE = 1 << 16


class Attachment:
    """One thread reads and another writes. TLS allows only one call at a time, so none blocks."""

    def __init__(self, connection: socket.socket) -> None:
        self._socket, self._turn = connection, threading.Lock()
        connection.setblocking(False)

    def _when_ready(self, call: Callable[[], Result], event: int) -> Result:
        # Try first, then wait: what TLS has already decrypted does not show on the descriptor.
        while True:
            try:
                with self._turn:
                    return call()
            except BlockingIOError:
                awaited = event
            except ssl.SSLWantReadError:
                awaited = selectors.EVENT_READ
            except ssl.SSLWantWriteError:
                awaited = selectors.EVENT_WRITE
            with selectors.DefaultSelector() as selector:
                selector.register(self._socket, awaited)
                selector.select(1)  # the other thread's call may take in what this one waits for

    def send(self, data: bytes) -> None:
        rest = memoryview(data)
        while rest:
            sent = self._when_ready(partial(self._socket.send, rest[:PIECE]), selectors.EVENT_WRITE)
            rest = rest[sent:]

    def frames(self) -> Iterator[tuple[int, bytes]]:
        """Each is a stream's number and a piece of its output."""
        pending = bytearray()
        while data := self._when_ready(partial(self._socket.recv, PIECE), selectors.EVENT_READ):
            pending += data
            while len(pending) >= HEADER.size:
                stream, length = HEADER.unpack_from(pending)
                end = HEADER.size + length
                if len(pending) < end:
                    break
                yield stream, bytes(pending[HEADER.size : end])
                del pending[:end]
