"""Finds the streams at one address. Nothing else on the network is touched."""

from __future__ import annotations

import socket
from dataclasses import dataclass, replace
from typing import NamedTuple
from urllib.parse import urlsplit

from edged.config.sources import tls_address
from edged.errors import CertificateError, SourceError
from edged.field.init.address import Address
from edged.field.init.makes import MAKES, Make, makes_with
from edged.field.look import NoAnswerError, Sight, look
from edged.outputs.network import explain_network
from edged.video.connection import LoginError, explain_dialling
from edged.video.trust import presented

RTSP_PORTS = {"rtsp": 554, "rtsps": 322}
KNOCK_SECONDS = 5.0
KEYFRAME_SECONDS = 10.0


class Stream(NamedTuple):
    url: str
    info: Sight


@dataclass(frozen=True)
class Found:
    address: Address
    source: Stream
    main: Stream | None = None
    """A larger stream than `source`, if there is one."""
    make: str = ""

    def __str__(self) -> str:
        main = f", and for clips {self.main.info}" if self.main else ""
        return f"{self.make and f'{self.make} paths: '}{self.source.info}{main}"


def discover(address: Address, make: str | None = None) -> Found:
    """Raises SourceError, and LoginError at the first refusal: more would lock the account."""
    scheme, address = urlsplit(address.source).scheme, _pinned(address)
    if scheme in RTSP_PORTS and address.path in ("", "/"):
        _knock(address, RTSP_PORTS[scheme])
        return _search(address, [each for each in MAKES if make in (None, each.name)])
    given = _open(address, address.path)
    for known in makes_with(address.path):
        main, sub = known.paths()
        other = main if sub.lower() == address.path.lower().removesuffix("/") else sub
        if (found := _paired(address, known, given, other)).main:
            return found
    return Found(address, given)


def _pinned(address: Address) -> Address:
    """So that no later try, nor the daemon, gives the login to another certificate."""
    if not tls_address(address.source):
        return address
    camera = address.camera(address.path)
    try:
        return replace(address, fingerprint=presented(camera))
    except (OSError, UnicodeError) as error:
        raise explain_dialling(error, camera) from None


def _search(address: Address, makes: list[Make]) -> Found:
    """Some cameras give their main stream for any path, so a pair counts for more than a stream."""
    lone: Found | None = None
    for make in makes:
        main, sub = make.paths()
        if stream := _try(address, main):
            found = _paired(address, make, stream, sub)
            if found.main or not stream.info.size:
                return found
            lone = lone or found
    if lone:
        return lone
    if stream := _try(address, "/"):
        return Found(address, stream)
    raise SourceError(
        "it has no video at any path that edged knows. Give the whole URL from the camera's "
        "manual, and check that this is its RTSP port."
    )


def _paired(address: Address, make: Make, stream: Stream, other_path: str) -> Found:
    """The smaller of two streams is for analysis. Where a size is unknown, the path decides."""
    if other := _try(address, other_path):
        sub, main = (other, stream) if other_path == make.paths()[1] else (stream, other)
        if 0 < main.info.pixels < sub.info.pixels:
            sub, main = main, sub
        if not 0 < main.info.pixels == sub.info.pixels:
            return Found(address, sub, main, make.name)
    return Found(address, stream, None, make.name)


def _try(address: Address, path: str) -> Stream | None:
    try:
        return _open(address, path)
    except (LoginError, NoAnswerError, CertificateError):
        raise
    except SourceError:
        return None


def _open(address: Address, path: str) -> Stream:
    camera = address.camera(path)
    try:
        return Stream(camera.source, look(camera, KEYFRAME_SECONDS))
    except CertificateError:
        raise CertificateError(
            "it shows different certificates by turns; check that no two devices have its address"
        ) from None


def _knock(address: Address, usual_port: int) -> None:
    """So that a dead address costs one wait, and not one for each path."""
    url = urlsplit(address.source)
    port = url.port or usual_port
    try:
        socket.create_connection((url.hostname, port), KNOCK_SECONDS).close()
    except (OSError, UnicodeError) as error:
        raise SourceError(
            f"port {port}: {explain_network(error)}. Many cameras come with RTSP switched off."
        ) from None
