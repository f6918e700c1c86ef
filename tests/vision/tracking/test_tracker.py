"""The tracker on drawn scenes, in which the right answer is known exactly."""

import cv2
import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edged.core.picture import Picture
from edged.vision.boxes import as_boxes, iou
from edged.vision.results import LOOKALIKE, Activity, Detections, Opinion
from edged.vision.tracking.table import MOST_TRACKS
from edged.vision.tracking.tracker import Tracker
from edged.vision.tracking.votes import AttributeVote

SIZE = (640, 480)
EVERYWHERE = (0, 0, *SIZE)
CAR = (200, 200, 360, 280)


def person(x, foot=300, height=100):
    return x - 0.2 * height, foot - height, x + 0.2 * height, foot


def found(*boxes, score=0.85, label="person", searched=EVERYWHERE):
    scores = np.full(len(boxes), score, np.float32)
    labels = [label] * len(boxes) if isinstance(label, str) else label
    return Detections(as_boxes(boxes), scores, labels, as_boxes([searched]))


def drawn(*coloured_boxes):
    image = np.full((SIZE[1], SIZE[0], 3), 120, np.uint8)
    for box, colour in coloured_boxes:
        left, top, right, bottom = map(round, box)
        cv2.rectangle(image, (left, top), (right, bottom), colour, -1)
    return Picture.from_bgr(image)


def car_park(light=1.0, car=True):
    rng = np.random.default_rng(1)
    image = rng.integers(60, 100, (SIZE[1], SIZE[0], 3))
    if car:
        image[200:280, 200:360] = rng.integers(20, 120, (4, 8, 1)).repeat(20, 0).repeat(20, 1)
    return Picture.from_bgr((image * light).astype(np.uint8))


class Camera:
    """Feeds a tracker at a steady rate, and remembers the last result."""

    def __init__(self, fps=10):
        self.tracker, self.fps, self.time, self.items = Tracker(), fps, 0.0, []

    def show(self, detections, picture=None, opinions=(), size=SIZE):
        self.items = self.tracker.update(self.time, size, detections, picture, opinions).items
        self.time += 1 / self.fps
        return self.items

    def watch(self, seconds, detections, picture=None):
        """`detections` may be a function of time."""
        for _ in range(round(seconds * self.fps)):
            self.show(detections(self.time) if callable(detections) else detections, picture)
        return self.items

    @property
    def ids(self):
        return [track.id for track in self.items if track.id is not None and not track.lost]


def walker(time):
    return found(person(60 + 70 * time))


def test_an_id_comes_only_with_confirmation_and_the_key_stays():
    camera = Camera()
    (first,) = camera.show(walker(0))
    (later,) = camera.watch(0.3, walker)
    assert (first.id, later.id, later.key) == (None, 1, first.key)


def test_a_single_false_detection_gets_no_id():
    camera = Camera()
    camera.show(found(person(100), score=1.0))
    assert camera.watch(1, found()) == []
    assert camera.tracker.ids_given == 0


def test_a_doubtful_thing_gets_an_id_only_if_it_moves():
    camera = Camera()
    post, passer_by = camera.watch(
        6, lambda time: found(person(500, 150), person(60 + 70 * time), score=0.52)
    )
    assert (post.id, post.resting, passer_by.id) == (None, True, 1)


@pytest.mark.parametrize(
    ("foot", "height", "ids"),
    [(420, 25, [1]), (420, 60, [1, 2]), (100, 25, [1, 2])],
    ids=["pigeon", "child", "distant"],
)
def test_a_doubtful_person_must_not_be_far_too_small_for_the_place(foot, height, ids):
    camera = Camera()
    camera.watch(2, walker)
    camera.watch(3, lambda t: found(*walker(t).boxes, person(20 * t, foot, height), score=0.65))
    assert camera.ids == ids


def test_someone_who_sets_off_between_two_looks_keeps_the_id():
    camera = Camera()
    camera.watch(5, found(person(300)))
    camera.watch(0.7, None)
    camera.watch(0.5, lambda t: found(person(300 + 90 * (t - 5))))
    assert (camera.ids, len(camera.items)) == ([1], 1)


def test_weak_detections_keep_a_track_but_start_none():
    camera = Camera()
    camera.watch(2, walker)
    (track,) = camera.watch(1, lambda t: found(person(60 + 70 * t), person(500), score=0.25))
    assert (track.id, track.unseen, track.lost) == (1, 0, False)


