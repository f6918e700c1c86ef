"""Finds the streams at one address. Nothing else on the network is touched."""

from __future__ import annotations

import ipaddress
import os
import re
import socket
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from edged.config.camera import Camera
from edged.config.outputs import Mqtt
from edged.config.problems import ConfigProblem
from edged.config.sources import absolute_path, read_source, split_login, tls_address
from edged.config.values import check_camera_name
from edged.core.errors import CertificateError, SourceError
from edged.outputs.destination import explain_network
from edged.tools.camera_probe import CameraTimeoutError, StreamInfo, look
from edged.video.connection import LoginError, explain_dialling
from edged.video.tls import presented

_NAMED = re.compile(r"(?:([^=:@/]*)=)?(.*)", re.DOTALL)
_SCHEME = re.compile(r"[A-Za-z][A-Za-z0-9+]*://")

RTSP_PORTS = {"rtsp": 554, "rtsps": 322}
KNOCK_SECONDS = 5.0
KEYFRAME_SECONDS = 10.0


@dataclass(frozen=True)
class Address:
    """An address as an installer types it: `[NAME=][USER[:PASSWORD]@]HOST[:PORT][/PATH]`, or a
    URL.
    """

    name: str | None
    source: str
    """A URL without its login, perhaps also without a path; or a device or a file."""
    username: str | None = None
    password: str | None = field(default=None, repr=False)
    fingerprint: str | None = None
    """Of the certificate that it first showed, if it has one."""

    @property
    def origin(self) -> str:
        """The scheme, the host and the port."""
        found = re.match(r"\w+://[^/?]*", self.source)
        return found[0] if found else ""

    @property
    def path(self) -> str:
        return self.source.removeprefix(self.origin)

    def camera(self, path: str) -> Camera:
        return Camera(
            source=self.origin + path,
            username=self.username,
            password=self.password,
            fingerprint=self.fingerprint,
        )


def read_address(typed: str) -> Address:
    """Raises ConfigProblem. A password is as typed, but in a URL it may be percent-encoded."""
    named = _NAMED.fullmatch(_plain(typed))
    assert named
    name, rest = named[1], named[2].strip()
    if name is not None:
        check_camera_name(name := name.strip())
    if rest.startswith(("/", "./", "../")) or os.path.isfile(rest):  # noqa: PTH113  (Path's raises)
        return Address(name, absolute_path(rest, Path.cwd()))
    if _SCHEME.match(rest):
        return Address(name, *split_login(read_source(rest, Path.cwd(), variables=False)))
    username, password, place = _split(rest)
    if username and "=" in username:  # or a bad name would cost the account a refused login
        check_camera_name(username.partition("=")[0])
    source = read_source(f"rtsp://{place}", Path.cwd(), variables=False)
    return Address(name, source, username, password)


def read_broker(typed: str) -> Mqtt:
    """`[mqtt[s]://][USER[:PASSWORD]@]HOST[:PORT]`. Raises ConfigProblem."""
    typed = _plain(typed)
    scheme = re.match("mqtt(s?)://", typed, re.IGNORECASE)
    rest = typed[scheme.end() if scheme else 0 :]
    username, password, place = _split(rest)
    with suppress(ValueError):
        url = urlsplit(f"//{place.removesuffix('/')}")
        if url.hostname and url.port != 0 and not (url.path or url.query or _SCHEME.match(rest)):
            tls = bool(scheme and scheme[1])
            return Mqtt(
                host=url.hostname, port=url.port, username=username, password=password, tls=tls
            )
    raise ConfigProblem(
        "write it as HOST, or USER:PASSWORD@HOST:PORT, with mqtts:// in front for TLS"
    )


def _plain(typed: str) -> str:
    if re.search("[\0-\x1f\ud800-\udfff]", typed := typed.strip()):
        raise ConfigProblem("it holds a control character, or is not UTF-8")
    return typed


def _split(typed: str) -> tuple[str | None, str | None, str]:
    """The user, the password, and what follows the last @."""
    login, _, place = typed.rpartition("@")
    username, colon, password = login.partition(":")
    with suppress(ValueError):
        place = f"[{ipaddress.IPv6Address(place)}]"
    return username or None, password if colon else None, place


