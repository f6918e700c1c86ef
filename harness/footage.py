"""Hard footage, derived from the test clips with fixed seeds and cached as video files.

A picture source is any iterable of BGR images. Effects take one and give one, so they chain:
`video("name", lambda: rain(night(pictures(PETS))))`.
"""

import fcntl
import hashlib
import itertools
from pathlib import Path

import av
import cv2
import numpy as np

from harness.needs import ROOT, data

PETS = "pets09-s2l1/vtest.avi"
RATE = 10
CORNER_SIZE = (512, 384)  # of PETS in `pets_in_corner`: people are 35 to 100 px tall
FULL_HD = (1920, 1080)

_VERSION = hashlib.sha256(Path(__file__).read_bytes()).hexdigest()[:8]
_CACHE = ROOT / ".test_cache" / "footage"


def pictures(clip, start=0, stop=None):
    """The frames of a clip in the test data, or of a video file given by its full path."""
    with av.open(str(clip if isinstance(clip, Path) else data(f"data/{clip}"))) as container:
        for frame in itertools.islice(container.decode(video=0), start, stop):
            yield frame.to_ndarray(format="bgr24")


def video(name, make_pictures, rate=RATE):
    """The path of an H.264 file of these pictures, which is written on first use."""
    path = _CACHE / f"{name}-{_VERSION}.mp4"
    _CACHE.mkdir(parents=True, exist_ok=True)
    with path.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not path.exists():
            partial = path.with_suffix(".partial")
            _encode(make_pictures(), partial, rate)
            partial.rename(path)
    return path


def _encode(images, path, rate):
    options = {"preset": "ultrafast", "crf": "22", "g": str(5 * rate), "threads": "1"}
    with av.open(str(path), "w", format="mp4") as container:
        stream = container.add_stream("libx264", rate=rate, options=options)
        for number, image in enumerate(images):
            if number == 0:
                stream.codec_context.height, stream.codec_context.width = image.shape[:2]
            planes = cv2.cvtColor(image, cv2.COLOR_BGR2YUV_I420)
            container.mux(stream.encode(av.VideoFrame.from_ndarray(planes, format="yuv420p")))
        container.mux(stream.encode())


def empty_pets():
    """The PETS scene with nobody in it, as one image. Its parked vehicles remain."""
    samples = itertools.islice(pictures(PETS, 0, 450), 0, None, 30)
    return np.sort(np.stack(list(samples)), axis=0)[7]


def still(image, seconds, sigma=2.0):
    """One image as a camera would give it."""
    return noisy(itertools.repeat(image, round(seconds * RATE)), sigma)


def noisy(images, sigma):
    """Add sensor noise, in grey levels."""
    random = np.random.default_rng(1)
    field = None
    for image in images:
        height, width = image.shape[:2]
        if field is None:  # a random window on one large field is much cheaper than new noise
            grey = random.normal(0, sigma, (height + 128, width + 128)).round().astype(np.int16)
            field = cv2.merge([grey] * 3)
        top, left = random.integers(128, size=2)
        yield cv2.add(image, field[top : top + height, left : left + width], dtype=cv2.CV_8U)


def infrared(image):
    """Grey, with foliage bright and a lamp that lights the middle most."""
    height, width = image.shape[:2]
    grey = cv2.transform(image, np.array([[-0.5, 1.1, 0.3]], np.float32))
    lamp = cv2.resize(np.outer(*[np.float32([0.6, 0.9, 1, 0.9, 0.6])] * 2), (width, height))
    return cv2.cvtColor(cv2.multiply(grey, lamp, dtype=cv2.CV_8U), cv2.COLOR_GRAY2BGR)


def night(images, gain=0.35, sigma=5.0):
    """Grey, dark and noisy."""
    greys = (cv2.cvtColor(image, cv2.COLOR_BGR2GRAY) for image in images)
    dark = (cv2.convertScaleAbs(grey, alpha=gain) for grey in greys)
    return noisy((cv2.cvtColor(grey, cv2.COLOR_GRAY2BGR) for grey in dark), sigma)


def relit(images, gains):
    """Multiply the light by a gain that runs straight between (seconds, gain) points."""
    times, values = zip(*gains, strict=True)
    for number, image in enumerate(images):
        yield cv2.convertScaleAbs(image, alpha=float(np.interp(number / RATE, times, values)))


def during(images, start, stop, change):
    """Pass the pictures from `start` to `stop` seconds through `change`."""
    for number, image in enumerate(images):
        yield change(image) if start <= number / RATE < stop else image


def rain(images, drops=150):
    """Bright streaks, new in every frame, as drops near a camera's lamp give."""
    random = np.random.default_rng(2)
    for image in images:
        height, width = image.shape[:2]
        streaks = np.zeros_like(image)
        for x, y, length in random.integers((0, 0, 15), (width, height, 60), (drops, 3)).tolist():
            cv2.line(streaks, (x, y), (x + length // 6, y + length), (70, 70, 70), 2)
        yield cv2.add(image, streaks)


def in_corner(images, size=CORNER_SIZE):
    """Shrink into the top left corner of a plain 1080p picture."""
    for image in images:
        canvas = np.full((*FULL_HD[::-1], 3), 110, np.uint8)
        canvas[: size[1], : size[0]] = cv2.resize(image, size, interpolation=cv2.INTER_AREA)
        yield canvas


CHANGING_LIGHT = [(0, 1), (4, 1), (4.05, 0.5), (8, 0.5), (14, 1.3), (16, 1.3), (16.05, 0.8)]
"""Two steps and a ramp; the footage below then switches to infrared from 20 to 26 s."""


def pets_at_night(frames=None):
    return video(f"pets-night-{frames}", lambda: night(pictures(PETS, 0, frames)))


def pets_in_corner(frames=None):
    return video(f"pets-corner-{frames}", lambda: in_corner(pictures(PETS, 0, frames)))


def pets_in_rain(frames=None):
    return video(f"pets-rain-{frames}", lambda: rain(pictures(PETS, 0, frames)))


def pets_in_changing_light(frames=None):
    return video(f"pets-light-{frames}", lambda: _changing_light(pictures(PETS, 0, frames)))


def empty_in_changing_light():
    return video("empty-light", lambda: _changing_light(still(empty_pets(), 30)))


def _changing_light(images):
    return during(relit(images, CHANGING_LIGHT), 20, 26, infrared)