@pytest.mark.parametrize("fps", [3, 5, 10, 30])
def test_velocity_is_in_real_seconds_at_any_uneven_rate(fps):
    tracker, rng = Tracker(), np.random.default_rng(fps)
    for time in np.cumsum(rng.uniform(0.4, 1.6, 5 * fps) / fps):
        (track,) = tracker.update(time, SIZE, walker(time)).items
    assert track.id == 1
    assert track.velocity == pytest.approx((70, 0), abs=7)


@pytest.mark.parametrize("fps", [0.1, 0.5, 1])
def test_a_camera_that_is_seldom_analysed_still_reports_what_stands_there(fps):
    camera = Camera(fps)
    camera.watch(5 / fps, found(person(300)))
    assert camera.ids == [1]


def test_a_car_that_moves_more_than_its_length_each_frame_is_one_track():
    camera = Camera(fps=5)
    camera.watch(1.6, lambda t: found((350 * t, 200, 350 * t + 60, 230), label="car"))
    assert (camera.ids, len(camera.items)) == ([1], 1)


@pytest.mark.parametrize("fps", [5, 10])
@pytest.mark.parametrize(
    ("label", "width", "height", "start", "end", "speed"),
    [("car", 1.8, 1.5, 90, 12, 28), ("person", 0.6, 1.75, 12, 2.5, 1.6)],
)
def test_what_comes_straight_at_the_camera_is_followed_as_it_looms(
    fps, label, width, height, start, end, speed
):
    camera = Camera(fps)
    for distance in np.arange(start, end, -speed / fps):
        metres = np.array([0.3, 0.3, 0.3 + width, 0.3 + height])
        box = (200, 20, 200, 20) + metres * 160 * end / distance
        (track,) = camera.show(found(box, label=label, score=0.7))
    assert track.id == 1
    assert iou(as_boxes(track.box), as_boxes(box)) > 0.75


@pytest.mark.parametrize("fps", [5, 12.5])
@pytest.mark.parametrize("label", ["car", "object"])
@pytest.mark.parametrize("heading", [(0, 1), (0, -1), (1, 0), (-1, 0)])
def test_what_is_cut_by_the_border_as_it_enters_and_leaves_is_one_track(fps, label, heading):
    camera, half = Camera(fps), np.where(heading, 150, 70)
    for travelled in np.arange(-480, 480, 250 / fps):
        centre = (320, 240) + travelled * np.array(heading)
        box = np.clip([*(centre - half), *(centre + half)], 0, SIZE * 2)
        visible = min(box[2:] - box[:2]) > 20
        for track in camera.show(found(box, label=label) if visible else found()):
            assert track.key == 1
    assert camera.tracker.ids_given == 1


@pytest.mark.parametrize("fps", [5, 10])
def test_a_pickup_that_drives_in_from_the_side_is_followed_at_its_full_length(fps):
    camera = Camera(fps)
    for left in np.arange(596, 200, -350 / fps):
        box = (left, 200, min(left + 180, 640), 275)
        track = camera.show(found(box, label="truck", score=0.6))[-1]
        assert iou(as_boxes(track.box), as_boxes(box)) > 0.65
    assert camera.tracker.ids_given == 1


@pytest.mark.parametrize("bad", [(5, 5, 5, 5), (5, 5, np.nan, 50), (5, 5, np.inf, 50)])
def test_a_broken_box_spoils_nothing(bad):
    (track,) = Camera().watch(1, lambda t: found(bad, *walker(t).boxes), car_park())
    assert track.id == 1


def test_a_walker_keeps_the_id_behind_an_obstacle():
    camera = Camera()
    camera.watch(2, walker)
    (hidden,) = camera.watch(1.5, found())
    camera.watch(0.1, walker)
    assert hidden.lost
    assert camera.ids == [1]


def test_near_and_far_people_who_cross_keep_their_ids():
    def crossing(time):
        near, far = person(150 + 100 * time, 420, 300), person(400 - 40 * time, 300, 150)
        return found(near) if abs(near[2] + near[0] - far[2] - far[0]) < 150 else found(near, far)

    camera = Camera()
    near, far = camera.watch(3.5, crossing)
    assert camera.ids == [1, 2]
    assert near.velocity[0] > 0 > far.velocity[0]


