"""TLS to a camera on FFmpeg's behalf, which talks in the clear to a port on loopback.

FFmpeg cannot pin a certificate, and each version verifies differently. A check beside its own
connection would prove nothing about that one. Here every connection that it makes is carried by one
whose certificate was accepted. The tunnel adds no login, so another local user gains nothing by it.
"""

from __future__ import annotations

import select
import socket
import ssl
import threading
from collections.abc import Callable
from contextlib import suppress

from edged.errors import SourceError

CHUNK_BYTES = 65536
MAX_CONNECTIONS = 4


class Tunnel:
    def __init__(self, dial: Callable[[], ssl.SSLSocket]) -> None:
        """Dials at once, and raises what that raises."""
        self.failure: OSError | SourceError | None = None
        """Why a later connection could not be made."""
        self._dial = dial
        self._spare = [dial()]
        self._room = threading.Semaphore(MAX_CONNECTIONS)
        self._clients: set[socket.socket] = set()
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port: int = self._listener.getsockname()[1]
        self._acceptor = threading.Thread(target=self._accept, name="tunnel", daemon=True)
        self._acceptor.start()

    def close(self) -> None:
        """Only once FFmpeg has finished, or it might give its login to the port's next owner."""
        _hang_up(self._listener)
        self._acceptor.join()
        self._listener.close()
        for client in self._clients.copy():
            with suppress(OSError):
                client.shutdown(socket.SHUT_RD)  # its last words are still passed on
        with suppress(IndexError):
            self._spare.pop().close()

    def _accept(self) -> None:
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                if self._room.acquire(blocking=False):
                    self._clients.add(client)
                    threading.Thread(target=self._serve, args=[client], daemon=True).start()
                else:
                    client.close()

    def _serve(self, client: socket.socket) -> None:
        try:
            with self._connection() as camera, suppress(OSError):
                client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                _carry(client, camera)
        except (OSError, SourceError) as error:
            self.failure = error
        finally:
            self._clients.discard(client)
            client.close()
            self._room.release()

    def _connection(self) -> ssl.SSLSocket:
        with suppress(IndexError):
            return self._spare.pop()
        return self._dial()


def _carry(client: socket.socket, camera: ssl.SSLSocket) -> None:
    """Until either end closes. Both ways on one thread, since TLS cannot be shared."""
    timeout = camera.gettimeout()
    poller = select.poll()
    for end in (client, camera):
        poller.register(end, select.POLLIN)
    camera.setblocking(False)  # what is readable may be half a record, or no video at all
    while True:
        ready = dict(poller.poll(0 if camera.pending() else None))
        if client.fileno() in ready:
            if not (request := client.recv(CHUNK_BYTES)):
                return
            camera.settimeout(timeout)
            camera.sendall(request)
            camera.setblocking(False)
        with suppress(ssl.SSLWantReadError, ssl.SSLWantWriteError):
            if not (answer := camera.recv(CHUNK_BYTES)):
                return
            client.sendall(answer)


def _hang_up(connection: socket.socket) -> None:
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)
