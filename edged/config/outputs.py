"""The config of the outputs."""

import ipaddress
import re
from typing import Annotated, NamedTuple
from urllib.parse import SplitResult, urlsplit

import msgspec
from msgspec import Meta

from edged.config.values import FilePath, Section

OUTBOX_MB = 64.0

PLAIN_PORT = 1883
TLS_PORT = 8883
NO_COMMANDS = (
    "arming over MQTT is off, since anyone could disarm through a broker that needs no login; "
    "give `mqtt` a username and password, or set `commands: true`"
)

Text = Annotated[str, Meta(max_length=8192)]
Prefix = Annotated[str, Meta(max_length=256)]

PORTS = {"http": 80, "https": 443}
OWN_HEADERS = ("content-length", "content-type", "transfer-encoding", "edged-event-id")
SHORTEST_SECRET = 8
"""Characters. Masking anything shorter wherever it occurs would garble the log."""


class Output(NamedTuple):
    """Marks a field of `Config` as a row of the table of outputs.

    The field holds the `OutputSettings` of one destination, or a dict of them by name.
    """

    destination: str
    """The dotted name of its `Destination` class, which is imported only if it is configured."""


class OutputSettings(Section, frozen=True, kw_only=True):
    pictures: bool = False
    outbox_mb: Annotated[float, Meta(ge=0.1, le=100_000)] = OUTBOX_MB


def outputs_in(schema: type[Section]) -> dict[str, Output]:
    """By the name of each one's section."""
    return {
        field.name: mark
        for field in msgspec.structs.fields(schema)
        for mark in getattr(field.type, "__metadata__", ())
        if isinstance(mark, Output)
    }


class Tls(Section, frozen=True, kw_only=True):
    ca: FilePath | None = None
    """The authority that signed the broker's certificate; by default, the system's."""
    cert: FilePath | None = None
    key: FilePath | None = None
    """May be left out if the `cert` file holds the key too."""

    def __post_init__(self) -> None:
        if self.key and not self.cert:
            raise ValueError("`key` needs `cert`, the client certificate that it belongs to")


class Mqtt(OutputSettings, frozen=True, kw_only=True):
    host: Annotated[str, Meta(max_length=253)] = "127.0.0.1"
    port: Annotated[int, Meta(ge=1, le=65535)] | None = None
    """1883, or 8883 with TLS."""
    username: Text | None = None
    password: Text | None = None
    client_id: Text | None = None
    """By default `edged-NODE`."""
    prefix: Prefix = "edged"
    tls: bool | Tls = False
    heartbeat: Annotated[float, Meta(ge=1, le=86400, extra={"unit": "seconds"})] = 30.0
    pictures: bool = True
    commands: bool | None = None
    """Whether the broker's clients may arm and disarm. By default, only if edged logs in to it."""
    discovery: bool = True
    """Whether the node announces itself to Home Assistant."""
    discovery_prefix: Prefix = "homeassistant"

    def __post_init__(self) -> None:
        # The host is not quoted: typed as a URL, it may hold a password.
        if not is_host(self.host):
            raise ValueError(
                "`host` must be a bare name or address, such as broker.local; "
                "`port`, `username`, `password` and `tls` are keys of their own"
            )
        if self.password and not self.username:
            raise ValueError("`password` needs a `username`")
        for key in ("prefix", "discovery_prefix"):
            if not _is_topic(getattr(self, key)):
                raise ValueError(
                    f"`{key}` must be a topic such as `edged` or `site/edged`: "
                    "no `+` or `#`, no empty level, and no `$` in front"
                )

    @property
    def takes_commands(self) -> bool:
        """A broker that lets edged in with no secret lets anyone in."""
        has_certificate = isinstance(self.tls, Tls) and bool(self.tls.cert)
        return (bool(self.password) or has_certificate) if self.commands is None else self.commands

    @property
    def broker_port(self) -> int:
        return self.port or (TLS_PORT if self.tls else PLAIN_PORT)

    @property
    def address(self) -> str:
        return f"{self.host}:{self.broker_port}"


def is_host(text: str) -> bool:
    try:
        ipaddress.ip_address(text)
    except ValueError:
        return re.fullmatch(r"([\w-]{1,63}\.)*[\w-]{1,63}\.?", text) is not None
    return True


def _is_topic(text: str) -> bool:
    return text.isprintable() and all(text.split("/")) and not re.search(r"^\$|[+#]", text)


class Webhook(OutputSettings, frozen=True, kw_only=True):
    """Its URL and its headers are secrets, so no message quotes them."""

    url: Text
    headers: Annotated[dict[str, Text], Meta(max_length=32)] = {}
    ca: FilePath | None = None
    """The authority that signed the server's certificate; by default, the system's."""
    timeout: Annotated[float, Meta(ge=0.1, le=120, extra={"unit": "seconds"})] = 10.0

    def __post_init__(self) -> None:
        if not _is_web_address(self.url):
            raise ValueError("`url` must be an address such as https://example.com/hook")
        for name, value in self.headers.items():
            if not re.fullmatch(r"[\w.-]+", name, re.ASCII) or not re.fullmatch("[ -~]*", value):
                raise ValueError("`headers` must be `Name: value` pairs of one line, in ASCII")
            if name.lower() in OWN_HEADERS:
                raise ValueError(f"`headers` cannot hold {name}, which edged sets")

    def __repr__(self) -> str:
        return f"Webhook(at {self.address})"

    @property
    def address(self) -> str:
        """All of the URL that may be shown."""
        _, host, port = origin_of(urlsplit(self.url))
        return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"

    @property
    def secrets(self) -> list[str]:
        url = urlsplit(self.url)
        parts = (url.password or "", url.path, url.query, *self.headers.values())
        return [part for part in parts if len(part) >= SHORTEST_SECRET]


def origin_of(url: SplitResult) -> tuple[str, str, int]:
    """Raises ValueError for a bad port."""
    return url.scheme, url.hostname or "", url.port or PORTS.get(url.scheme, 0)


def _is_web_address(text: str) -> bool:
    try:
        url = urlsplit(text)
        scheme, host, _ = origin_of(url)
    except ValueError:
        return False
    return scheme in PORTS and is_host(host) and url.port != 0 and text.isprintable()
