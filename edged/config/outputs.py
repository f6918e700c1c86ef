"""The config of the outputs, the actions and the dead man's switch."""

import ipaddress
import re
import zlib
from typing import Annotated, ClassVar, Literal, NamedTuple, Protocol
from urllib.parse import SplitResult, urlsplit

import msgspec
from msgspec import Meta

from edged.config.rules import Schedule
from edged.config.values import FilePath, Section
from edged.core.events import RECOVERIES, Event, is_alarm

OUTBOX_MB = 64.0

PLAIN_PORT = 1883
TLS_PORT = 8883
NO_COMMANDS = (
    "arming over MQTT is off, since anyone could disarm through a broker that needs no login; "
    "give `mqtt` a username and password, or set `commands: true`"
)

Text = Annotated[str, Meta(max_length=8192)]
OutboxSize = Annotated[float, Meta(ge=0.1, le=100_000)]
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


class OutputSettings(Protocol):
    """What the section of every output has."""

    @property
    def pictures(self) -> bool: ...

    @property
    def outbox_mb(self) -> float: ...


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


class Mqtt(Section, frozen=True, kw_only=True):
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
    outbox_mb: OutboxSize = OUTBOX_MB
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


class HttpSettings(Section, frozen=True, kw_only=True):
    """URLs and headers are secrets, so no message quotes them."""

    headers: Annotated[dict[str, Text], Meta(max_length=32)] = {}
    ca: FilePath | None = None
    """The authority that signed the server's certificate; by default, the system's."""
    timeout: Annotated[float, Meta(ge=0.1, le=120, extra={"unit": "seconds"})] = 10.0

    url_keys: ClassVar[tuple[str, ...]] = ("url",)

    def __post_init__(self) -> None:
        for key in self.url_keys:
            if not is_web_address(getattr(self, key)):
                raise ValueError(f"`{key}` must be an address such as https://example.com/hook")
        for name, value in self.headers.items():
            if not re.fullmatch(r"[\w.-]+", name, re.ASCII) or not re.fullmatch("[ -~]*", value):
                raise ValueError("`headers` must be `Name: value` pairs of one line, in ASCII")
            if name.lower() in OWN_HEADERS:
                raise ValueError(f"`headers` cannot hold {name}, which edged sets")

    def __repr__(self) -> str:
        return f"{type(self).__name__}(at {self.address})"

    @property
    def address(self) -> str:
        """All of the URL that may be shown."""
        _, host, port = origin_of(urlsplit(getattr(self, self.url_keys[0])))
        return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"

    @property
    def secrets(self) -> list[str]:
        urls = [urlsplit(getattr(self, key)) for key in self.url_keys]
        parts = [part for url in urls for part in (url.password or "", url.path, url.query)]
        return [part for part in (*parts, *self.headers.values()) if len(part) >= SHORTEST_SECRET]


class Webhook(HttpSettings, frozen=True, kw_only=True):
    url: Text
    pictures: bool = False
    outbox_mb: OutboxSize = OUTBOX_MB


class DeadMansSwitch(HttpSettings, frozen=True, kw_only=True):
    url: Text
    """It gets a GET while the node is healthy."""
    interval: Annotated[float, Meta(ge=1, le=86400, extra={"unit": "seconds"})] = 60.0


class EventFilter(Section, frozen=True, kw_only=True):
    """Which events are wanted. A key that is left out lets all through."""

    cameras: list[str] = []
    rules: list[str] = []
    labels: list[str] = []
    """This and `rules` choose among alarms, and hold back no tamper event or fault."""
    types: list[str] = []
    schedule: Schedule | None = None

    def matches(self, event: Event) -> bool:
        """Apart from the schedule. The end of a trouble goes with its beginning."""
        kind, camera = event["type"], event["camera"]
        wanted = [(self.types, RECOVERIES.get(kind, kind))]
        if camera:
            wanted.append((self.cameras, camera))
        if is_alarm(event):
            wanted += [(self.rules, event.get("rule")), (self.labels, event.get("label"))]
        return all(not names or value in names for names, value in wanted)


class Notify(EventFilter, frozen=True, kw_only=True):
    url: Text
    """An Apprise URL. All of it but its scheme is secret."""
    pictures: bool = True
    outbox_mb: OutboxSize = OUTBOX_MB

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[a-z][a-z0-9]{0,20}://.*", self.url, re.IGNORECASE):
            raise ValueError("`url` must be an Apprise URL, such as ntfys://ntfy.example/TOPIC")

    def __repr__(self) -> str:
        return f"Notify({self.service})"

    @property
    def service(self) -> str:
        return self.url.partition(":")[0].lower()

    @property
    def secrets(self) -> list[str]:
        return [
            part
            for part in (self.url, self.url.partition("://")[2])
            if len(part) >= SHORTEST_SECRET
        ]


class MqttSwitch(Section, frozen=True, kw_only=True):
    topic: Annotated[str, Meta(max_length=1024)]
    start: Text = "ON"
    stop: Text = "OFF"

    def __post_init__(self) -> None:
        if not _is_topic(self.topic.removeprefix("/")):
            raise ValueError("`topic` must be one such as relay/1/set, with no `+` or `#`")


class HttpSwitch(HttpSettings, frozen=True, kw_only=True):
    start: Text
    stop: Text
    """The URLs that switch it on and off."""
    method: Literal["GET", "POST", "PUT"] = "GET"
    start_body: Text = ""
    stop_body: Text = ""
    content_type: Annotated[str, Meta(pattern=r"^[ -~]{1,200}$")] = "application/json"

    url_keys = ("start", "stop")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.method == "GET" and (self.start_body or self.stop_body):
            raise ValueError("`method` must be POST or PUT for a request with a body")


class Action(EventFilter, frozen=True, kw_only=True):
    """A relay, siren or light that alarms switch on."""

    mqtt: MqttSwitch | None = None
    http: HttpSwitch | None = None
    seconds: Annotated[float, Meta(ge=0.1, le=86400, extra={"unit": "seconds"})] = 30.0
    entry_delay: Annotated[float, Meta(ge=0, le=3600, extra={"unit": "seconds"})] = 0.0
    """The time in which to disarm, before it is switched on."""

    def __post_init__(self) -> None:
        if (self.mqtt is None) == (self.http is None):
            raise ValueError("an action needs either `mqtt` or `http`")

    @property
    def relay(self) -> str:
        """A short digest of where its "off" goes, whatever the action's name and login."""
        place: object = self.mqtt and self.mqtt.topic
        if self.http:
            url = urlsplit(self.http.stop)
            place = origin_of(url), url.path, url.query, self.http.stop_body
        return f"{zlib.crc32(repr(place).encode()):08x}"


def origin_of(url: SplitResult) -> tuple[str, str, int]:
    """Raises ValueError for a bad port."""
    return url.scheme, url.hostname or "", url.port or PORTS.get(url.scheme, 0)


def is_web_address(text: str) -> bool:
    try:
        url = urlsplit(text)
        scheme, host, _ = origin_of(url)
    except ValueError:
        return False
    return scheme in PORTS and is_host(host) and url.port != 0 and text.isprintable()
