"""H.265 in which no keyframe comes: it may renew its picture stripe by stripe, or be no H.265."""

from collections import deque

import numpy as np
from av import VideoFrame, VideoStream

from edged.video.codec import SoftwareCodec
from edged.video.tap import VideoPacket

MISSING = 128  # the grey that a decoder puts in place of a picture that it never had
GRID = 8
LEAST_DETAIL = 6.0  # mean levels from that grey, in a cell that has been renewed
MOST_GREY_CELLS = GRID * GRID // 4  # a scene may have some such grey of its own...
MOST_GREY_AT_LAST = GRID * GRID * 3 // 4  # ...or much, as asphalt has
LAST_SECONDS = 60.0  # by when an ordinary camera has sent a keyframe
SETTLED_FRAMES = 25
H264_UNITS_TO_BE_SURE = 5


class RefreshWatch:
    """Decodes in the stream's own context, so that whoever goes on from here has the picture."""

    def __init__(self, stream: VideoStream) -> None:
        self._stream = stream
        self._codec: SoftwareCodec | None = None
        self._grey_cells: deque[int] = deque(maxlen=SETTLED_FRAMES)
        self._h264_units = 0

    def is_h264(self, packet: VideoPacket) -> bool:
        """Read as H.265, its slices are parameter sets or reserved units of a higher layer."""
        for unit in bytes(packet).split(b"\0\0\1")[1:]:
            self._h264_units += len(unit) > 1 and (unit[0] & 1 or unit[1] >> 3) > 0
        return self._h264_units >= H264_UNITS_TO_BE_SURE

    def is_whole_after(self, packet: VideoPacket, waited: float) -> bool:
        """Between the keyframes of an ordinary camera, all that stands still stays grey."""
        if self._codec is None:
            self._codec = SoftwareCodec(self._stream.codec_context, without_keyframe=True)
        for frame in self._codec.decode(packet, wanted=True):
            if isinstance(frame, VideoFrame):
                self._grey_cells.append(_grey_cells(frame))
        cells = self._grey_cells
        most = MOST_GREY_AT_LAST if waited > LAST_SECONDS else MOST_GREY_CELLS
        return len(cells) == SETTLED_FRAMES and cells[0] - 1 <= cells[-1] <= most


def _grey_cells(frame: VideoFrame) -> int:
    side = 16 * GRID
    levels = frame.reformat(side, side, "yuv420p", interpolation="POINT").to_ndarray()[:side]
    detail = np.abs(levels.astype(np.int16) - MISSING).reshape(GRID, 16, GRID, 16)
    return int((detail.mean(axis=(1, 3)) < LEAST_DETAIL).sum())
