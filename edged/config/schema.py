"""The top level of the config file, and its small sections."""

import ipaddress
import re
import socket
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from edged.config.camera import Camera
from edged.config.models import (
    KNOWN_LABELS,
    MOTION_DETECTOR,
    MOTION_LABEL,
    ClassifierConfig,
    DetectorConfig,
)
from edged.config.outputs import (
    Action,
    DeadMansSwitch,
    Mqtt,
    Notify,
    Output,
    Webhook,
    is_web_address,
    outputs_in,
)
from edged.config.rules import Location
from edged.config.values import FailurePolicy, FilePath, Live, Section
from edged.core.units import MB

Interval = Annotated[float, Meta(ge=0.5, le=86400, extra={"unit": "seconds"})]

SPARE_SECONDS = 6.0
"""A clip begins at the keyframe before its start, and is cut a moment after its end."""
BUFFER_MB_PER_SECOND = 1.0
"""8 Mbit/s, which few cameras exceed as they come."""
FALLBACK_SHARE = 0.25

Age = Annotated[float, Meta(ge=1, le=3660 * 86400, extra={"unit": "seconds"})]
ClipSeconds = Annotated[float, Meta(ge=0, le=120, extra={"unit": "seconds"})]

DEFAULT_PORT = 8080
ANY_PORT = 0

CONFIG_VERSION = 1
MAX_CAMERAS = 256
MAX_DESTINATIONS = 32
MAX_EXIT_DELAY_S = 3600

ExitDelay = Annotated[float, Meta(ge=0, le=MAX_EXIT_DELAY_S, extra={"unit": "seconds"})]


class StageSettings(Section, frozen=True, kw_only=True):
    """How a node is run. Whatever is not set follows the daemon's default."""

    replicas: Annotated[int, Meta(ge=1, le=16)] | None = None
    on_failure: FailurePolicy | None = None
    restart: bool | None = None
    frame_timeout: Interval | None = None
    start_timeout: Interval | None = None
    self_test_interval: Interval | None = None


class NodeConfig(StageSettings, frozen=True, kw_only=True):
    stage: str | None = None
    """A built-in stage, a subgraph or `package.module:Class`; by default the node's own name."""
    inputs: dict[str, str | list[str]] = {}
    options: dict[str, Any] = {}


class Subgraph(Section, frozen=True, kw_only=True):
    """Nodes that a graph uses as one."""

    inputs: list[str] = []
    """Names that its nodes can use like other nodes' names."""
    nodes: dict[str, NodeConfig]
    output: str | None = None


class Evidence(Section, frozen=True, kw_only=True):
    """Pictures, clips and the history."""

    history: bool = True
    pictures: bool = True
    clips: bool = False
    """For every camera that does not say otherwise."""
    before: ClipSeconds = 5.0
    after: ClipSeconds = 5.0
    buffer_mb: Annotated[float, Meta(ge=0.1, le=2000)] | None = None
    """Of memory, for each camera that has clips. By default, enough for a clip at 8 Mbit/s."""
    keep: Age = 30 * 86400.0
    max_mb: Annotated[float, Meta(ge=1, le=100_000_000)] = 2000.0
    keep_free_mb: Annotated[float, Meta(ge=0, le=100_000_000)] = 200.0
    """On top of what the outbox may take."""

    @property
    def buffer_bytes(self) -> int:
        seconds = self.before + self.after + SPARE_SECONDS
        return round((self.buffer_mb or seconds * BUFFER_MB_PER_SECOND) * MB)

    @property
    def fallback_bytes(self) -> int:
        """For the `source` of a camera that has a `clip_source`, in case that is lost."""
        return round(self.buffer_bytes * FALLBACK_SHARE)


class Sightings(Section, frozen=True, kw_only=True):
    """What was seen, whether or not it raised an alarm."""

    store: bool = True
    thumbnails: Literal["armed", "always", "never"] = "armed"
    keep: Age | None = None
    """By default as `evidence.keep`."""
    max_mb: Annotated[float, Meta(ge=0.1, le=100_000)] | None = None
    """By default a quarter of `evidence.max_mb`, in addition to that."""


class Incidents(Section, frozen=True, kw_only=True):
    quiet: Interval = 60.0
    """A camera's incident ends after this long without an alarm."""
    remind: Interval = 300.0
    """An incident that goes on gives another message after this long."""


class WebTls(Section, frozen=True, kw_only=True):
    cert: FilePath
    key: FilePath | None = None
    """May be left out if the `cert` file holds the key too."""


