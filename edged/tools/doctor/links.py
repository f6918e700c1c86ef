"""The cameras and the broker."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from itertools import pairwise
from urllib.parse import urlsplit

from edged.config.camera import SOFTWARE, Camera
from edged.config.outputs import Mqtt
from edged.config.schema import Config
from edged.core.errors import CertificateError, EdgedError, SourceError
from edged.outputs.mqtt.account import Account, BrokerError
from edged.outputs.mqtt.link import ShortConnection
from edged.tools.camera_probe import StreamInfo, look
from edged.tools.doctor.machine import Finding, failure, ok, warning
from edged.video.connection import LoginError
from edged.video.hardware.commands import chosen
from edged.video.hardware.offload import PARAMETER_SETS, START_SECONDS
from edged.video.pins import Pins

WATCH_SECONDS = 1.5  # enough to tell the frame rate
LONG_KEYFRAME_SECONDS = 5.0
LOOK_SECONDS = START_SECONDS + 5

_MENDS = {
    "digest": "The password may well be right. Look under Security > Authentication.",
    "H.264": "Its description and its video differ. Save its video settings again, and restart it.",
    "no answer": "Check the address and the cable. For a slow restream, raise `timeout`.",
    "no video|only audio": "It answers without video. Try another `transport`, or restart it.",
    "refused": "Check the port, and that RTSP is switched on at the camera.",
    "resolved": "Check the name, or use the camera's IP address.",
    "path|rejects|not a video": "`edged init` finds the paths of the usual makes.",
    "": "Check `source`, the cable, and that RTSP is switched on at the camera.",
}
"""By a pattern in the error; the first that fits."""
_DECODER_MENDS = {
    "rkmpp": "Install jellyfin-ffmpeg7 or another build of ffmpeg-rockchip.",
    "mppvideodec": "Install gstreamer1.0-rockchip1, and GStreamer's tools and plugins-bad.",
    "jetson": "Install nvidia-l4t-gstreamer, and GStreamer's tools and plugins-bad.",
    "vaapi": "Install ffmpeg and the GPU's VA-API driver, and try `vainfo`.",
}


def streams_by_host(config: Config) -> dict[str, dict[str, Camera]]:
    """Each by its subject. Those of one host are tried in turn, so that a refusal can stop them."""
    hosts: dict[str, dict[str, Camera]] = {}
    for name, camera in config.cameras.items():
        streams = {f"camera {name}": camera}
        if camera.clip_source:
            streams[f"camera {name} clips"] = camera.clip_stream
        for subject, stream in streams.items():
            host = urlsplit(stream.source).netloc if "://" in stream.source else stream.source
            hosts.setdefault(host, {})[subject] = stream
    return hosts


def check_streams(streams: Mapping[str, Camera], pins: Pins) -> Iterator[Finding]:
    refused: set[tuple[str | None, str | None]] = set()
    for subject, camera in streams.items():
        login = camera.username, camera.password
        try:
            if login in refused:
                raise LoginError("not tried, since its host has just refused this login")
            yield from _check_stream(subject, camera, pins)
        except CertificateError as error:
            mend = "If nobody replaced or reset it, something else is answering at its address."
            yield failure(subject, str(error), mend)
        except LoginError as error:
            refused.add(login)
            mend = "Mend `username` and `password`. A few refusals in a row lock the account."
            yield failure(subject, str(error), mend)
        except SourceError as error:
            mends = (mend for cause, mend in _MENDS.items() if re.search(cause, str(error)))
            yield failure(
                subject, str(error), next(mends) if "://" in camera.source else "Check `source`."
            )


def check_broker(settings: Mqtt, node: str) -> Iterator[Finding]:
    address = f"{settings.host}:{settings.broker_port}"
    try:
        ShortConnection(Account.of(settings, node), "doctor").close()
    except (BrokerError, EdgedError) as error:
        mend = "Check `mqtt` in the config, and that the broker listens for other machines."
        yield failure("broker", f"{address}: {error}", mend)
    else:
        yield ok("broker", f"{address} accepts the login; `edged test-alarm` tries the rest")


def _check_stream(subject: str, camera: Camera, pins: Pins) -> Iterator[Finding]:
    decoder = chosen(camera.decoder)

    def awaits_decoder(info: StreamInfo) -> bool:
        return decoder != SOFTWARE and info.codec in PARAMETER_SETS and not info.decoding

    def enough(info: StreamInfo) -> bool:
        told = len(info.keyframe_times) > 1 or info.seconds > LONG_KEYFRAME_SECONDS
        return told and info.seconds > WATCH_SECONDS and not awaits_decoder(info)

    info = look(camera, LOOK_SECONDS, enough, pins)
    gaps = (b - a for a, b in pairwise([*info.keyframe_times, *info.times[-1:]]))
    if not camera.is_file and max(gaps, default=LOOK_SECONDS) > LONG_KEYFRAME_SECONDS:
        mend = "Set the I-frame interval to 1 or 2 s, and turn off H.264+ or a like smart codec."
        yield warning(subject, f"{info}; keyframes are rare, so reconnecting is slow", mend)
    else:
        yield ok(subject, str(info))
    mend = _DECODER_MENDS.get(decoder, "Mend the camera's `decoder`.")
    if info.decoding and info.decoding.problem:
        yield failure(f"{subject} decoder", info.decoding.problem, mend)
    elif info.decoding:
        yield ok(f"{subject} decoder", f"{info.decoding.decoder} agrees with software")
    elif awaits_decoder(info):
        yield warning(f"{subject} decoder", "it gave no picture while it was watched", mend)
