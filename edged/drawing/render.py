"""An annotated video of one camera."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path

import av
import numpy as np

from edged.config.camera import Camera
from edged.core.errors import EdgedError
from edged.core.events import Event
from edged.core.picture import Picture, Pixels
from edged.drawing.annotation import Annotator
from edged.vision.tracks import Tracks

TICK = Fraction(1, 1000)  # seconds; frames keep their own times, however uneven
ENCODING = {"preset": "superfast", "crf": "23", "tune": "zerolatency"}


class Renderer:
    """Writes an H.264 MP4, of the first picture's size. With no picture, there is no file."""

    def __init__(self, path: Path, camera_config: Camera, rate: float) -> None:
        self._path = Path(path).absolute()  # so that FFmpeg never takes a name for a protocol
        self._annotator = Annotator(camera_config)
        self._rate = Fraction(rate).limit_denominator(1001)
        self._stream: av.VideoStream | None = None
        self._start = 0.0
        self._ticks = -1
        with self._writing():
            self._path.parent.mkdir(parents=True, exist_ok=True)
            self._container = av.open(str(self._path), "w", format="mp4")

    def write(
        self,
        frame_picture: Picture | None,
        time: float,
        tracks: Tracks | None,
        events: Sequence[Event],
    ) -> None:
        """Add a frame. One without a picture leaves the previous one on the screen."""
        self._annotator.follow(time, tracks, events)
        if frame_picture is None:
            return
        with self._writing():
            if self._stream is None:
                self._stream, self._start = self._add_stream(frame_picture.size), time
            encoder = self._stream.codec_context
            image = frame_picture.bgr(size=(encoder.width, encoder.height))
            frame = _video_frame(self._annotator.annotate(image))
            self._ticks = max(round((time - self._start) / TICK), self._ticks + 1)
            frame.pts, frame.time_base = self._ticks, TICK
            self._container.mux(self._stream.encode(frame))

    def close(self) -> None:
        stream, self._stream = self._stream, None
        with self._writing():
            if stream is not None:
                self._container.mux(stream.encode())
            self._container.close()

    def _add_stream(self, size: tuple[int, int]) -> av.VideoStream:
        stream = self._container.add_stream("h264", self._rate, dict(ENCODING))
        encoder = stream.codec_context
        encoder.width, encoder.height = size
        encoder.pix_fmt, encoder.time_base, encoder.thread_count = "yuv420p", TICK, 1
        return stream

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except (OSError, av.FFmpegError) as error:
            raise EdgedError(f"Cannot write {self._path}: {error.strerror}") from error


def _video_frame(image: Pixels) -> av.VideoFrame:
    # OpenCV converts several times faster than FFmpeg's scaler.
    picture = Picture.from_bgr(image)
    planes = np.concatenate([plane.ravel() for plane in (picture.y, picture.u, picture.v)])
    return av.VideoFrame.from_ndarray(planes.reshape(-1, picture.size[0]), format="yuv420p")
