import threading

import cv2
import numpy as np
import pytest
from msgspec.structs import replace

from edged.core.errors import ModelError
from edged.models.fallback import detectors
from edged.models.manifest import Manifest, write_manifest
from edged.stages.detect import Detect
from edged.vision.boxes import as_boxes, coverage
from edged.vision.mosaic.candidates import MAX_DETECTIONS
from edged.vision.mosaic.search import MAX_PIXELS
from edged.vision.results import Activity
from edged.vision.tracks import Track, Tracks
from harness.daemon import eventually
from harness.needs import data
from harness.scenes import config_of, frame_of, started, street, with_person

SIZE = 768, 576
NOTHING = Activity(as_boxes([]))


class Scripted:
    """A detector that gives what it is told to, and keeps what it is shown."""

    labels = ("person", "car", "truck")
    padding = 114

    def __init__(self, *found, fixed_size=None):
        self.found, self.fixed_size, self.shown = found, fixed_size, []

    def detect_each(self, image, groups):
        self.shown.append(image)
        boxes = as_boxes([box for box, *_ in self.found])
        scores = np.array([score for _, score, _ in self.found], np.float32)
        classes = np.array([self.labels.index(row[2]) for row in self.found], np.intp)
        chosen = [np.isin(classes, group) for group, _ in groups]
        return [(boxes[rows], scores[rows], classes[rows]) for rows in chosen]

    def close(self):
        pass


@pytest.fixture
def stage_with(monkeypatch):
    def build(detector):
        monkeypatch.setattr(detectors, "load_detector", lambda *_: detector)
        return started(Detect(), config_of())

    return build


def tracked(*boxes, label="person", time=0.0, **fields):
    items = [Track(n, n, label, 0.9, box, (0, 0), **fields) for n, box in enumerate(boxes, 1)]
    return Tracks(time, SIZE, items)


def square_frame():
    """Its letterbox is the picture itself, so boxes come back unchanged."""
    return frame_of(np.zeros((416, 416, 3), np.uint8))


@pytest.mark.parametrize(("mosaic", "activity"), [(False, NOTHING), (True, None)])
def test_the_whole_frame_gives_the_model_s_known_scores(mosaic, activity):
    stage = started(Detect(), config_of({"mosaic": mosaic}))
    found = stage.process(frame_of(cv2.imread(str(data("data/dog.jpg")))), activity=activity)
    strong = {label: s for label, s in zip(found.labels, found.scores, strict=True) if s > 0.5}
    assert strong == pytest.approx({"dog": 0.855, "bicycle": 0.803, "car": 0.798}, abs=0.02)
    assert found.searched.tolist() == [[0, 0, *SIZE]]
    stage.self_test()


def test_bad_boxes_are_dropped_and_counted(stage_with):
    good = 10, 10, 40, 90
    bad = [(50, 50, 50, 90), (np.nan, 0, 9, 9), (500, 0, 600, 90), (90, 90, 60, 60)]
    detector = Scripted(*[(box, 0.9, "person") for box in [*bad, good]], (good, np.nan, "car"))
    frame = square_frame()
    assert stage_with(detector).process(frame).boxes.tolist() == [pytest.approx(good)]
    assert frame.effects.counts == {"bad_boxes": 5, "looks": 1}


def test_suppression_keeps_neighbours_and_other_kinds_but_not_a_vehicle_s_double(stage_with):
    detector = Scripted(
        ((10, 10, 40, 90), 0.9, "person"),
        ((55, 10, 85, 90), 0.8, "person"),
        ((200, 200, 300, 260), 0.7, "truck"),
        ((202, 200, 300, 262), 0.6, "car"),
        ((200, 200, 300, 260), 0.5, "person"),
    )
    found = stage_with(detector).process(square_frame())
    assert found.labels == ["person", "person", "truck", "person"]


def test_a_flood_of_boxes_is_capped_and_counted(stage_with):
    grid = [(x, y, x + 6, y + 6) for x in range(0, 400, 8) for y in range(0, 400, 8)]
    frame = square_frame()
    found = stage_with(Scripted(*[(box, 0.5, "person") for box in grid])).process(frame)
    assert len(found) == MAX_DETECTIONS
    assert frame.effects.counts == {"excess_boxes": len(grid) - MAX_DETECTIONS, "looks": 1}


@pytest.mark.parametrize("count", [12, 60, 300])
def test_a_crowd_is_searched_within_the_pixel_cap(stage_with, count):
    corners = np.random.default_rng(0).uniform(0, (700, 480), (count, 2))
    boxes = np.hstack([corners, np.add(corners, (30, 80))])
    detector = Scripted()
    found = stage_with(detector).process(
        frame_of(street()), activity=NOTHING, tracks=tracked(*boxes.tolist())
    )
    assert detector.shown[0].size / 3 < 1.25 * MAX_PIXELS
    assert (coverage(boxes, found.searched).max(axis=1) > 0.99).all()


