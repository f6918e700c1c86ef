"""An address as an installer types it: `[NAME=][USER[:PASSWORD]@]HOST[:PORT][/PATH]`, or a URL."""

from __future__ import annotations

import ipaddress
import os
import re
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

from edged.config.camera import Camera
from edged.config.mistakes import Mistake
from edged.config.mqtt import Mqtt
from edged.config.names import check_camera_name
from edged.config.sources import absolute_path, read_source, split_login

_NAMED = re.compile(r"(?:([^=:@/]*)=)?(.*)", re.DOTALL)
_SCHEME = re.compile(r"[A-Za-z][A-Za-z0-9+]*://")


@dataclass(frozen=True)
class Address:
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
    """Raises Mistake. In a URL a password may be percent-encoded; elsewhere it is as typed."""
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
    """`[mqtt[s]://][USER[:PASSWORD]@]HOST[:PORT]`. Raises Mistake."""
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
    raise Mistake("write it as HOST, or USER:PASSWORD@HOST:PORT, with mqtts:// in front for TLS")


def _plain(typed: str) -> str:
    if re.search("[\0-\x1f\ud800-\udfff]", typed := typed.strip()):
        raise Mistake("it holds a control character, or is not UTF-8")
    return typed


def _split(typed: str) -> tuple[str | None, str | None, str]:
    """The user, the password, and what follows the last @."""
    login, _, place = typed.rpartition("@")
    username, colon, password = login.partition(":")
    with suppress(ValueError):
        place = f"[{ipaddress.IPv6Address(place)}]"
    return username or None, password if colon else None, place
