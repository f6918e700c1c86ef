import itertools

import numpy as np
import pytest

from edged.core.frame import Attention
from edged.stages.gate import Gate
from edged.vision.boxes import as_boxes, coverage, iou
from edged.vision.motion.schedule import SECTOR_OVERLAP, sectors
from edged.vision.tracks import Track, Tracks
from harness import footage
from harness.scenes import config_of, frame_of, path, started, street, with_person

SIZE = 768, 576


def gate_of(**camera):
    return started(Gate(), config_of(**camera))


def activities(gate, images, start=0.0):
    return [
        gate.process(frame_of(image, start + number / footage.RATE))
        for number, image in enumerate(images)
    ]


def open_frames(results):
    return [number for number, activity in enumerate(results) if activity is not None]


@pytest.mark.parametrize("sigma", [0, 2, 12])
def test_a_still_scene_opens_the_gate_only_for_the_periodic_check(sigma):
    results = activities(gate_of(gate={"check_interval": 4}), footage.still(street(), 9, sigma))
    assert open_frames(results) == [0, 40, 80]
    assert all(results[number].sweep for number in (0, 40, 80))


def test_a_walker_is_one_blob_and_leaves_no_ghost_where_he_stood_at_first():
    places = path((0, 660), (2, 500))
    *_, last = activities(gate_of(), footage.noisy((with_person(street(), x) for x in places), 2))
    body = as_boxes([places[-1] - 18, 238, places[-1] + 18, 328])
    assert iou(last.blobs, body).tolist() == [[pytest.approx(0.8, abs=0.2)]]


def test_a_creeping_intruder_is_noticed():
    images = (with_person(street(), x) for x in path((0, 660), (8, 644)))
    assert len(open_frames(activities(gate_of(), images))) > 5


@pytest.mark.slow
@pytest.mark.parametrize("height", [30, 96])
def test_after_a_long_calm_the_first_step_opens_the_gate(height):
    gate = gate_of(gate={"check_interval": 100})
    assert open_frames(activities(gate, footage.still(street(), 15.5))) == [0]
    walker = (with_person(street(), x, height=height) for x in (660, 652))
    assert open_frames(activities(gate, footage.noisy(walker, 2), start=15.5))[0] == 0


def test_a_swaying_camera_keeps_the_gate_closed():
    offsets = np.round(10 + 8 * np.sin(np.arange(40) / 3)).astype(int)
    images = (street()[offset // 2 :, offset:][:540, :720] for offset in offsets)
    assert len(open_frames(activities(gate_of(), images)[5:])) <= 3


@pytest.mark.parametrize(("sensitivity", "noticed"), [(0, False), (1, True)])
def test_sensitivity_decides_about_a_faint_object(sensitivity, noticed):
    ground = np.full((576, 768, 3), 100, np.uint8)
    faint = ground.copy()
    faint[200:280, 300:330] += 8
    results = activities(gate_of(gate={"sensitivity": sensitivity}), [ground, faint])
    assert (results[1] is not None) == noticed


@pytest.mark.parametrize("mask", [[[0.5, 0.3], [1, 0.3], [1, 0.7], [0.5, 0.7]], "everything"])
def test_motion_under_a_mask_is_ignored(mask):
    mask = [[0, 0], [1, 0], [1, 1], [0, 1]] if mask == "everything" else mask
    images = (with_person(street(), x) for x in path((0, 660), (2, 500)))
    assert open_frames(activities(gate_of(masks=[mask, mask]), images)) == [0]


@pytest.mark.parametrize(
    ("state", "opens"),
    [
        ({"velocity": (50, 0)}, True),
        ({"velocity": (0, 0), "resting": True}, False),
        ({"velocity": (50, 0), "lost": True}, False),
        ({"velocity": (0, 0), "lost": True}, True),
    ],
)
def test_only_a_track_that_needs_a_look_keeps_the_gate_open_and_the_decoder_awake(state, opens):
    gate = gate_of()
    gate.process(frame_of(street()))
    tracks = Tracks(0, SIZE, [Track(1, 1, "car", 0.9, (10, 10, 90, 60), **state)])
    frame = frame_of(street(), 0.1)
    assert (gate.process(frame, tracks=tracks) is not None) == opens
    assert (frame.effects.attention == Attention.ACTIVE) == opens


def test_a_check_that_falls_on_a_sleeping_decoder_waits_for_the_next_picture():
    gate = gate_of()
    gate.process(frame_of(street()))
    assert gate.process(frame_of(None, 11, SIZE)) is None
    assert gate.process(frame_of(street(), 12)).sweep


@pytest.mark.parametrize("size", [(2, 2), (32, 32), (852, 480), (4096, 34)])
def test_a_new_resolution_starts_afresh(size):
    gate = gate_of()
    gate.process(frame_of(street()))
    random = np.random.default_rng(0)
    images = (random.integers(0, 256, (*size[::-1], 3), np.uint8) for _ in range(12))
    assert activities(gate, images, start=0.1)[0].sweep


def test_a_reload_applies_new_masks_and_otherwise_keeps_the_background():
    gate = gate_of()
    gate.process(frame_of(street()))
    gate.configure(config_of(fps=5))
    assert gate.process(frame_of(street(), 0.1)) is None
    gate.configure(config_of(masks=[[[0, 0], [1, 0], [1, 1]]]))
    assert gate.process(frame_of(street(), 0.2)).sweep


@pytest.mark.parametrize("size", [(1920, 1080), (1080, 1920), (1280, 720), (3840, 400)])
def test_every_small_object_lies_whole_in_some_sector(size):
    corners = itertools.product(*(range(0, side - SECTOR_OVERLAP, 37) for side in size))
    objects = as_boxes([(x, y, x + SECTOR_OVERLAP, y + SECTOR_OVERLAP) for x, y in corners])
    assert (coverage(objects, as_boxes(sectors(size))).max(axis=1) == 1).all()


@pytest.mark.parametrize(("apart", "looks"), [(200, 10), (40, 20)])
def test_near_people_get_every_frame_while_they_overlap(apart, looks):
    gate = gate_of()
    people = [
        Track(n, n, "person", 0.9, (n * apart, 0, n * apart + 80, 240), (80, 0)) for n in (1, 2)
    ]
    frames = [frame_of(street(), step / 10) for step in range(20)]
    opened = [gate.process(frame, tracks=Tracks(0, SIZE, people)) for frame in frames]
    assert sum(activity is not None for activity in opened) == looks


@pytest.mark.parametrize(("speed", "looks"), [(80, 10), (400, 20)])
def test_a_walker_gets_every_second_frame_and_a_runner_every_one(speed, looks):
    gate = gate_of()
    tracks = Tracks(0, SIZE, [Track(1, 1, "person", 0.9, (10, 10, 40, 90), (speed, 0))])
    frames = [frame_of(street(), step / 10) for step in range(20)]
    assert sum(gate.process(frame, tracks=tracks) is not None for frame in frames) == looks
    assert all(frame.effects.attention == Attention.ACTIVE for frame in frames)
