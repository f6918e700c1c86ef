"""Scenes that have fooled other systems, with the real detector, tracker and rules."""

import itertools

import cv2
import numpy as np
import pytest

from edged.vision.boxes import areas
from harness import footage
from harness.footage import PETS, noisy, pictures
from harness.scenes import Watch, path, street, with_person, with_pickup

LINE = {"name": "line", "type": "line", "points": [[0.7, 0.3], [0.7, 0.8]]}
LINE_X = 0.7 * 768
AREA = [[0.5, 0.4], [0.9, 0.4], [0.9, 0.8], [0.5, 0.8]]
ZONE = {"name": "zone", "type": "zone", "points": AREA}
LOITER = {"name": "loiter", "type": "loiter", "points": AREA, "seconds": 12}


def walking(*stops, y=330):
    return noisy((with_person(street(), x, y) for x in path(*stops)), 2)


def with_headlights(image, x):
    beam = np.zeros((18, 24), np.float32)
    cv2.circle(beam, (round(x / 32), 10), 4, 1, -1)
    gain = 1 + cv2.resize(cv2.GaussianBlur(beam, (5, 5), 0), image.shape[1::-1])
    return cv2.multiply(image, cv2.merge([gain] * 3), dtype=cv2.CV_8U)


@pytest.mark.slow
def test_a_parked_car_is_one_track_and_one_alarm_whatever_passes():
    parked = with_pickup(street(), 560)
    watch = Watch(rules=[{**ZONE, "labels": ["car", "truck"]}])
    watch.run(noisy((with_pickup(street(), x) for x in path((0, 900), (3, 560), (9, 560))), 2))
    assert watch.looks(since=8) == 0
    watch.run(noisy((with_person(parked, x, 520) for x in path((0, -20), (4, 300))), 2))
    watch.run(noisy((with_headlights(parked, x) for x in path((0, 200), (3, 900))), 2))
    watch.run(footage.still(parked, 6))
    assert watch.alarms("type", "direction") == [("zone", "in")]
    assert [track.id for track in watch.tracks[-1].items if not track.lost] == [1]


def test_someone_standing_perfectly_still_raises_the_loiter_alarm_on_time_and_cheaply():
    watch = Watch(rules=[LOITER]).run(itertools.repeat(with_person(street(), 560), 150))
    assert watch.alarms("type", "time") == [("loiter", pytest.approx(12, abs=0.6))]
    assert watch.looks(since=4) <= 2


def test_someone_standing_still_is_never_lost_at_five_frames_a_second():
    watch = Watch(fps=5).run(itertools.repeat(with_person(street(), 560), 25), rate=5)
    assert watch.ids() == {1}
    assert not any(track.lost for tracks in watch.tracks[2:] for track in tracks.items if track.id)


@pytest.mark.slow
def test_rain_raises_nothing_costs_little_and_hides_nobody():
    watch = Watch(rules=[LINE]).run(footage.rain(footage.still(street(), 8)))
    assert not watch.ids()
    searched = sum(areas(found.searched).sum() for found in watch.detections if found is not None)
    assert searched < 0.2 * 80 * 768 * 576
    watch.run(footage.rain(walking((0, 790), (4, 450))))
    assert watch.alarms("type", "direction") == [("line", "out")]


@pytest.mark.slow
@pytest.mark.parametrize("detector", ["yolox_nano", "motion"])
def test_changing_light_on_an_empty_scene_raises_nothing(detector):
    watch = Watch({"model": detector}, rules=[LINE, ZONE, {**LOITER, "seconds": 2}])
    watch.run(pictures(footage.empty_in_changing_light()))
    assert watch.events == []
    assert watch.looks() < 45


@pytest.mark.parametrize(
    "light",
    [
        lambda images: footage.relit(images, [(2.5, 1), (2.55, 0.4)]),
        lambda images: footage.relit(images, [(1, 0.3), (4, 1.2)]),
        lambda images: footage.during(images, 2.5, 99, footage.infrared),
        footage.night,
    ],
    ids=["step", "ramp", "infrared", "night"],
)
def test_a_crossing_is_caught_whatever_the_light_does(light):
    watch = Watch(rules=[LINE]).run(light(walking((0, 790), (4.5, 450))))
    assert watch.alarms("type", "direction") == [("line", "out")]


def test_a_crowd_is_found_in_the_first_frame():
    watch = Watch().run(pictures("tud-stadtmitte/video.mp4", 0, 8), rate=25)
    assert (watch.detections[0].scores > 0.5).sum() >= 5
    assert len(watch.ids()) >= 5


