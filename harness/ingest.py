"""Runs an Ingest the way the daemon does, and records what it yields."""

import time

import numpy as np

from edged.config.camera import Camera
from edged.core.picture import Picture, picture_bytes
from edged.core.source import Capture, DecoderChanged, Discarded, LinkState, Pause
from edged.video.ingest import Ingest

PATIENCE = 60.0  # seconds


class Viewer:
    """`picture` is the newest capture's. Pauses are recorded, and slept only if `patient`."""

    def __init__(self, source, *, live=True, resume_at=0.0, patient=True, pins=None, **settings):
        camera = Camera(source=str(source), **settings)
        self.ingest = Ingest(camera, live=live, resume_at=resume_at, pins=pins)
        self.captures, self.links, self.discarded, self.pauses = [], [], [], []
        self.decodings = []
        self.picture = None
        self._patient = patient
        self._items = self.ingest.read()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self._items.close()

    def __iter__(self):
        """Yield each item once it is recorded."""
        deadline = time.monotonic() + PATIENCE
        for item in self._items:
            assert time.monotonic() < deadline, f"gave up waiting; links: {self.links}"
            self._record(item)
            yield item

    def pictures(self):
        return (item for item in self if isinstance(item, Capture) and item.fill)

    def watch(self, count):
        """Read on until `count` more pictures have come, and return their captures."""
        return [capture for _, capture in zip(range(count), self.pictures(), strict=False)]

    def until(self, state):
        return next(item for item in self if isinstance(item, LinkState) and item.state == state)

    def to_the_end(self):
        list(self)
        return self.captures

    def _record(self, item):
        if isinstance(item, Capture):
            if self.captures:
                assert item.time > self.captures[-1].time
                assert item.number > self.captures[-1].number
            self.captures.append(item)
            if item.fill:
                buffer = np.zeros(picture_bytes(*item.size), np.uint8)
                self.picture = Picture.over(buffer, *item.size)
                item.fill(self.picture)
        elif isinstance(item, LinkState):
            self.links.append(item)
        elif isinstance(item, Discarded):
            self.discarded.append(item.reason)
        elif isinstance(item, DecoderChanged):
            self.decodings.append(item)
        elif isinstance(item, Pause):
            self.pauses.append(item.seconds)
            if self._patient:
                time.sleep(item.seconds)


def numbered_images(count, size=(160, 96)):
    """A fixed texture, so that a half-decoded picture shows, and a bar as long as the number."""
    texture = np.random.default_rng(0).integers(60, 200, (size[1] // 4, size[0] // 4, 1), np.uint8)
    for number in range(1, count + 1):
        image = texture.repeat(4, 0).repeat(4, 1).repeat(3, 2)
        image[:16] = 0
        image[:16, : 2 * number] = 255
        yield image


def number_in(picture):
    return round((picture.y[8] > 128).sum() / 2)