def test_a_model_of_one_size_gets_that_size(stage_with):
    detector = Scripted(fixed_size=(320, 256))
    stage = stage_with(detector)
    for activity in None, Activity(as_boxes([100, 100, 130, 180])), Activity(as_boxes([]), True):
        stage.process(frame_of(street()), activity=activity)
    assert [image.shape for image in detector.shown] == [(256, 320, 3)] * 3


def test_the_smallest_canvas_that_holds_the_tiles_is_taken(monkeypatch, tmp_path):
    models = {}
    for side in 160, 256, 416:
        path = tmp_path / f"yard-{side}x{side}.onnx"
        path.touch()
        write_manifest(path, Manifest(family="yolox"))
        models[str(path)] = Scripted(fixed_size=(side, side))
    monkeypatch.setattr(detectors, "load_detector", lambda config, *_: models[config.model])
    stage = started(Detect(), config_of({"model": str(tmp_path)}))
    stage.process(frame_of(street()), activity=Activity(as_boxes([100, 100, 130, 180])))
    stage.process(frame_of(street()), activity=Activity(as_boxes([]), sweep=True))
    assert [len(model.shown) for model in models.values()] == [1, 0, 1]


@pytest.mark.parametrize(
    ("activity", "looked"),
    [
        (Activity(as_boxes([600, 400, 630, 480])), False),
        (Activity(as_boxes([190, 100, 220, 180])), True),
        (Activity(as_boxes([]), sweep=True), True),
    ],
)
def test_a_resting_track_is_checked_only_when_touched_or_swept(stage_with, activity, looked):
    car = 100, 100, 200, 160
    tracks = tracked(car, label="car", resting=True)
    found = stage_with(Scripted()).process(frame_of(street()), activity=activity, tracks=tracks)
    assert (coverage(as_boxes(car), found.searched).max() == 1) == looked


def test_a_place_that_moves_in_vain_is_searched_ever_less_often(stage_with):
    stage, flag = stage_with(Scripted()), Activity(as_boxes([100, 100, 140, 130]))
    results = (stage.process(frame_of(street(), n / 10), activity=flag) for n in range(60))
    looks = [len(found.searched) for found in results]
    assert all(looks[:3])
    assert 2 <= sum(looks[30:]) <= 4


def test_someone_cut_by_a_tile_s_edge_gives_no_fragment_and_is_found_whole_next():
    stage, image = started(Detect(), config_of()), with_person(street(), 560)
    upper_half = Activity(as_boxes([550, 240, 574, 290]))
    assert not (stage.process(frame_of(image), activity=upper_half).scores > 0.3).any()
    found = stage.process(frame_of(image, 0.1), activity=NOTHING)
    assert found.boxes[0, [1, 3]] == pytest.approx([238, 328], abs=8)


def test_a_reload_with_a_new_label_never_stops_detection(stage_with, monkeypatch):
    old, new, loaded = Scripted(), Scripted(), threading.Event()
    stage = stage_with(old)
    monkeypatch.setattr(detectors, "load_detector", lambda *_: loaded.wait(60) and new)
    stage.configure(config_of({"labels": ["horse"]}))
    stage.process(square_frame())
    assert len(old.shown) == 1
    loaded.set()
    eventually(lambda: stage.process(square_frame()) is not None and new.shown)
    stage.teardown()


def test_a_reload_whose_detector_fails_to_load_keeps_the_old_one(stage_with, monkeypatch, caplog):
    def fail(*_):
        raise ModelError("no room for the model")

    old = Scripted()
    stage = stage_with(old)
    monkeypatch.setattr(detectors, "load_detector", fail)
    stage.configure(config_of({"labels": ["horse"]}))
    eventually(lambda: stage.process(square_frame()) is not None and "no room" in caplog.text)
    shown = len(old.shown)
    stage.process(square_frame())
    assert len(old.shown) == shown + 1


def test_cameras_that_wait_share_a_fixed_canvas_and_each_gets_its_own_objects():
    cameras = {name: config_of().cameras["yard"] for name in ("yard", "drive", "porch")}
    config = replace(config_of({"model": str(data("models/yolox_nano.tflite"))}), cameras=cameras)
    stage, feet = started(Detect(), config), {"yard": 200, "drive": 560, "porch": 380}
    calls = []
    for camera, x in feet.items():
        frame = frame_of(with_person(street(), x))
        frame.camera = camera
        calls.append((frame, {"activity": Activity(as_boxes([x - 16, 234, x + 16, 330]))}))
    calls[0][0].waiting = calls[1:]
    for frame, inputs in calls:
        found = stage.process(frame, **inputs)
        [box] = found.boxes[found.scores > 0.4]
        assert (box[0] + box[2]) / 2 == pytest.approx(feet[frame.camera], abs=8)
    assert [frame.effects.counts["looks"] for frame, _ in calls] == [1, 0, 0]
    assert calls[0][0].effects.done_ahead == ["drive", "porch"]