class Web(Section, frozen=True, kw_only=True):
    host: str = "127.0.0.1"
    """The address to listen on; `0.0.0.0` is every one."""
    port: Annotated[int, Meta(ge=0, le=65535)] = DEFAULT_PORT
    """0 takes the first free port from 8080 on."""
    tls: WebTls | None = None
    password: Live[str | None] = None
    token: Live[str | None] = None
    names: Live[Annotated[list[str], Meta(max_length=64)]] = []
    """Further host names by which the page is reached."""
    url: Live[str | None] = None
    """The page's address as a phone reaches it, for links in messages."""

    def __post_init__(self) -> None:
        # Neither is quoted: typed as a URL, it may hold a password.
        try:
            ipaddress.ip_address(self.address)
        except ValueError:
            raise ValueError(
                "`host` must be one of this machine's addresses, or 0.0.0.0 for all of them; "
                "a name goes under `names`, and `port` is a key of its own"
            ) from None
        if not all(re.fullmatch(r"[\w.-]{1,253}", name, re.ASCII) for name in self.names):
            raise ValueError("`names` must be bare host names, such as cameras.example")
        if self.url is not None and (not is_web_address(self.url) or re.search("[@?# ]", self.url)):
            raise ValueError("`url` must be the page's address, such as https://cameras.example")
        if any(secret is not None and not secret.strip() for secret in (self.password, self.token)):
            raise ValueError("`password` and `token` cannot be empty")
        if not (self.is_loopback or self.logins):
            raise ValueError(
                "on this `host` other machines can reach the page, "
                "so it needs a `password` or a `token`"
            )

    @property
    def logins(self) -> list[str]:
        """The secrets that open the page. With none, edged makes its own."""
        return [secret for secret in (self.password, self.token) if secret]

    @property
    def address(self) -> str:
        host = self.host.strip(" []").lower()
        return "127.0.0.1" if host == "localhost" else host

    @property
    def is_loopback(self) -> bool:
        return ipaddress.ip_address(self.address).is_loopback


class Config(Section, frozen=True, kw_only=True):
    version: Annotated[int, Meta(ge=1, le=CONFIG_VERSION)] = CONFIG_VERSION
    node: str = msgspec.field(default_factory=socket.gethostname)
    cameras: Live[Annotated[dict[str, Camera], Meta(max_length=MAX_CAMERAS)]] = {}
    # The table of outputs.
    mqtt: Annotated[Mqtt | None, Output("edged.outputs.mqtt.destination.MqttDestination")] = None
    webhook: Annotated[Webhook | None, Output("edged.outputs.webhook.WebhookDestination")] = None

    notify: Live[
        Annotated[
            dict[str, Notify],
            Meta(max_length=MAX_DESTINATIONS),
            Output("edged.outputs.notify.destination.NotifyDestination"),
        ]
    ] = {}

    incidents: Live[Incidents] = Incidents()
    actions: Live[Annotated[dict[str, Action], Meta(max_length=MAX_DESTINATIONS)]] = {}
    dead_mans_switch: Live[DeadMansSwitch | None] = None
    evidence: Live[Evidence] = Evidence()
    sightings: Live[Sightings] = Sightings()
    web: Web | None = None
    exit_delay: Live[ExitDelay] = 0.0
    timezone: Live[str | None] = None
    location: Live[Location | None] = None
    """For schedules that follow the sun."""
    model_dir: FilePath | None = None
    detector: DetectorConfig = DetectorConfig()
    classifiers: dict[str, ClassifierConfig] = msgspec.field(
        default_factory=lambda: {"type": ClassifierConfig()}
    )
    """By the name of the attribute that each one gives."""
    on_failure: FailurePolicy = "soft_skip"
    restart: bool = False
    stages: dict[str, StageSettings] = {}
    graph: dict[str, NodeConfig] | None = None
    subgraphs: dict[str, Subgraph] = {}

    @property
    def model_folder(self) -> Path | None:
        return Path(self.model_dir) if self.model_dir else None

    @property
    def clip_cameras(self) -> set[str]:
        """The cameras that have clips."""
        return {
            name
            for name, camera in self.cameras.items()
            if self.evidence.history and camera.has_clips(by_default=self.evidence.clips)
        }

    @property
    def sighting_bytes(self) -> int:
        return round((self.sightings.max_mb or self.evidence.max_mb / 4) * MB)

    @property
    def tracked_labels(self) -> list[str]:
        """What the detector must find: its own labels and all that rules name, sorted."""
        named = (rule.wanted_labels for camera in self.cameras.values() for rule in camera.rules)
        labels = set(self.detector.labels).union(*named)
        return sorted(labels if self.detector.model == MOTION_DETECTOR else labels - {MOTION_LABEL})

    @property
    def known_labels(self) -> list[str]:
        """What the detector is prepared for, sorted."""
        return sorted({*self.tracked_labels, *KNOWN_LABELS})


OUTPUTS = outputs_in(Config)
