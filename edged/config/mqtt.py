"""The config of the broker."""

import ipaddress
import re
from typing import Annotated

from msgspec import Meta

from edged.config.output import OutputSettings
from edged.config.values import FilePath, Section

PLAIN_PORT = 1883
TLS_PORT = 8883
NO_COMMANDS = (
    "arming over MQTT is off, since anyone could disarm through a broker that needs no login; "
    "give `mqtt` a username and password, or set `commands: true`"
)

Text = Annotated[str, Meta(max_length=8192)]
Prefix = Annotated[str, Meta(max_length=256)]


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
