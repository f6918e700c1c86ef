"""TLS to a camera whose certificate is accepted. Nothing is sent on any other connection."""

from __future__ import annotations

import hashlib
import select
import shlex
import socket
import ssl
import threading
from collections.abc import Callable
from contextlib import suppress

from edged.config.camera import Camera
from edged.config.sources import tls_address
from edged.core.errors import CertificateError, SourceError
from edged.video.pins import UNREADABLE, Pins

LEGACY_SERVER_CONNECT = 0x4  # Python names it only from 3.12

CHUNK_BYTES = 65536
MAX_CONNECTIONS = 4


def dial(camera: Camera, pins: Pins) -> ssl.SSLSocket:
    """Raises CertificateError, SourceError and OSError."""
    address = str(tls_address(camera.source))
    pinned = pins.fingerprint(address)
    known = {pinned, camera.fingerprint} - {None}
    # Most cameras match their pin, and so cost one handshake and no loading of authorities.
    connection = _handshake(camera, _lenient())
    if (seen := _fingerprint(connection)) in known:
        if pinned in (None, seen):
            pins.remember(address, seen)
        return connection
    connection.close()
    with suppress(ssl.SSLError):
        connection = _handshake(camera, _strict(camera.ca))
        # Or whoever came next with a certificate of their own would be a first sight.
        pins.remember(address, _fingerprint(connection))
        return connection
    if known:
        raise CertificateError(_refusal(address, seen, pins, damaged=known == {UNREADABLE}))
    pins.remember(address, seen)
    return dial(camera, pins)


def presented(camera: Camera) -> str:
    """The fingerprint of whatever certificate it shows now. Raises OSError."""
    with _handshake(camera, _lenient()) as connection:
        return _fingerprint(connection)


def _refusal(address: str, seen: str, pins: Pins, *, damaged: bool) -> str:
    cause = "its pinned certificate cannot be read" if damaged else "its certificate has changed"
    folder = ["--state-dir", str(pins.folder.absolute())] if pins.folder else []
    command = shlex.join(["edged", "trust", address, seen, *folder])
    return f"{cause}, so no login was sent. If this is your camera, accept it with: {command}"


def _handshake(camera: Camera, context: ssl.SSLContext) -> ssl.SSLSocket:
    address = tls_address(camera.source)
    assert address
    with socket.create_connection(address, camera.timeout) as plain:
        plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return context.wrap_socket(plain, server_hostname=address.host)


def _fingerprint(connection: ssl.SSLSocket) -> str:
    if not (certificate := connection.getpeercert(binary_form=True)):
        connection.close()
        raise SourceError("it shows no certificate")
    return hashlib.sha256(certificate).hexdigest()


def _lenient() -> ssl.SSLContext:
    """For a pin, which vouches for a certificate whatever its name, dates and age of firmware."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    context.minimum_version = ssl.TLSVersion.MINIMUM_SUPPORTED
    context.options |= LEGACY_SERVER_CONNECT
    context.set_ciphers("HIGH:!aNULL:!eNULL:!PSK:!SRP:@SECLEVEL=0")
    return context


def _strict(ca: str | None) -> ssl.SSLContext:
    context = ssl.create_default_context()
    context.set_ciphers("HIGH:!aNULL:!eNULL:!PSK:!SRP:@SECLEVEL=2")
    # Python 3.13 would refuse the many private authorities made by a plain `openssl req`.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    try:
        if ca:
            context.load_verify_locations(ca)
    except ssl.SSLError:
        raise SourceError(f"its `ca`, {ca}, is not a PEM certificate") from None
    except OSError as error:
        raise SourceError(f"its `ca`, {ca}, cannot be read: {error.strerror}") from None
    return context


class Tunnel:
    """TLS to a camera on FFmpeg's behalf, which talks in the clear to a port on loopback.

    FFmpeg cannot pin a certificate, and each version verifies differently. A check beside its
    own connection would prove nothing about that one. Here every connection that it makes is
    carried by one whose certificate was accepted. The tunnel adds no login, so another local
    user gains nothing by it.
    """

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
