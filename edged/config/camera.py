"""The config of one camera."""

from typing import TYPE_CHECKING, Annotated, Literal, Union

from msgspec import Meta

from edged.config.decoder import SOFTWARE
from edged.config.gate import GateConfig
from edged.config.rules import Rule, rule_types
from edged.config.sources import tls_address
from edged.config.values import FilePath, Live, Polygon, Section

AnyRule = Rule
if not TYPE_CHECKING:  # mypy cannot follow a union that is made from a table
    AnyRule = Union[tuple(rule_types().values())]  # noqa: UP007

Side = Annotated[int, Meta(ge=32, le=8192)]
Aspect = Literal["auto"] | Annotated[float, Meta(ge=0.2, le=5, extra={"unit": "aspect"})]


class Camera(Section, frozen=True, kw_only=True):
    source: Annotated[str, Meta(extra={"unit": "source"})]
    """Once loaded: a URL with no login in it, a device such as /dev/video0, or an absolute path."""
    username: str | None = None
    password: str | None = None
    ca: FilePath | None = None
    """An authority that vouches for the camera's certificate, besides the system's."""
    fingerprint: str | None = None
    """The SHA-256 of a certificate to accept, in place of whichever is seen first."""
    transport: Literal["auto", "tcp", "udp"] = "auto"
    timeout: Annotated[float, Meta(ge=0.5, le=600, extra={"unit": "seconds"})] = 5.0
    fps: Annotated[float, Meta(ge=0.1, le=120)] = 10.0
    aspect: Aspect = "auto"
    """The scene's true shape before any rotation, such as `16:9`."""
    rotate: Literal[0, 90, 180, 270] = 0
    """Degrees clockwise."""
    max_size: Annotated[tuple[Side, Side], Meta(extra={"unit": "size"})] = (1920, 1080)
    """Also written as `1920x1080`."""
    loop: bool = False
    """Play a file again and again, as if it were a camera. A replay ignores it."""
    sleep: bool = False
    decoder: Annotated[str, Meta(max_length=4096)] = SOFTWARE
    slots: Annotated[int, Meta(ge=2, le=32)] = 3
    priority: Live[Annotated[float, Meta(ge=0.1, le=100)]] = 1.0
    masks: Live[Annotated[list[Polygon], Meta(max_length=64)]] = []
    gate: Live[GateConfig] = GateConfig()
    tamper: Live[bool] = True
    clips: Live[bool | None] = None
    """By default, on with a `clip_source`, and otherwise as `evidence.clips` says."""
    clip_source: Live[Annotated[str, Meta(extra={"unit": "source"})] | None] = None
    """The stream that clips are cut from, if not `source`. Once loaded, it has no login either."""
    clip_username: Live[str | None] = None
    clip_password: Live[str | None] = None
    """By default the camera's own login, if both streams are on one host."""
    rules: Live[Annotated[list[AnyRule], Meta(max_length=256)]] = []

    def has_clips(self, *, by_default: bool) -> bool:
        return (by_default or bool(self.clip_source)) if self.clips is None else self.clips

    @property
    def clip_stream(self) -> "Camera":
        """The `clip_source` as a camera of its own."""
        same_server = tls_address(self.clip_source or "") == tls_address(self.source)
        return Camera(
            source=self.clip_source or "",
            username=self.clip_username,
            password=self.clip_password,
            ca=self.ca,
            fingerprint=self.fingerprint if same_server else None,
            transport=self.transport,
            timeout=self.timeout,
            loop=self.loop,
        )

    @property
    def is_file(self) -> bool:
        return "://" not in self.source and not self.source.startswith(("/dev/video", "/dev/v4l/"))
