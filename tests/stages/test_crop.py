import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edged.config.camera import Camera
from edged.config.models import DetectorConfig
from edged.config.schema import Config
from edged.core.errors import ConfigError
from edged.core.frame import Frame
from edged.core.picture import Picture
from edged.stages.crop import Crop
from edged.vision.boxes import as_boxes
from edged.vision.crops import crop_region
from edged.vision.results import Detections
from edged.vision.tracks import Track, Tracks

SIZE = 1280, 720
BOX = 100, 100, 220, 200
IMAGE = np.zeros((720, 1280, 3), np.uint8)
IMAGE[100:200, 100:220] = 0, 0, 255
PICTURE = Picture.from_bgr(IMAGE)


def crop_stage(name=None, **settings):
    stage = Crop(name)
    stage.configure(Config(cameras={name: Camera(source="a.mp4") for name in "ab"}, **settings))
    return stage


def look(stage, boxes, tracks=None, *, time=0.0, label="car", score=0.9, camera="a", shown=PICTURE):
    frame = Frame(camera, 1, time, 0, SIZE, shown)
    frame.spare_memory = np.empty(stage.shared_bytes, np.uint8)
    scores = np.full(len(boxes), score, np.float32)
    detections = Detections(as_boxes(boxes), scores, [label] * len(boxes), as_boxes([]))
    return stage.process(frame, detections=detections, tracks=tracks)


def tracked(*boxes, velocity=(0, 0), label="car", **fields):
    tracks = [
        Track(key, key, label, 0.9, box, velocity, **fields) for key, box in enumerate(boxes, 1)
    ]
    return Tracks(0.0, SIZE, tracks)


def test_a_crop_shows_its_detection():
    crops = look(crop_stage(), [(600, 300, 610, 310), BOX])
    assert (crops.detections, crops.labels) == ([1], ["car"])
    assert crops.pixels.shape == (1, 128, 128, 3)
    assert crops.pixels[0, 10:-10, 10:-10].mean(axis=(0, 1)) == pytest.approx([0, 0, 255], abs=3)
    assert crops.pixels[0, :3].max() < 10


@pytest.mark.parametrize("case", [{"label": "person"}, {"score": 0.2}, {"shown": None}])
def test_people_weak_boxes_and_frames_without_pixels_give_no_crop(case):
    assert not look(crop_stage(), [BOX], **case)


@pytest.mark.parametrize(
    "settings", [{"classifiers": {}}, {"detector": DetectorConfig(model="motion")}]
)
def test_with_no_classifier_at_work_nothing_is_cropped(settings):
    assert not look(crop_stage(**settings), [BOX])


def test_an_unknown_classifier_is_refused():
    with pytest.raises(ConfigError, match="'tipe'; `classifiers` has type"):
        crop_stage("tipe")


def test_a_settled_track_is_left_alone_wherever_it_has_moved():
    moved = [(300, 100, 420, 200)]
    assert not look(
        crop_stage(), moved, tracked(BOX, velocity=(1000, 0), settled=["type"]), time=0.2
    )
    assert look(crop_stage(), moved, tracked(BOX, velocity=(1000, 0), settled=["make"]), time=0.2)


def test_a_settled_track_of_another_kind_does_not_hide_a_car():
    assert look(crop_stage(), [BOX], tracked(BOX, label="dog", settled=["type"]))


def test_a_crowd_takes_turns_two_at_a_time():
    stage = crop_stage()
    boxes = [(20 + 130 * index, 100, 100 + 134 * index, 200) for index in range(9)]
    turns = [look(stage, boxes, tracked(*boxes), time=step / 10).detections for step in range(9)]
    assert {len(turn) for turn in turns} == {2}
    for first in range(5):
        assert set(np.ravel(turns[first : first + 5])) == set(range(9))


def test_looks_at_one_track_are_spread_out_on_each_camera():
    stage = crop_stage()
    for camera in "ab":
        looks = [look(stage, [BOX], tracked(BOX), time=n / 10, camera=camera) for n in range(7)]
        assert [len(crops) for crops in looks] == [1, 0, 0, 1, 0, 0, 1]


def test_a_fast_car_is_looked_at_on_every_frame():
    stage, tracks = crop_stage(), tracked(BOX, velocity=(600, 0))
    for step in range(3):
        assert look(stage, [np.add(BOX, [60 * step, 0] * 2)], tracks, time=step / 10)


def test_what_never_gets_a_track_is_not_cropped_on_every_frame():
    stage = crop_stage()
    assert sum(len(look(stage, [BOX], time=step / 10)) for step in range(100)) == 4


def test_a_car_cut_by_the_edge_waits_unless_it_is_parked_there():
    cut = 0, 100, 120, 200
    assert not look(crop_stage(), [cut])
    assert not look(crop_stage(), [cut], tracked(cut, velocity=(200, 0)))
    assert look(crop_stage(), [cut], tracked(cut))


@given(*[st.lists(st.integers(0, side), min_size=2, max_size=2, unique=True) for side in SIZE])
def test_a_region_holds_its_box_and_stays_in_the_picture(xs, ys):
    left, top, right, bottom = crop_region((min(xs), min(ys), max(xs), max(ys)), SIZE)
    for start, end, ends, limit in [(left, right, xs, SIZE[0]), (top, bottom, ys, SIZE[1])]:
        assert 0 <= start < end <= limit
        assert start - 1 <= min(ends) < max(ends) <= end + 1