@pytest.mark.slow
def test_swaying_on_a_line_is_no_crossing():
    sway = [(2 + step / 2, LINE_X + (-6, 6)[step % 2]) for step in range(8)]
    watch = Watch(rules=[LINE]).run(walking((0, 660), *sway, (7, 660)))
    assert (watch.ids(), watch.events) == ({1}, [])


def test_two_glimpses_on_either_side_of_a_line_are_no_crossing():
    glimpses = [with_person(street(), LINE_X + offset) for offset in (-25, 25)]
    watch = Watch(rules=[LINE]).run([street()] * 10 + glimpses + [street()] * 10)
    assert len(watch.detections[10]) == len(watch.detections[11]) == 1
    assert watch.events == []


def test_walking_past_the_end_of_a_short_line_is_no_crossing():
    short = {**LINE, "name": "short", "points": [[0.7, 0.3], [0.7, 0.5]]}
    watch = Watch(rules=[short, LINE]).run(walking((0, 660), (3, 450)))
    assert watch.alarms("rule") == [("line",)]


def test_two_people_side_by_side_are_two_crossings():
    pair = (with_person(with_person(street(), x), x + 45) for x in path((0, 660), (3, 420)))
    assert sorted(Watch(rules=[LINE]).run(pair).alarms("track_id")) == [(1,), (2,)]


@pytest.mark.slow
def test_a_pickup_that_passes_for_both_car_and_truck_is_one_alarm():
    watch = Watch(rules=[LINE]).run(with_pickup(street(), x) for x in path((0, 900), (4, 200)))
    labels = {label for found in watch.detections if found for label in found.labels}
    assert {"car", "truck"} <= labels
    assert watch.alarms("type", "track_id") == [("line", 1)]


@pytest.mark.slow
def test_a_tree_in_the_wind_raises_nothing_and_soon_closes_the_gate():
    watch = Watch().run(pictures("clips/tree.avi", 0, 52), rate=2.5)
    assert watch.events == []
    assert sum(found is not None for found in watch.detections[20:]) < 12


@pytest.mark.slow
def test_the_motion_detector_counts_four_cars_through_exposure_swings():
    line = {"name": "road", "type": "line", "points": [[0, 0.5], [1, 0.5]], "labels": ["car"]}
    watch = Watch({"model": "motion"}, rules=[line])
    watch.run(pictures("clips/overhead-cars.mp4"), rate=12.5)
    assert sorted(watch.alarms("direction", "label")) == [
        (direction, "object") for direction in ("in", "in", "out", "out")
    ]


@pytest.mark.slow
def test_the_motion_detector_holds_what_has_stopped():
    watch = Watch({"model": "motion"}, rules=[LOITER]).run(walking((0, 790), (3, 560), (15, 560)))
    assert watch.alarms("type") == [("loiter",)]


@pytest.mark.slow
def test_a_mask_silences_whoever_stands_in_it_but_not_whoever_stands_before_it():
    mask = [[0, 0.3], [1, 0.3], [1, 0.6], [0, 0.6]]
    assert not Watch(masks=[mask]).run(walking((0, 660), (2, 500))).ids()
    assert Watch(masks=[mask]).run(walking((0, 660), (2, 500), y=390)).ids() == {1}


def full_hd_street():
    return np.tile(street(), (2, 3, 1))[:1080, :1920].copy()


@pytest.mark.slow
def test_a_distant_walker_in_1080p_is_found_where_the_whole_frame_shows_nobody():
    ground = full_hd_street()
    images = [with_person(ground, x, 880, height=36) for x in path((0, 1400), (2.4, 1320))]
    assert Watch().run(images).ids() == {1}
    assert not Watch({"mosaic": False}).run(images).ids()


@pytest.mark.slow
def test_a_distant_person_who_never_moves_is_found_within_seconds():
    image = with_person(full_hd_street(), 1400, 880, height=54)
    watch = Watch(rules=[{"name": "any", "type": "object", "moving": "any"}])
    watch.run(itertools.repeat(image, 35), rate=5)
    assert ("person",) in watch.alarms("label")


@pytest.mark.slow
def test_someone_who_fills_the_picture_is_one_track():
    watch = Watch().run(pictures("clips/one-by-one.mp4", 1225, 1275))
    assert watch.alarms("label") == [("person",)]


@pytest.mark.slow
def test_the_mosaic_shows_the_model_a_fraction_of_a_busy_picture():
    watch = Watch().run(pictures(PETS, 0, 100))
    searched = sum(areas(found.searched).sum() for found in watch.detections if found is not None)
    assert searched < 0.15 * 100 * 768 * 576
    assert len(watch.ids()) >= 7