class Make(NamedTuple):
    """Where cameras of one make keep their streams."""

    name: str
    main: str
    sub: str
    channel: str = "1"

    def paths(self) -> tuple[str, str]:
        return self.main.replace("#", self.channel), self.sub.replace("#", self.channel)


MAKES = (
    Make("Hikvision", "/Streaming/Channels/#01", "/Streaming/Channels/#02"),
    Make("Dahua", "/cam/realmonitor?channel=#&subtype=0", "/cam/realmonitor?channel=#&subtype=1"),
    Make("Reolink", "/h264Preview_#_main", "/h264Preview_#_sub", "01"),
    Make("Reolink", "/h265Preview_#_main", "/h264Preview_#_sub", "01"),
    Make("Reolink", "/Preview_#_main", "/Preview_#_sub", "01"),
    Make("Axis", "/axis-media/media.amp", "/axis-media/media.amp?resolution=640x360"),
    Make("Tapo", "/stream1", "/stream2"),
    Make("Uniview", "/media/video1", "/media/video2"),
    Make("Uniview", "/unicast/c#/s0/live", "/unicast/c#/s1/live"),
    Make("Hanwha", "/profile2/media.smp", "/profile3/media.smp"),
    Make("EZVIZ", "/h264/ch#/main/av_stream", "/h264/ch#/sub/av_stream"),
    Make("Foscam", "/videoMain", "/videoSub"),
    Make("Vivotek", "/live1s1.sdp", "/live1s2.sdp"),
    Make("Vivotek", "/live.sdp", "/live2.sdp"),
    Make("TVT", "/profile1", "/profile2"),
    Make("Milesight", "/main", "/sub"),
    Make("Bosch", "/?inst=1", "/?inst=2"),
)
NAMES = tuple(dict.fromkeys(make.name for make in MAKES))


def makes_with(path: str) -> list[Make]:
    """The makes that have this path for either stream, each set to its channel."""
    return [
        make._replace(channel=found.groupdict().get("channel", make.channel))
        for make in MAKES
        for pattern in (make.main, make.sub)
        if (found := re.fullmatch(_as_regex(pattern), path.removesuffix("/"), re.IGNORECASE))
    ]


def _as_regex(pattern: str) -> str:
    return r"(?P<channel>\d+)".join(map(re.escape, pattern.split("#")))


class Stream(NamedTuple):
    url: str
    info: StreamInfo


@dataclass(frozen=True)
class FoundCamera:
    address: Address
    source: Stream
    main: Stream | None = None
    """A larger stream than `source`, if there is one."""
    make: str = ""

    def __str__(self) -> str:
        main = f", and for clips {self.main.info}" if self.main else ""
        return f"{self.make and f'{self.make} paths: '}{self.source.info}{main}"


def discover(address: Address, make: str | None = None) -> FoundCamera:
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
    return FoundCamera(address, given)


def _pinned(address: Address) -> Address:
    """So that no later try, nor the daemon, gives the login to another certificate."""
    if address.fingerprint or not tls_address(address.source):
        return address
    camera = address.camera(address.path)
    try:
        return replace(address, fingerprint=presented(camera))
    except (OSError, UnicodeError) as error:
        raise explain_dialling(error, camera) from None


def _search(address: Address, makes: list[Make]) -> FoundCamera:
    """Some cameras give their main stream for any path, so a pair counts for more than a stream."""
    lone: FoundCamera | None = None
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
        return FoundCamera(address, stream)
    raise SourceError(
        "it has no video at any path that edged knows. Give the whole URL from the camera's "
        "manual, and check that this is its RTSP port."
    )


def _paired(address: Address, make: Make, stream: Stream, other_path: str) -> FoundCamera:
    """The smaller of two streams is for analysis. Where a size is unknown, the path decides."""
    if other := _try(address, other_path):
        sub, main = (other, stream) if other_path == make.paths()[1] else (stream, other)
        if 0 < main.info.pixels < sub.info.pixels:
            sub, main = main, sub
        if not 0 < main.info.pixels == sub.info.pixels:
            return FoundCamera(address, sub, main, make.name)
    return FoundCamera(address, stream, None, make.name)


def _try(address: Address, path: str) -> Stream | None:
    try:
        return _open(address, path)
    except (LoginError, CameraTimeoutError, CertificateError):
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
