"""Stages scenes with cut-outs from the test data, and watches them with the real stages."""

import functools
import itertools
from collections import Counter

import cv2
import msgspec
import numpy as np

from edged.config.schema import Config
from edged.core.frame import Frame
from edged.core.picture import Picture, picture_bytes
from edged.core.source import Capture
from edged.core.stage import StageContext
from edged.stages.detect import Detect
from edged.stages.gate import Gate
from edged.stages.track import TrackStage
from edged.video.ingest import Ingest
from edged.vision.observations import Observation, Sighting
from harness import footage
from harness.needs import data

WALL_TIME = 1.8e9


@functools.cache
def street():
    """768 x 576, with a road across the middle and nobody on it."""
    image = footage.empty_pets()
    image[:130, 620:] = image[:130, 472:620]  # paint out the parked vehicles
    return image


@functools.cache
def _walker():
    where = np.s_[215:312, 244:292]
    pixels = next(footage.pictures(footage.PETS))[where]
    changed = cv2.absdiff(pixels, street()[where]).max(axis=2) > 45
    return pixels, cv2.morphologyEx(changed.astype(np.uint8), cv2.MORPH_CLOSE, np.ones((3, 3)))


@functools.cache
def _pickup():
    pixels = cv2.imread(str(data("data/dog.jpg")))[72:176, 460:696]
    return pixels, np.ones(pixels.shape[:2], np.uint8)


def with_person(image, x, y=330, height=96):
    """A copy of the image with someone whose feet are at x, y."""
    return _paste(image, *_walker(), x, y, height)


def with_pickup(image, x, y=340, height=80):
    return _paste(image, *_pickup(), x, y, height)


def _paste(image, pixels, mask, x, y, height):
    scale = height / len(pixels)
    move = np.array([[scale, 0, x - scale * pixels.shape[1] / 2], [0, scale, y - height]])
    pixels, mask = (cv2.warpAffine(part, move, image.shape[1::-1]) for part in (pixels, mask))
    return cv2.copyTo(pixels, mask, image.copy())


def path(*stops):
    """One value per frame, running straight between (seconds, value) stops."""
    times, values = zip(*stops, strict=True)
    return np.interp(np.arange(round(times[-1] * footage.RATE)) / footage.RATE, times, values)


def config_of(detector=None, **camera):
    settings = {
        "model_dir": str(data("models")),
        "detector": detector or {},
        "cameras": {"yard": {"source": "yard.mp4", **camera}},
    }
    return msgspec.convert(settings, Config)


def frame_of(image, time=0.0, size=None):
    """With no image, a tick of a sleeping decoder."""
    picture = None if image is None else Picture.from_bgr(image)
    return Frame("yard", 1, time, WALL_TIME + time, size or picture.size, picture)


def started(stage, config):
    stage.configure(config)
    stage.setup()
    return stage


class Watch:
    """Gate, detect and track for one camera, with feedback two frames old as in a replay."""

    def __init__(self, detector=None, **camera):
        config = config_of(detector, **camera)
        self.stages = self._gate, self._detect, self._track = tuple(
            started(stage(), config) for stage in (Gate, Detect, TrackStage)
        )
        self.tracks = [None, None]
        self.detections = []
        self.events = []
        self.counts = Counter()
        self.readings = {}

    def run(self, images, rate=footage.RATE):
        for number, image in zip(itertools.count(len(self.detections)), images):
            frame, hints = frame_of(image, number / rate), self.tracks[-2]
            activity = self._gate.process(frame, tracks=hints)
            found = activity and self._detect.process(frame, activity=activity, tracks=hints)
            self.tracks.append(self._track.process(frame, detections=found))
            self.detections.append(found)
            self.counts += frame.effects.counts
            self.readings |= frame.effects.readings
            for kind, fields in frame.effects.events:
                self.events.append({"type": kind, "time": frame.time, **fields})
        return self

    def reload(self, detector=None, **camera):
        for stage in self.stages:
            stage.configure(config_of(detector, **camera))
        return self

    def alarms(self, *fields):
        """The events, each as a tuple of these fields."""
        return [tuple(event.get(field) for field in fields) for event in self.events]

    def ids(self):
        return {track.id for tracks in self.tracks[2:] for track in tracks.items} - {None}

    def looks(self, since=0.0):
        """How many frames the detector looked at."""
        later = self.detections[round(since * footage.RATE) :]
        return sum(found is not None and len(found.searched) > 0 for found in later)


class Observations(StageContext):
    """Takes a stage's observations, as the store would."""

    def __init__(self):
        super().__init__()
        self.encoded = []

    def observe(self, encoded):
        self.encoded.append(encoded)

    def of(self, kind):
        decoded = (msgspec.msgpack.decode(each, type=Observation) for each in self.encoded)
        return [each for each in decoded if isinstance(each, kind)]

    @property
    def sightings(self):
        latest = {}
        for each in self.of(Sighting):
            each.thumbnail = (
                each.thumbnail or (each.id in latest and latest[each.id].thumbnail) or None
            )
            latest[each.id] = each
        return sorted(latest.values(), key=lambda each: each.start)


def sightings_in(config, camera):
    """Of a camera's whole recording."""
    config = msgspec.structs.replace(config, classifiers={})
    gate, detect, track = (started(stage(), config) for stage in (Gate, Detect, TrackStage))
    track.context, tracks = Observations(), None
    for item in Ingest(config.cameras[camera], live=False).read():
        if isinstance(item, Capture) and item.fill:
            picture = Picture.over(np.empty(picture_bytes(*item.size), np.uint8), *item.size)
            item.fill(picture)
            frame = Frame(
                camera, item.number, item.time, WALL_TIME + item.time, item.size, picture, item.last
            )
            activity = gate.process(frame, tracks)
            tracks = track.process(
                frame, detect.process(frame, activity, tracks) if activity else None
            )
    track.teardown()
    return track.context.sightings
