"""What motion and the model make of a scene together, with the real detector."""

import itertools

import cv2
import numpy as np
import pytest

from harness import footage
from harness.footage import noisy, pictures, still
from harness.needs import data
from harness.scenes import Watch, path, street, with_person, with_pickup

pytestmark = pytest.mark.slow

LINE = {"name": "line", "type": "line", "points": [[0.7, 0.2], [0.7, 0.9]]}
AREA = [[0.5, 0.4], [0.9, 0.4], [0.9, 0.8], [0.5, 0.8]]
ZONE = {"name": "zone", "type": "zone", "points": AREA}
ANYWHERE = {"name": "any", "type": "object"}
PEOPLE = {"labels": ["person"]}
CRATE = cv2.resize(
    np.random.default_rng(0).integers(0, 120, (5, 6, 3), np.uint8), (72, 60), interpolation=0
)


def empty(seconds=0.5):
    return still(street(), seconds)


def crate(*stops):
    """Something that no model has a name for."""
    for x in path(*stops).round().astype(int):
        image = street().copy()
        image[280:340, x : x + 72] = CRATE
        yield image


def leaning(degrees, *stops):
    for x in path(*stops):
        turn = cv2.getRotationMatrix2D((x, 290), degrees, 1)
        alone = cv2.warpAffine(with_person(np.zeros_like(street()), x), turn, (768, 576), flags=0)
        yield cv2.copyTo(alone, alone.max(axis=2), street().copy())


def seen_through(images, lefts, zooms=None):
    """What a camera that pans and zooms sees of a wider scene."""
    for image, left, zoom in zip(images, lefts, zooms or itertools.repeat(1.0), strict=False):
        move = np.array([[zoom, 0, 280 - zoom * (left + 280)], [0, zoom, 220 - zoom * 290]])
        yield cv2.warpAffine(image, move, (560, 440))


@pytest.mark.parametrize(
    ("keys", "alarms"),
    [({}, 1), ({"labels": ["object"]}, 1), ({**PEOPLE, "on_motion": True}, 1), (PEOPLE, 0)],
)
def test_what_travels_and_has_no_name_is_an_object_to_the_rules_that_ask(keys, alarms):
    watch = Watch(rules=[LINE | keys]).run(empty()).run(crate((0, 660), (3, 330)))
    assert watch.alarms("label", "direction") == [("object", "out")] * alarms


def test_an_object_without_a_name_that_stops_still_loiters():
    loiter = {"name": "stay", "type": "loiter", "points": AREA, "seconds": 9}
    watch = Watch(rules=[loiter]).run(empty()).run(crate((0, 200), (3, 520), (13, 520)))
    assert watch.alarms("label", "track_id") == [("object", 1)]


def test_a_view_whose_movers_stay_unnamed_is_reported_and_close_ups_are_bounded():
    watch = Watch().run(empty())
    for _ in range(3):
        assert not watch.readings["unrecognised"]
        watch.run(crate((0, 690), (3, 0))).run(empty(6))
    assert watch.readings["unrecognised"]
    assert watch.alarms("label") == [("object",)] * 3
    assert 0 < watch.counts["close_ups"] < 3 * 60


def test_a_car_is_no_object_where_only_people_are_tracked():
    images = [with_pickup(street(), x) for x in path((0, 900), (4, -100))]
    assert Watch({"labels": ["person"]}).run(images).events == []


@pytest.mark.parametrize("degrees", [-60, 90])
def test_someone_who_leans_is_named_and_a_crossing_before_that_counts(degrees):
    rules = [LINE | PEOPLE | {"anchor": "centre"}]
    watch = Watch(rules=rules).run(empty()).run(leaning(degrees, (0, 570), (4, 330)))
    assert watch.alarms("label", "direction") == [("person", "out")]


def test_someone_in_a_squeezed_picture_is_named():
    images = (cv2.resize(image, (176, 288)) for image in pictures(data("sites/sitter.mp4")))
    assert Watch(rules=[ANYWHERE | PEOPLE]).run(itertools.islice(images, 0, None, 3)).events


@pytest.mark.parametrize("gain", [0.55, 1.5], ids=["shadow", "headlight"])
def test_a_hard_patch_of_shade_or_light_that_travels_is_no_object(gain):
    def lit(x):
        factor = np.ones((576, 768, 3), np.float32)
        cv2.ellipse(factor, (round(x), 420), (70, 35), 0, 0, 360, (gain,) * 3, -1)
        return cv2.multiply(street(), factor, dtype=cv2.CV_8U)

    assert Watch().run(empty()).run(noisy(map(lit, path((0, 720), (4, 60))), 2)).events == []


