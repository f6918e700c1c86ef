"""A loopback TCP proxy that misbehaves on request: it stalls, cuts and corrupts."""

from __future__ import annotations

import contextlib
import random
import socket
import threading
import time

CHUNK_BYTES = 65536
CORRUPT_MIN_BYTES = 600  # smaller chunks are mostly headers, whose damage only ends the connection


class Proxy:
    """Forwards `self.port` to another port of 127.0.0.1. `accepted` counts connections."""

    def __init__(self, target_port: int, *, seed: int = 0) -> None:
        self.delay = 0.0
        """Seconds before each new client is served."""
        self.rewrite = lambda chunk: chunk
        """Applied to what the server sends."""
        self._target = "127.0.0.1", target_port
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port: int = self._listener.getsockname()[1]
        self.accepted = 0
        self._random = random.Random(seed)
        self._to_corrupt = 0
        self._refusing = False
        self._flowing = threading.Event()
        self._flowing.set()
        self._sockets: set[socket.socket] = set()
        self._acceptor = threading.Thread(target=self._accept, daemon=True)

    def __enter__(self) -> Proxy:
        self._acceptor.start()
        return self

    def __exit__(self, *exception: object) -> None:
        _hang_up(self._listener)
        self._acceptor.join()
        self._listener.close()
        self.cut()
        self.resume()

    def url(self, path: str = "camera") -> str:
        return f"rtsp://127.0.0.1:{self.port}/{path}"

    def stall(self) -> None:
        """Forward nothing until `resume`, on old and new connections, which all stay open."""
        self._flowing.clear()

    def cut(self, *, stay_down: bool = False) -> None:
        """Close every connection; with `stay_down`, new ones too until `resume`."""
        self._refusing = stay_down
        for each in self._sockets.copy():
            _hang_up(each)

    def resume(self) -> None:
        self._refusing = False
        self._flowing.set()

    def corrupt(self, chunks: int = 1) -> None:
        """Overwrite some bytes in the middle of the server's next large chunks."""
        self._to_corrupt = chunks

    def _accept(self) -> None:
        with contextlib.suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                self.accepted += 1
                threading.Thread(target=self._serve, args=(client,), daemon=True).start()

    def _serve(self, client: socket.socket) -> None:
        time.sleep(self.delay)
        with client, contextlib.suppress(OSError), socket.create_connection(self._target) as server:
            self._sockets.update((client, server))
            if not self._refusing:
                upward = threading.Thread(target=self._pump, args=(client, server), daemon=True)
                upward.start()
                self._pump(server, client, corruptible=True)
                upward.join()
            self._sockets.difference_update((client, server))

    def _pump(self, source: socket.socket, sink: socket.socket, corruptible: bool = False) -> None:
        with contextlib.suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while chunk := source.recv(CHUNK_BYTES):
                self._flowing.wait()
                if corruptible and self._to_corrupt > 0 and len(chunk) >= CORRUPT_MIN_BYTES:
                    self._to_corrupt -= 1
                    start = self._random.randrange(100, CORRUPT_MIN_BYTES - 32)
                    chunk = chunk[:start] + self._random.randbytes(32) + chunk[start + 32 :]
                sink.sendall(self.rewrite(chunk) if corruptible else chunk)
        _hang_up(source)
        _hang_up(sink)


def _hang_up(connection: socket.socket) -> None:
    with contextlib.suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)
