"""A camera whose frames show their own numbers, and a stage that raises an alarm when told to."""

from fractions import Fraction
from pathlib import Path

import av
import numpy as np

from edged.api import Stage

BITS = 10
RATE = 20


def numbered_image(number, size):
    width, height = size
    bits = np.array([200 if number >> bit & 1 else 40 for bit in range(BITS)], np.uint8)
    return np.tile(np.repeat(bits, width // BITS)[None, :, None], (height, 1, 3))


def number_in(image):
    """Read from the upper part, where an alarm's picture has no caption."""
    bars = np.array_split(image[image.shape[0] // 3], BITS)
    return sum(1 << bit for bit, bar in enumerate(bars) if np.median(bar) > 120)


def numbered_video(path, encoder, tuning, frames=60, size=(160, 120)):
    options = {f"{encoder.removeprefix('lib')}-params": tuning} if tuning else {}
    with av.open(str(path), "w") as container:
        stream = container.add_stream(encoder, RATE, options)
        stream.codec_context.width, stream.codec_context.height = size
        stream.codec_context.pix_fmt = "yuvj420p" if encoder == "mjpeg" else "yuv420p"
        for number in range(frames):
            frame = av.VideoFrame.from_ndarray(numbered_image(number, size), "bgr24")
            frame.pts, frame.time_base = number, Fraction(1, RATE)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def shown(path):
    """The time and number of each frame of a video."""
    with av.open(str(path)) as container:
        frames = container.decode(video=0)
        return [(frame.time, number_in(frame.to_ndarray(format="bgr24"))) for frame in frames]


class Button(Stage):
    """Raises an alarm whenever a file named after the camera appears in the folder."""

    raises_events = True

    def __init__(self, folder):
        self.folder = Path(folder)

    def process(self, frame):
        if (button := self.folder / frame.camera).exists():
            button.unlink()
            frame.emit("button", shows=frame.picture and number_in(frame.picture.bgr()))