def test_an_insect_that_darts_past_the_lens_is_no_object():
    random, images = np.random.default_rng(3), []
    for place in np.cumsum(random.normal(0, 70, (80, 2)), axis=0) % (768, 576):
        size = random.integers(10, 40)
        images.append(cv2.circle(street().copy(), place.astype(int), size, (240,) * 3, -1))
    assert Watch().run(empty()).run(images).events == []


def test_a_fire_hydrant_is_no_person_who_loiters():
    stay = {"name": "stay", "type": "loiter", "points": [[0, 0], [1, 0], [1, 1], [0, 1]]}
    watch = Watch(rules=[stay | PEOPLE | {"seconds": 3}])
    watch.run(pictures(data("sites/quiet-street.mp4"), 0, 70))
    assert any("person" in found.labels for found in watch.detections if found)
    assert watch.events == []


def test_what_stands_there_from_the_start_only_counts_and_loiters():
    stay = {"name": "stay", "type": "loiter", "points": AREA, "seconds": 3}
    scene = with_person(with_pickup(street(), 480), 650)
    watch = Watch(rules=[ZONE, ANYWHERE, stay]).run(still(scene, 5))
    assert watch.alarms("type") == [("loiter",)] * 2
    assert watch.readings["occupancy"]["stay"] == 2


def test_a_new_rule_reports_who_walked_in_and_stands_but_not_what_has_parked():
    arriving = path((0, 900), (3, 480), (8, 480)), path((0, 1100), (3, 800), (5, 650), (8, 650))
    scenes = [with_person(with_pickup(street(), a), b) for a, b in zip(*arriving, strict=True)]
    watch = Watch(rules=[ZONE]).run(noisy(scenes, 2))
    assert len(watch.events) == 2
    watch.reload(rules=[ZONE | {"name": "new"}]).run(still(scenes[-1], 2))
    assert watch.alarms("rule", "label")[2:] == [("new", "person")]


def test_a_parked_car_that_drives_off_is_news():
    leaving = (with_pickup(street(), x) for x in path((0, 560), (5, 560), (8, 150), (11, 150)))
    watch = Watch(rules=[ZONE]).run(noisy(leaving, 2))
    assert watch.alarms("direction", "track_id") == [("in", 1), ("out", 1)]
    assert watch.events[0]["time"] > 5


@pytest.mark.parametrize(("stops_for", "alarms"), [(0, []), (5, [("loiter",)])])
def test_a_vehicle_that_stops_is_told_from_slow_traffic(stops_for, alarms):
    rule = {"name": "stopped", "type": "loiter", "points": AREA, "seconds": 3, "moving": False}
    places = path((0, 800), (4, 560), (4 + stops_for, 560), (8 + stops_for, 320))
    watch = Watch(rules=[rule]).run(noisy((with_pickup(street(), x) for x in places), 2))
    assert watch.alarms("type") == alarms


def test_a_mask_over_a_parked_car_ends_its_track_without_an_alarm():
    rules = [ZONE | {"moving": "any"}, {**ZONE, "name": "stay", "type": "loiter", "seconds": 8}]
    parked = with_pickup(street(), 560)
    watch = Watch(rules=rules).run(still(parked, 5))
    watch.reload(rules=rules, masks=[AREA]).run(still(parked, 6))
    assert watch.alarms("type", "direction") == [("zone", "in")]
    assert watch.readings["occupancy"] == {"zone": 0, "stay": 0}


def test_the_head_of_someone_who_walks_in_a_mask_is_no_object():
    mask = [[0, 0.5], [1, 0.5], [1, 0.7], [0, 0.7]]
    walking = (with_person(street(), x) for x in path((0, 790), (6, 300)))
    assert Watch(masks=[mask]).run(noisy(walking, 2)).events == []


@pytest.mark.parametrize(
    ("lefts", "zooms"),
    [
        (path((0, 0), (2, 0), (4, 200), (5, 200), (7, 0), (11, 0)), None),
        (path((0, 0), (2, 0), (2.4, 200), (5, 200), (5.4, 0), (11, 0)), None),
        (path((0, 0), (2, 0), (12, 200), (12.5, 200), (14, 0), (18, 0)), None),
        (path((0, 0), (11, 0)), list(path((0, 1), (2, 1), (4, 1.6), (6, 1), (11, 1)))),
    ],
    ids=["pan", "jerk", "slow", "zoom"],
)
def test_a_moving_view_is_no_moving_object(lefts, zooms):
    rules = [{**LINE, "points": [[x, 0], [x, 1]], "name": f"x{x}"} for x in (0.6, 0.75, 0.9)]
    parked = itertools.repeat(with_person(with_pickup(street(), 450), 250))
    watch = Watch(rules=[*rules, ZONE, ANYWHERE])
    watch.run(noisy(seen_through(parked, lefts, zooms), 2))
    assert [event for event in watch.events if "rule" in event] == []
    assert "moving" in {tracks.view for tracks in watch.tracks[2:]}
    assert watch.readings["view"] == "steady"