@pytest.mark.parametrize(
    "coats", [[(30, 30, 200), (200, 60, 30)], [(40,) * 3, (210,) * 3]], ids=["colour", "infrared"]
)
def test_appearance_tells_apart_two_who_meet_unseen_and_turn_back(coats):
    camera = Camera()
    for step in range(50):
        apart = 15 + 4 * abs(step - 25)
        boxes = person(320 - apart), person(320 + apart)
        seen = found() if 21 < step < 32 else found(*boxes)
        camera.show(seen, drawn(*zip(boxes, coats, strict=True)))
    first, second = camera.items
    assert camera.ids == [1, 2]
    assert first.box[0] < second.box[0]


def test_a_sudden_change_of_light_breaks_no_track():
    camera = Camera()
    for coat in [(30, 30, 200)] * 20 + [(230, 230, 230)] * 20:
        seen = walker(camera.time)
        camera.show(seen, drawn((seen.boxes[0].tolist(), coat)))
    assert (camera.ids, camera.tracker.ids_given) == ([1], 1)


def test_legs_hidden_for_a_moment_hardly_move_the_feet():
    camera = Camera()
    camera.watch(2, walker)
    left, top, right, _ = walker(camera.time).boxes[0]
    (track,) = camera.show(found((left, top, right, top + 60)))
    assert track.unseen == 0
    assert track.box[3] > 293


def test_a_car_that_flickers_to_truck_is_one_car():
    camera, labels = Camera(), set()
    for step in range(40):
        (track,) = camera.show(found(CAR, label="truck" if step % 3 == 2 else "car"))
        labels.add(track.label)
    assert (labels, track.id) == ({"car"}, 1)


def test_a_pickup_detected_as_both_car_and_truck_is_one_track():
    assert len(Camera().watch(2, found(CAR, CAR, label=["car", "truck"]))) == 1


def test_a_person_never_continues_a_car():
    camera = Camera()
    camera.watch(1, found(CAR, label="car"))
    tracks = camera.watch(0.5, found(CAR))
    assert [(track.id, track.label) for track in tracks] == [(1, "car"), (2, "person")]


def test_only_a_blob_that_travels_gets_an_id():
    camera = Camera()
    branch, mover = camera.watch(
        2, lambda t: found(person(500, 150), person(60 + 70 * t), score=1.0, label="object")
    )
    assert (branch.id, mover.id) == (None, 1)


@pytest.mark.parametrize("unlooked", [None, found(searched=(500, 0, 640, 100))])
def test_not_looking_is_no_evidence_but_nothing_coasts_for_ever(unlooked):
    camera = Camera()
    camera.watch(2, walker)
    (track,) = camera.watch(0.4, unlooked)
    assert (track.lost, track.unseen) == (False, pytest.approx(0.4))
    assert track.box == pytest.approx(person(60 + 70 * 2.3), abs=5)
    assert camera.watch(6, unlooked) == []


def test_a_long_gap_ends_moving_tracks_and_spares_parked_ones():
    camera = Camera()
    camera.watch(4, lambda t: found(CAR, person(60 + 20 * t), label=["car", "person"]))
    camera.time += 600
    camera.watch(0.5, found(CAR, person(140), label=["car", "person"]))
    assert camera.ids == [1, 3]


def test_someone_who_leaves_the_picture_is_forgotten_at_once():
    camera = Camera()
    camera.watch(2, lambda t: found(person(480 + 70 * t)))
    assert camera.watch(0.5, found()) == []


def test_someone_who_comes_in_where_another_just_left_is_someone_else():
    def at(x):
        left, top, right, bottom = person(x, 400, 250)
        return (left, top, min(right, 640), bottom)

    camera = Camera()
    camera.watch(2, lambda t: found(at(560 + 50 * t)))
    camera.watch(0.3, found(at(655), score=0.3))
    camera.watch(1, lambda t: found(at(650 - 80 * (t - 2.3))))
    assert camera.ids == [2]


def test_someone_who_stands_still_is_kept_when_the_gate_closes():
    camera = Camera()
    camera.watch(1.5, found(person(300)))
    (track,) = camera.watch(60, None)
    assert (camera.ids, track.resting) == ([1], True)


