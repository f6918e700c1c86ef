"""Cameras on loopback: an RTSP server, a publisher that loops a clip into it, and the clips.

clip = encode_clip(footage, codec="h264", size=(1920, 1080), rate=25)
with RtspServer() as server, Publisher(clip, server.url("drive")):
    ...  # a camera at server.url("drive")
"""

from __future__ import annotations

import fcntl
import hashlib
import itertools
import json
import os
import shutil
import socket
import subprocess
import tempfile
import threading
import time
from base64 import b64encode
from collections.abc import Iterable, Iterator
from fractions import Fraction
from pathlib import Path
from typing import Any, Literal

import av
import numpy as np
from numpy.typing import NDArray

from harness.needs import ROOT

CLIP_CACHE = ROOT / ".test_cache" / "clips"
START_SECONDS = 30.0

Image = NDArray[np.uint8]
Codec = Literal["h264", "h265", "mjpeg"]


def encode_clip(
    source: str | Path | Iterable[Image],
    *,
    codec: Codec = "h264",
    size: tuple[int, int] | None = None,
    rate: float = 10,
    keyframe_interval: int = 10,
    bitrate: int | None = None,
    frames: int | None = None,
    name: str | None = None,
) -> Path:
    """Encode a video file or BGR images as a camera would, with no B-frames. The result is cached.

    Each source frame becomes one frame at `rate`, up to `frames`; `keyframe_interval` counts
    frames. Without `bitrate` (bit/s) the quality is constant. Images are cached by their content,
    or, if `name` is given, by that alone, so that a generator need not run again.
    """
    if isinstance(source, (str, Path)):
        identity = f"{Path(source).resolve()} {Path(source).stat().st_mtime_ns}"
    elif name is None:
        source = list(itertools.islice(source, frames))
        identity = " ".join(hashlib.sha1(image.tobytes()).hexdigest() for image in source)
    else:
        identity = name
    recipe = repr((identity, codec, size, rate, keyframe_interval, bitrate, frames))
    path = CLIP_CACHE / f"{hashlib.sha1(recipe.encode()).hexdigest()[:16]}.mp4"
    CLIP_CACHE.mkdir(parents=True, exist_ok=True)
    with path.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not path.exists():
            partial = path.with_suffix(".partial")
            pictures = itertools.islice(_frames_of(source), frames)
            _encode(pictures, partial, codec, size, rate, keyframe_interval, bitrate)
            partial.rename(path)
    return path


def _frames_of(source: str | Path | Iterable[Image]) -> Iterator[av.VideoFrame]:
    if isinstance(source, (str, Path)):
        with av.open(str(source)) as container:
            yield from container.decode(video=0)
    else:
        for image in source:
            yield av.VideoFrame.from_ndarray(np.ascontiguousarray(image), "bgr24")


def _encode(
    pictures: Iterator[av.VideoFrame],
    path: Path,
    codec: Codec,
    size: tuple[int, int] | None,
    rate: float,
    keyframe_interval: int,
    bitrate: int | None,
) -> None:
    first = next(pictures)
    tuning = f"keyint={keyframe_interval}:scenecut=0:bframes=0:ref=1:open-gop=0:repeat-headers=1"
    if bitrate:
        tuning += f":vbv-maxrate={bitrate // 1000}:vbv-bufsize={bitrate // 1000}"
    encoder, options = {
        "h264": ("libx264", {"preset": "veryfast", "x264-params": tuning}),
        "h265": ("libx265", {"preset": "ultrafast", "x265-params": f"{tuning}:log-level=none"}),
        # RTP carries only JPEGs with the standard Huffman tables and two quantisation tables.
        "mjpeg": ("mjpeg", {"huffman": "default", "force_duplicated_matrix": "1", "qmax": "5"}),
    }[codec]
    exact_rate = Fraction(rate).limit_denominator(1001)
    with av.open(str(path), "w", format="mp4") as container:
        stream: Any = container.add_stream(encoder, exact_rate, options)
        stream.codec_context.width, stream.codec_context.height = size or (
            first.width,
            first.height,
        )
        stream.codec_context.pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"
        if bitrate:
            stream.codec_context.bit_rate = bitrate
        for index, frame in enumerate(itertools.chain([first], pictures)):
            frame.pts, frame.time_base, frame.pict_type = index, 1 / exact_rate, 0
            container.mux(stream.encode(frame))
        container.mux(stream.encode())


