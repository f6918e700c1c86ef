"""The config of one camera."""

import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, Union

from msgspec import Meta

from edged.config.problems import ConfigProblem, shown, suggest
from edged.config.rules import Rule, rule_types
from edged.config.sources import absolute_path, tls_address
from edged.config.values import FilePath, Fraction, Live, Polygon, Section

SOFTWARE = "software"
AUTO = "auto"

_LAUNCH = "gst-launch-1.0 -q {input}"
PRESETS = {
    "rkmpp": "ffmpeg -hwaccel rkmpp -hwaccel_output_format drm_prime -c:v {codec}_rkmpp {input} "
    "-vf {select},scale_rkrga=w={width}:h={height}:format=nv12:force_original_aspect_ratio=0"
    ":async_depth=0,hwdownload,format=nv12 {output}",
    "mppvideodec": _LAUNCH + " ! mppvideodec ! video/x-raw,format=NV12 ! {output}",
    "jetson": _LAUNCH + " ! nvv4l2decoder disable-dpb={in_order} ! nvvidconv ! "
    "video/x-raw,format=I420,width={width},height={height} ! {output}",
    "vaapi": "ffmpeg -hwaccel vaapi -hwaccel_flags allow_profile_mismatch "
    "-hwaccel_output_format vaapi {input} -vf {select},"
    "scale_vaapi=w={width}:h={height}:format=nv12,hwdownload,format=nv12 {output}",
    # These two decode in software, and are for trying the path out.
    "ffmpeg": "ffmpeg {input} -vf {select} {output}",
    "gstreamer": _LAUNCH + " ! avdec_{codec} max-threads=1 ! {output}",
}
NAMES = (SOFTWARE, AUTO, *PRESETS)

AnyRule = Rule
if not TYPE_CHECKING:  # mypy cannot follow a union that is made from a table
    AnyRule = Union[tuple(rule_types().values())]  # noqa: UP007

Side = Annotated[int, Meta(ge=32, le=8192)]
Aspect = Literal["auto"] | Annotated[float, Meta(ge=0.2, le=5, extra={"unit": "aspect"})]


class GateConfig(Section, frozen=True, kw_only=True):
    sensitivity: Fraction = 0.5
    check_interval: Annotated[float, Meta(gt=0, le=86400, extra={"unit": "seconds"})] = 10.0
    """How often the detector looks at a still scene."""
    model: str | None = None
    """A classifier's file, which makes this a learned gate."""
    backend: str = AUTO
    wake_on: list[str] = []
    """The model's classes that call for the detector; by default all but its class for nothing."""
    threshold: Fraction = 0.5
    alone: bool = False
    """Score still frames too, not only those that the pixel gate lets through."""

    def unlearned(self) -> "GateConfig":
        """The pixel gate's settings alone."""
        return GateConfig(sensitivity=self.sensitivity, check_interval=self.check_interval)


# A camera's `decoder`: the name of a preset, or a command like one of theirs.


def is_pipeline(words: Sequence[str]) -> bool:
    """Whether a command is GStreamer's rather than ffmpeg's."""
    return "!" in words


def normalise_decoder(written: str, folder: Path) -> str:
    """A name in lower case, or a command whose program does not depend on the working folder."""
    try:
        words = shlex.split(written)
    except ValueError:
        raise ConfigProblem(
            "a quote in the command is not closed, or it ends in a backslash"
        ) from None
    if len(words) <= 1:
        if (name := "".join(words).lower()) in NAMES:
            return name
        raise ConfigProblem(f"{shown(written)} is not a decoder", suggest(name, NAMES))
    if words[1:].count("{input}") != 1 or words.count("{output}") != 1 or "\0" in written:
        raise ConfigProblem(
            "a decoder's command needs the words {input} and {output}, once each",
            f"For example: {PRESETS['ffmpeg']}",
        )
    program = absolute_path(words[0], folder) if "/" in words[0] else words[0]
    return shlex.join([program, *words[1:]])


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
    privacy: Annotated[list[Polygon], Meta(max_length=64)] = []
    """Blanked before anything sees the picture. Such a camera has no clips."""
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
        """A clip is the camera's own video, which cannot be blanked."""
        wanted = (by_default or bool(self.clip_source)) if self.clips is None else self.clips
        return wanted and not self.privacy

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