@pytest.mark.slow
def test_a_parked_car_keeps_its_id_for_hours_through_headlights_and_passers_by():
    camera, day, glare = Camera(fps=5), car_park(), car_park(light=2.0)
    camera.watch(60, found(CAR, label="car"), day)
    for _ in range(3):
        camera.time += 3600
        assert camera.show(None)[0].resting
        camera.show(found(CAR, label="car"), day)
        camera.watch(20, found(), glare)
        assert camera.ids == [1]
        for x in range(150, 420, 12):
            rest = (max(CAR[0], x), *CAR[1:]) if x < 290 else CAR
            camera.show(found(rest, person(x, 330, 150), label=["car", "person"]), day)
        camera.watch(10, found(CAR, score=0.2, label="car"), day)
    assert [(track.id, track.resting) for track in camera.items] == [(1, True)]


def test_a_parked_car_that_has_gone_asks_for_looks_and_then_ends():
    camera, empty = Camera(), car_park(car=False)
    camera.watch(10, found(CAR, label="car"), car_park())
    assert not camera.show(found(), empty)[0].resting
    assert camera.watch(2, found(), empty)[0].lost
    assert camera.watch(12, None) == []


def test_a_parked_car_drives_off_with_its_id():
    camera = Camera()
    camera.watch(10, found(CAR, label="car"))
    (track,) = camera.watch(
        2, lambda t: found(np.add(CAR, [60 * (t - 10) ** 2, 0] * 2), label="car")
    )
    assert (track.id, track.resting) == (1, False)


def test_someone_who_vanishes_behind_a_parked_car_does_not_stay_for_ever():
    camera = Camera()
    camera.watch(5, found(CAR, person(280, 275, 70), label=["car", "person"]))
    assert len(camera.watch(20, found(CAR, label="car"))) == 1


def test_tracks_follow_a_change_of_resolution():
    camera = Camera()
    camera.watch(2, walker)
    doubled = found(walker(camera.time).boxes[0] * 2, searched=(0, 0, 1280, 960))
    (track,) = camera.show(doubled, size=(1280, 960))
    assert track.id == 1
    assert track.velocity == pytest.approx((140, 0), abs=14)


def vote(camera, *labels, box=CAR):
    for label in labels:
        seen = found(person(50), box, label=["person", "car"])
        tracks = camera.show(seen, opinions=[Opinion(1, "type", label, 0.7)])
    return tracks[1]


def test_an_attribute_needs_agreement_and_then_settles():
    camera = Camera()
    assert vote(camera, "pickup").attributes == {}
    track = vote(camera, "van", "pickup")
    assert (track.attributes["type"].label, track.settled) == ("pickup", ["type"])
    assert camera.items[0].attributes == {}


@pytest.mark.parametrize("labels", [[None] * 5, ["van", "pickup", "jeep", "van", "pickup"]])
def test_an_unsure_vote_settles_on_nothing(labels):
    track = vote(Camera(), *labels)
    assert (track.attributes, track.settled) == ({}, ["type"])


def test_a_close_look_outweighs_distant_ones_that_contradict_it():
    poll = AttributeVote()
    for label, size in [("van", 60), ("van", 65), ("pickup", 110), ("pickup", 130)]:
        poll.add(Opinion(0, "type", label, 0.7), 0, size)
    assert poll.winner.label == "pickup"


def test_a_vote_reopens_when_the_object_has_aged_or_grown():
    both = ["person", "car"]
    aged, grown = Camera(), Camera()
    vote(aged, "van", "van", "van")
    assert aged.watch(20, found(person(50), CAR, label=both))[1].settled == ["type"]
    assert aged.watch(20, found(person(50), CAR, label=both))[1].settled == []
    vote(grown, "van", "van", "van")
    growth = np.array([-20, -10, 20, 10])
    _, car = grown.watch(3, lambda t: found(person(50), CAR + growth * t, label=both))
    assert (car.settled, car.attributes["type"].label) == ([], "van")


@pytest.mark.slow
def test_three_hundred_objects_keep_their_ids():
    camera = Camera()
    grid = [(x, foot) for x in range(20, 620, 30) for foot in range(30, 480, 30)]
    camera.watch(3, lambda t: found(*(person(x + 5 * t, foot, 25) for x, foot in grid)))
    assert camera.ids == list(range(1, 301))


