import json

import numpy as np
from msgspec.structs import replace

from edged.config.camera import Camera
from edged.config.rules import Schedule
from edged.config.schema import Config
from edged.core.frame import Attention, Frame
from edged.stages.track import TrackStage
from edged.vision.results import Detections, Opinion, Opinions
from edged.vision.rules.line import LineRule
from edged.vision.rules.loiter import LoiterRule
from edged.vision.rules.object import ObjectRule
from edged.vision.rules.zone import ZoneRule
from harness.walks import NOON, SIZE

RIGHT = [(0.55, 0.0), (1.0, 0.0), (1.0, 1.0), (0.55, 1.0)]
GATE = LineRule(name="gate", points=[(0.5, 0.1), (0.5, 0.9)])
YARD = ZoneRule(name="yard", points=RIGHT)
PORCH = LoiterRule(name="porch", points=RIGHT, seconds=2)
ACROSS = [*range(400, 600, 10), *[600] * 50]


def config(*rules):
    return Config(cameras={name: Camera(source="a.mp4", rules=list(rules)) for name in "ab"})


class Rig:
    """Plays the runner's part: it shows the stage one object, and keeps what the stage says."""

    def __init__(self, *rules):
        self.config = config(*rules)
        self.stage = TrackStage()
        self.stage.configure(self.config)
        self.number, self.wall_time = 0, NOON
        self.readings, self.checkpoint, self.effects = {}, None, []

    def show(self, places, y=500, label="person", opinions=None, camera="a", top=None):
        events = []
        for x in places:
            self.number += 1
            frame = Frame(camera, self.number, self.number / 10, self.wall_time, SIZE, None)
            box = [] if x is None else [x - 20, top or y - 100, x + 20, y]
            boxes = np.float32(box).reshape(-1, 4)
            scores, everywhere = np.full(len(boxes), 0.9, np.float32), np.float32([[0, 0, *SIZE]])
            found = Detections(boxes, scores, [label] * len(boxes), everywhere)
            self.stage.process(frame, detections=found, opinions=opinions)
            self.effects.append(frame.effects)
            self.readings |= frame.effects.readings
            self.checkpoint = frame.effects.checkpoint or self.checkpoint
            events += [{"type": kind, **fields} for kind, fields in frame.effects.events]
        return events

    def crash(self):
        self.stage, self.readings = TrackStage(), {}
        self.stage.configure(self.config)
        self.stage.setup()
        self.stage.restore("a", self.checkpoint)
        self.number += 10


def test_events_are_plain_json_and_readings_follow():
    rig = Rig(GATE, YARD, PORCH)
    events = rig.show(ACROSS)
    assert [event["type"] for event in events] == ["line", "zone", "loiter"]
    assert json.loads(json.dumps(events)) == events
    assert rig.readings == {
        "counts": {"gate": {"in": 1, "out": 0}},
        "occupancy": {"yard": 1, "porch": 1},
        "view": "steady",
        "unrecognised": False,
    }


def test_an_empty_scene_is_reported_once_and_then_left_alone():
    rig = Rig(GATE, YARD)
    rig.show([None] * 30)
    assert [bool(effects.readings) for effects in rig.effects] == [True] + [False] * 29
    assert not any(effects.checkpoint for effects in rig.effects[1:])


def test_a_frame_that_nobody_looked_at_still_gives_tracks():
    rig = Rig(GATE)
    rig.show([600] * 10)
    frame = Frame("a", 11, 1.1, NOON, SIZE, None)
    (track,) = rig.stage.process(frame, detections=None, opinions=None).items
    assert track.unseen > 0


def test_attention_rises_near_a_rule_and_falls_at_rest():
    rig = Rig(GATE)
    rig.show([None, *range(200, 480, 10), *[480] * 100])
    levels = [rig.effects[index].attention for index in (0, 10, 28, -1)]
    assert levels == [Attention.IDLE, Attention.ACTIVE, Attention.URGENT, Attention.IDLE]


def test_opinions_reach_the_rules():
    rig = Rig(replace(GATE, attributes={"type": ["pickup"]}))
    (event,) = rig.show(ACROSS, label="car", opinions=Opinions([Opinion(0, "type", "pickup", 0.9)]))
    assert event["attributes"]["type"]["label"] == "pickup"


def test_walking_behind_a_low_wall_is_no_crossing_even_through_the_trackers_smoothing():
    rig = Rig(LineRule(name="step", points=[(0.0, 0.48), (1.0, 0.48)]))
    feet = [*[500] * 20, 485, 470, *[455] * 30, 470, 485, *[500] * 20]
    for step, y in enumerate(feet):
        assert not rig.show([200 + 8 * step], y=y, top=400)


def test_a_restart_keeps_ids_and_counts_and_repeats_no_alarm():
    rig = Rig(GATE, YARD, PORCH, ObjectRule(name="any"))
    assert len(rig.show(ACROSS)) == 4
    rig.crash()
    assert not rig.show([600] * 50)
    assert rig.readings["counts"] == {"gate": {"in": 1, "out": 0}}
    rig.show([None] * 200)
    rig.crash()
    assert {event["track_id"] for event in rig.show(ACROSS, y=800)} == {2}


def test_every_frame_with_an_event_is_saved():
    rig = Rig(GATE, YARD, PORCH)
    rig.show(ACROSS)
    assert all(effects.checkpoint for effects in rig.effects if effects.events)
    assert sum(bool(effects.checkpoint) for effects in rig.effects) < len(ACROSS) / 4


def test_a_reload_keeps_what_it_does_not_change():
    rig = Rig(GATE, replace(GATE, name="moved"), YARD, PORCH)
    rig.show(ACROSS)
    moved = LineRule(name="moved", points=[(0.7, 0.1), (0.7, 0.9)])
    rig.stage.configure(config(replace(GATE, cooldown=5), moved, PORCH, replace(YARD, name="new")))
    assert [(event["rule"], event["track_id"]) for event in rig.show([600] * 30)] == [("new", 1)]
    assert rig.readings == {
        "counts": {"gate": {"in": 1, "out": 0}, "moved": {"in": 0, "out": 0}},
        "occupancy": {"porch": 1, "new": 1},
        "view": "steady",
        "unrecognised": False,
    }


def test_a_wrong_clock_gives_one_fault_for_all_cameras():
    rig = Rig(replace(GATE, schedule=Schedule(weekly=[])))
    assert not rig.show(ACROSS)
    rig.wall_time = 86400.0
    events = rig.show(range(600, 400, -10)) + rig.show([None] * 5, camera="b")
    assert [(event["type"], event.get("reason")) for event in events] == [
        ("fault", "clock"),
        ("line", None),
    ]
    rig.crash()
    assert not rig.show([None] * 5)