class RtspServer:
    """mediamtx with only its RTSP listener. Anyone may publish; `login` guards reading.

    `transport` is what readers and publishers may use. After `stop`, `start` takes the same port.
    With a `certificate`, a PEM file that holds its key too, `tls_port` speaks `rtsps`.
    """

    def __init__(
        self,
        program: str | Path | None = None,
        *,
        login: tuple[str, str] | None = None,
        digest: bool = False,
        transport: Literal["tcp", "udp", "both"] = "tcp",
        certificate: Path | None = None,
    ) -> None:
        search = os.pathsep.join([os.environ["PATH"], str(ROOT / ".tools/bin")])
        self._program = program or shutil.which("mediamtx", path=search) or "mediamtx"
        self._login = login
        self._digest = digest
        self._transports = ["tcp", "udp"] if transport == "both" else [transport]
        self._folder = tempfile.TemporaryDirectory(prefix="mediamtx-")
        self._process: subprocess.Popen[bytes] | None = None
        self.port = self.tls_port = 0
        self.certificate = certificate

    def __enter__(self) -> RtspServer:
        self.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()
        self._folder.cleanup()

    def url(self, path: str = "camera") -> str:
        return f"rtsp://127.0.0.1:{self.port}/{path}"

    @property
    def log(self) -> str:
        return Path(self._folder.name, "log").read_text()

    def start(self) -> None:
        same_port = self.port
        for _ in range(5):  # another process can take a free port before mediamtx does
            self.port = same_port or _free_port()
            self.tls_port = self.tls_port if same_port else _free_port()
            if self._launch():
                return
            self.stop()
        raise RuntimeError(f"mediamtx did not start:\n{self.log}")

    def stop(self) -> None:
        if self._process:
            self._process.kill()
            self._process.wait()
            self._process = None

    def _launch(self) -> bool:
        folder = Path(self._folder.name)
        (folder / "mediamtx.yml").write_text(json.dumps(self._config()))
        with (folder / "log").open("wb") as log:
            command = [str(self._program), "mediamtx.yml"]
            self._process = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log)
        deadline = time.monotonic() + START_SECONDS
        while self._process.poll() is None and time.monotonic() < deadline:
            if ("[RTSPS]" if self.certificate else "[RTSP]") in self.log:
                return True
            time.sleep(0.01)
        return False

    def _config(self) -> dict[str, Any]:
        user, password = self._login or ("any", "")
        if password and not self._digest:  # as a hash, the password may hold any character
            password = f"sha256:{b64encode(hashlib.sha256(password.encode()).digest()).decode()}"
        rtp_port = _free_port(socket.SOCK_DGRAM) & ~1
        others = ("api", "metrics", "pprof", "playback", "rtmp", "hls", "webrtc", "srt")
        tls = {
            "rtspEncryption": "optional",
            "rtspsAddress": f"127.0.0.1:{self.tls_port}",
            **dict.fromkeys(("rtspServerKey", "rtspServerCert"), str(self.certificate)),
        }
        return {
            **dict.fromkeys(others, False),
            **(tls if self.certificate else {}),
            "rtspAddress": f"127.0.0.1:{self.port}",
            "rtpAddress": f"127.0.0.1:{rtp_port}",
            "rtcpAddress": f"127.0.0.1:{rtp_port + 1}",
            "rtspTransports": self._transports,
            "rtspAuthMethods": ["digest" if self._digest else "basic"],
            "writeQueueSize": 2048,
            "readTimeout": "120s",
            "authInternalUsers": [
                {"user": "any", "permissions": [{"action": "publish"}]},
                {"user": user, "pass": password, "permissions": [{"action": "read"}]},
            ],
            "paths": {"all_others": {}},
        }


def _free_port(kind: int = socket.SOCK_STREAM) -> int:
    with socket.socket(type=kind) as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


class Publisher:
    """Loops a clip from `encode_clip` to an RTSP address in real time, copying its packets.

    It is a thread of this process, and publishes again if the server restarts. `send_rate` sends
    that many frames a second while the stamps still claim the clip's rate. `first_frame` starts
    further into the clip. Publishers with the same `phase`, a share of the time between frames,
    send at the same moments. While it runs, set `silent` to stop sending with the socket open, and
    `stamp_offset` (seconds) to make the stamps jump. `sent` counts frames.
    """

    def __init__(
        self,
        clip: str | Path,
        url: str,
        *,
        send_rate: float | None = None,
        first_frame: int = 0,
        phase: float | None = None,
    ) -> None:
        self.silent = False
        self.stamp_offset = 0.0
        self.sent = 0
        self._clip = str(clip)
        self._url = url
        self._send_rate = send_rate
        self._first_frame = first_frame
        self._phase = phase
        self._failure: Exception | None = None
        self._publishing = threading.Event()
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)

    def __enter__(self) -> Publisher:
        self.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()

    def start(self) -> None:
        """Returns once the stream can be read."""
        self._thread.start()
        if not self._publishing.wait(START_SECONDS):
            self.stop()
            raise RuntimeError(f"cannot publish to {self._url}") from self._failure

    def stop(self) -> None:
        self._stopping.set()
        self._thread.join()

    def _run(self) -> None:
        while not self._stopping.is_set():
            try:
                self._publish()
            except av.FFmpegError as error:
                self._failure = error
                self._stopping.wait(0.1)

    def _publish(self) -> None:
        options = {"rtsp_transport": "tcp+udp", "rtsp_flags": "prefer_tcp", "timeout": "5000000"}
        with (
            av.open(self._clip) as clip,
            av.open(self._url, "w", format="rtsp", container_options=options) as output,
        ):
            source = clip.streams.video[0]
            rate = float(source.average_rate or 25)
            stream = output.add_stream_from_template(source)
            output.start_encoding()
            self._publishing.set()
            due = time.monotonic()
            if self._phase is not None:
                due += (self._phase / rate - due) % (1 / rate)
            packets = itertools.islice(_looped(clip), self._first_frame, None)
            for index, packet in enumerate(packets):
                if self._stopping.wait(max(0.0, due - time.monotonic())):
                    return
                due += 1 / (self._send_rate or rate)
                if not self.silent:
                    packet.stream, packet.time_base = stream, Fraction(1, 90_000)
                    packet.dts, packet.duration = round(index / rate * 90_000), 0
                    packet.pts = packet.dts + round(self.stamp_offset * 90_000) % 2**32
                    output.mux(packet)
                    self.sent += 1


def _looped(clip: Any) -> Iterator[Any]:
    while True:
        yield from (packet for packet in clip.demux(video=0) if packet.size)
        clip.seek(0)
