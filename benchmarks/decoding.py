"""What a child decoder costs: `python -m benchmarks.decoding [DECODER...]`.

Plays a 1080p stream as a camera, and prints CPU time per second of video, for ingest and for
its child. On a board, give it `rkmpp` or `jetson`.
"""

import sys
import time
from contextlib import closing

import numpy as np
import psutil

from edged.config.camera import SOFTWARE, Camera
from edged.core.picture import Picture, picture_bytes
from edged.core.source import Capture, DecoderChanged, Pause
from edged.video.ingest import Ingest
from harness.cameras import encode_clip
from harness.needs import DATA

SIZE, RATE, FPS = (1920, 1080), 25, 5
SETTLING_SECONDS, SECONDS = 4.0, 10.0


def cpu_seconds() -> tuple[float, float]:
    children = (sum(child.cpu_times()[:2]) for child in psutil.Process().children())
    return time.process_time(), sum(children)


def measure(clip: str, decoder: str) -> str:
    picture = Picture.over(np.empty(picture_bytes(*SIZE), np.uint8), *SIZE)
    in_use, before = SOFTWARE, None
    with closing(Ingest(Camera(source=clip, fps=FPS, decoder=decoder), live=True).read()) as items:
        for item in items:
            if isinstance(item, Pause):
                time.sleep(item.seconds)
            elif isinstance(item, DecoderChanged):
                in_use = item.problem or item.decoder
            elif isinstance(item, Capture) and item.fill:
                item.fill(picture)
                if not before and item.time >= SETTLING_SECONDS:
                    before = cpu_seconds()
                if before and item.time >= SETTLING_SECONDS + SECONDS:
                    own, child = 1000 * np.subtract(cpu_seconds(), before) / SECONDS
                    return f"{in_use}: ingest {own:.0f} ms/s, child {child:.0f} ms/s"
    raise SystemExit("the clip is too short")


def main() -> None:
    footage = DATA / "data/pets09-s2l1/vtest.avi"
    clip = encode_clip(
        footage, size=SIZE, rate=RATE, keyframe_interval=2 * RATE, bitrate=4_000_000, frames=400
    )
    for decoder in (SOFTWARE, *(sys.argv[1:] or ("ffmpeg", "gstreamer"))):
        print(measure(str(clip), decoder))


if __name__ == "__main__":
    main()