def test_lines_rest_while_the_camera_is_turned_and_count_again_once_it_is_back():
    def crossing(left):
        walker = (with_person(street(), left + x) for x in path((0, 520), (3, 280)))
        return itertools.chain(
            seen_through(walker, itertools.repeat(left)), seen_through(empty(3), [left] * 30)
        )

    watch = Watch(rules=[LINE]).run(seen_through(empty(25), path((0, 0), (22, 0), (24, 200))))
    watch.run(crossing(200)).run(crossing(200))
    assert (watch.readings["view"], watch.alarms("type")) == ("turned", [("tamper",)])
    watch.run(seen_through(empty(8), path((0, 200), (2, 0), (8, 0)))).run(crossing(0))
    assert watch.alarms("type") == [("tamper",), ("tamper",), ("line",)]


def test_a_crossing_counts_on_a_mast_that_shakes_and_standing_by_the_line_does_not():
    shake = 40 + np.random.default_rng(0).uniform(-14, 14, 100)
    walker = (with_person(street(), x) for x in path((0, 590), (3, 400), (4, 425), (10, 425)))
    watch = Watch(rules=[LINE]).run(noisy(seen_through(walker, shake), 2))
    assert watch.alarms("direction", "track_id") == [("out", 1)]
    assert {tracks.view for tracks in watch.tracks[2:]} == {"steady"}


def test_a_vehicle_that_fills_the_picture_is_no_pan():
    near = (with_pickup(street(), x, 540, 480) for x in path((0, 1400), (5, -600)))
    watch = Watch(rules=[LINE]).run(empty(2)).run(noisy(near, 2))
    assert watch.alarms("type") == [("line",)]
    assert {tracks.view for tracks in watch.tracks[2:]} == {"steady"}


def test_a_car_that_fills_the_gap_between_masks_crosses_its_line():
    sides = [(0, 0, 1, 0.42), (0, 0.6, 1, 1), (0, 0, 0.6, 1), (0.8, 0, 1, 1)]
    masks = [[[a, b], [c, b], [c, d], [a, d]] for a, b, c, d in sides]
    passing = (with_pickup(street(), x, 340, 100) for x in path((0, 900), (8, 200)))
    watch = Watch(rules=[LINE], masks=masks).run(empty(2)).run(noisy(passing, 2))
    assert watch.alarms("direction") == [("out",)]


def test_the_motion_detector_rests_during_a_pan_too():
    watch = Watch({"model": "motion"}, rules=[LINE])
    watch.run(seen_through(empty(5), path((0, 0), (2, 0), (5, 200))))
    assert watch.readings["view"] == "moving"


def test_someone_who_arrives_between_two_frames_and_stands_has_moved():
    watch = Watch(rules=[ZONE]).run(empty(1)).run(still(with_person(street(), 560), 1))
    assert watch.alarms("label", "time") == [("person", pytest.approx(1.2, abs=0.15))]


@pytest.mark.parametrize("start", [0, 233])
def test_a_man_who_sits_down_or_gets_up_is_one_person(start):
    images = itertools.islice(pictures(data("sites/sitter.mp4")), start, None, 3)
    assert Watch().run(images).alarms("label") == [("person",)]


def test_a_bus_that_passes_parked_cars_leaves_them_their_ids():
    watch = Watch().run(pictures(data("sites/bus-passes.mp4")))

    def large_cars(tracks):
        return {t.id for t in tracks.items if t.id and not t.lost and t.box[2] - t.box[0] > 90}

    assert len(large_cars(watch.tracks[100])) >= 3
    assert large_cars(watch.tracks[-1]) == large_cars(watch.tracks[100])
    assert watch.alarms("label") == [("bus",)]


def test_a_walker_is_reported_by_the_third_frame_that_shows_all_of_him():
    walking = (with_person(street(), x) for x in path((0, 660), (1, 580)))
    watch = Watch().run(empty(1)).run(footage.noisy(walking, 2))
    assert watch.alarms("label", "time") == [("person", pytest.approx(1.1, abs=0.11))]