def test_a_storm_of_detections_cannot_grow_the_state():
    camera, rng = Camera(), np.random.default_rng(0)
    for _ in range(12):
        corners = rng.uniform(0, 470, (1500, 2))
        camera.show(found(*np.hstack([corners, corners + 2])))
        assert len(camera.items) <= MOST_TRACKS
    assert camera.tracker.turned_away > 0
    assert len(camera.tracker.snapshot()) < 1_000_000


corners = st.tuples(st.floats(0, 600), st.floats(0, 440), st.floats(0.5, 400), st.floats(0.5, 400))
sightings = st.tuples(corners, st.floats(0, 1), st.sampled_from(["person", "car", "object"]))
frames = st.tuples(
    st.sampled_from([0, 0.03, 0.1, 0.3, 2, 1e5]),
    st.integers(1, 12),
    st.none() | st.lists(sightings, max_size=5),
)


@pytest.mark.slow
@given(st.lists(frames, max_size=10))
def test_any_input_gives_sound_tracks_and_a_snapshot_goes_on_the_same(script):
    tracker, picture, time, ids = Tracker(), car_park(), 0.0, {}
    for interval, repeats, seen in script:
        detections = None
        if seen is not None:
            boxes = [(x, y, min(x + w, 640), min(y + h, 480)) for (x, y, w, h), _, _ in seen]
            detections = found(*boxes, score=[s[1] for s in seen], label=[s[2] for s in seen])
        twin = Tracker.from_snapshot(tracker.snapshot())
        for _ in range(repeats):
            time += interval
            tracks = tracker.update(time, SIZE, detections, picture)
            assert twin.update(time, SIZE, detections, picture) == tracks
            for track in tracks.items:
                left, top, right, bottom = track.box
                assert 0 <= left < right <= 640
                assert 0 <= top < bottom <= 480
                assert track.id is None or ids.setdefault(track.id, track.key) == track.key
            msgspec.msgpack.encode(tracks)
    assert sorted(ids) == list(range(1, tracker.ids_given + 1))


def test_a_foreign_snapshot_is_refused():
    saved = msgspec.msgpack.decode(Tracker().snapshot())
    with pytest.raises(ValueError, match="version 99"):
        Tracker.from_snapshot(msgspec.msgpack.encode(saved | {"version": 99}))
    with pytest.raises(ValueError, match="not a tracker snapshot"):
        Tracker.from_snapshot(b"\xc1")


def bicycle(x):
    return x - 45, 255, x + 45, 320


def test_a_rider_is_one_object_whichever_half_the_detector_shows():
    camera, halves = Camera(), ["person", "bicycle"]
    for step in range(40):
        x = 60 + 13 * step
        shown = [[0, 1], [0], [1], [1]][step // 2 % 4]
        boxes = [(person(x), bicycle(x))[half] for half in shown]
        camera.show(found(*boxes, label=[halves[half] for half in shown]))
    assert [(track.id, track.label, track.rider) for track in camera.items] == [
        (1, "bicycle", True)
    ]
    assert camera.tracker.ids_given == 1


def test_someone_who_walks_past_a_parked_bicycle_does_not_ride_it():
    camera, labels = Camera(), set()
    for _ in range(60):
        seen = found(*walker(camera.time).boxes, bicycle(300), label=["person", "bicycle"])
        labels |= {(track.id, track.label) for track in camera.show(seen) if track.id}
    assert labels == {(1, "person"), (2, "bicycle")}


@pytest.mark.parametrize(("answer", "ids"), [("animal", []), (None, [1])])
def test_a_small_person_who_only_fidgets_needs_the_classifier_s_consent(answer, ids):
    camera, perched = Camera(), person(300, height=45)
    seen = found(perched, score=0.75)
    seen.activity = Activity(as_boxes([295, 270, 305, 285]))
    for _ in range(30):
        asked = camera.items and camera.items[0].doubted
        camera.show(seen, opinions=[Opinion(0, LOOKALIKE, answer, 0.9)] if asked else ())
    assert camera.ids == ids
    assert [track.moved for track in camera.items if track.label == "person"] == [bool(ids)]


def test_who_comes_out_of_a_door_is_not_who_went_in():
    camera = Camera()
    camera.watch(2, walker)
    camera.watch(1.2, found())
    camera.watch(1, lambda t: found(person(190 - 70 * (t - 3.2))))
    assert camera.ids == [2]
