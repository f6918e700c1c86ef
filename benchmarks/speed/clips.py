"""The clips that the benchmark's cameras play, encoded once as a camera would and then cached."""

from __future__ import annotations

import hashlib
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

from harness.needs import data, program

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "edged-benchmarks"
KEYFRAME_INTERVAL_S = 2  # most cameras' default

_PETS = "data/pets09-s2l1/vtest.avi"
_FULL_HD = "scale=1920:1080:flags=lanczos"
_SENSOR_NOISE = "noise=c0s=5:c1s=2:c2s=2:allf=t"  # in luma, a deviation of about three levels
# The median of pictures three seconds apart is the car park without its people.
_EMPTY_SCENE = "framestep=30,tmedian=radius=10,trim=start_frame=2:end_frame=3"
_HELD = "loop=-1:1,settb=1/{fps},setpts=N,fps={fps}"
# Fresh bright streaks, some twenty pixels long, all over every frame.
_RAIN = (
    "split[scene][sky];"
    "[sky]scale=384:30,geq='235*gt(random(1),0.94)':128:128,scale=768:576:flags=bilinear[rain];"
    "[scene][rain]blend=c0_mode=screen:c0_opacity=0.8:c1_expr=A:c2_expr=A"
)


@dataclass(frozen=True)
class Clip:
    name: str
    source: str
    filters: str
    fps: int
    seconds: float
    kilobits: int
    codec: str = "libx264"

    def encoded(self) -> Path:
        """One reference frame, no B-frames and a capped bit rate, as cameras have."""
        rate = f"{self.kilobits}k"
        keyframes = KEYFRAME_INTERVAL_S * self.fps
        settings = f"keyint={keyframes}:min-keyint={keyframes}:scenecut=0:bframes=0:ref=1"
        if self.codec == "libx265":
            settings += ":open-gop=0:log-level=error"
        options = [
            *("-vf", self.filters.format(fps=self.fps), "-t", str(self.seconds), "-an"),
            *("-c:v", self.codec, "-preset", "veryfast", "-pix_fmt", "yuv420p"),
            *("-b:v", rate, "-maxrate", rate, "-bufsize", rate),
            *(f"-{self.codec.removeprefix('lib')}-params", settings),
        ]
        return _cached(self.name, ".mp4", data(self.source), options)


PETS = Clip("pets", _PETS, "null", 10, 79.5, 1000)
VISITORS = Clip("visitors", "data/clips/one-by-one.mp4", "null", 10, 139, 500)
RAIN = Clip("rain", _PETS, f"{_EMPTY_SCENE},{_HELD},{_RAIN}", 10, 10, 2000)
STILL_SMALL = Clip(
    "still-small", _PETS, f"{_EMPTY_SCENE},scale=640:360,{_HELD},{_SENSOR_NOISE}", 5, 20, 250
)
STILL_1080P = Clip(
    "still-1080p", _PETS, f"{_EMPTY_SCENE},{_FULL_HD},{_HELD},{_SENSOR_NOISE}", 25, 10, 4000
)
TRAFFIC_H264 = Clip("traffic-h264", "data/clips/motorway.mp4", f"fps=25,{_FULL_HD}", 25, 10, 4000)
TRAFFIC_H265 = Clip("traffic-h265", "data/clips/junction.mp4", _FULL_HD, 25, 14, 3000, "libx265")


def first_frame_of(video: Path) -> Path:
    return _cached(f"{video.stem}-start", video.suffix, video, ["-c", "copy", "-frames:v", "1"])


def _cached(name: str, suffix: str, source: Path, options: list[str]) -> Path:
    recipe = hashlib.sha256(repr((source.stat().st_size, options)).encode()).hexdigest()[:8]
    path = CACHE / f"{name}-{recipe}{suffix}"
    if not path.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        unfinished = path.with_stem(f"{path.stem}-{os.getpid()}")
        command = [program("ffmpeg"), "-nostdin", "-v", "error", "-i", source, *options, unfinished]
        subprocess.run(command, check=True)
        unfinished.rename(path)
    return path
