"""Made-up tracks, and a way to play them to rules."""

from itertools import pairwise

import msgspec
import numpy as np

from edged.config.schema import Config
from edged.core.frame import ArmCommand, Frame
from edged.core.picture import Picture
from edged.vision.observations import Sighting
from edged.vision.observer import CameraObserver
from edged.vision.rules.engine import RuleEngine
from edged.vision.tracks import Track, Tracks

SIZE = (1000, 1000)
NOON = 1_780_315_200.0  # Monday, 1 June 2026, 12:00 UTC
_PICTURE = Picture.from_bgr(np.full((*SIZE, 3), 90, np.uint8))


def person(x, y, key=1, width=40, height=100, **fields):
    """A confirmed track whose feet are at (x, y)."""
    fields = {"id": key, "label": "person", "score": 0.8, "velocity": (0.0, 0.0), **fields}
    return Track(key=key, box=(x - width / 2, y - height, x + width / 2, y), **fields)


def walk(*corners, steps=10, **fields):
    """Frames in which one person walks from corner to corner."""
    frames = [[person(*corners[0], **fields)]]
    for (x, y), (to_x, to_y) in pairwise(corners):
        for step in range(1, steps + 1):
            share = step / steps
            frames.append([person(x + (to_x - x) * share, y + (to_y - y) * share, **fields)])
    return frames


def stand(x, y, seconds, **fields):
    return [[person(x, y, **fields)]] * round(seconds * 10)


def nobody(seconds):
    return [[]] * round(seconds * 10)


def together(*walks):
    return [[track for frame in frames for track in frame] for frames in zip(*walks, strict=True)]


class Player:
    """Plays frames to rules, ten a second, and gives the alarms with their type and time."""

    def __init__(self, *rules, wall_time=NOON, size=SIZE, refinements=None):
        self.engine = RuleEngine(rules, "UTC", refinements=refinements)
        self.wall_time, self.size = wall_time, size
        self.frames = 0

    def play(self, *parts, last=False):
        alarms = []
        for items in (frame for part in parts for frame in part):
            time = self.frames / 10
            self.frames += 1
            raised = self.engine.update(Tracks(time, self.size, items), self.wall_time + time, last)
            alarms += [{"type": kind, "at": time, **fields} for kind, fields in raised]
        return alarms

    def cut(self, seconds):
        self.frames += round(seconds * 10)


def alarms(rule, *parts):
    return Player(rule).play(*parts)


def directions(rule, *parts):
    return [alarm["direction"] for alarm in alarms(rule, *parts)]


class Observed:
    """Plays frames to a camera's rules and its observer, as the track stage does."""

    def __init__(self, *rules, sightings=None, **camera):
        self.config = config_with(*rules, sightings=sightings, **camera)
        self.engine = RuleEngine([])
        self.engine.notes = {}
        self.engine.configure(self.config.cameras["yard"].rules, "UTC", 10, {}, None)
        self.observer = CameraObserver("yard", self.engine)
        self.observer.configure(self.config)
        self.observations, self.frames = [], 0

    def play(self, *parts, armed=None):
        order = None if armed is None else ArmCommand(armed, NOON + self.frames / 10)
        for items in (frame for part in (*parts, nobody(4)) for frame in part):
            time, self.frames = self.frames / 10, self.frames + 1
            frame = Frame("yard", self.frames, time, NOON + time, SIZE, _PICTURE, order=order)
            tracks = Tracks(time, SIZE, items)
            raised = self.engine.update(tracks, frame.wall_time, False, order)
            alarms = [(f"{self.frames}-{n}", alarm) for n, alarm in enumerate(raised)]
            self.observations += self.observer.follow(frame, tracks, alarms)
        return self

    @property
    def sightings(self):
        return list({s.id: s for s in self.observations if isinstance(s, Sighting)}.values())


def config_with(*rules, sightings=None, **camera):
    cameras = {"yard": {"source": "yard.mp4", "rules": rules, **camera}}
    config = {"cameras": cameras, "timezone": "UTC", "sightings": sightings or {}}
    return msgspec.convert(config | {"evidence": {"keep_free_mb": 0}}, Config)
