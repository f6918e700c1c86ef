from itertools import pairwise

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from msgspec.structs import replace

from edged.vision.rules.line import LineRule
from harness.walks import Player, alarms, directions, nobody, person, stand, together, walk

WALL = LineRule(name="wall", points=[(0.5, 0.0), (0.5, 1.0)])
GATE = LineRule(name="gate", points=[(0.5, 0.4), (0.5, 0.6)])
STEP = LineRule(name="step", points=[(0.0, 0.5), (1.0, 0.5)])
ZIGZAG = LineRule(name="zigzag", points=[(0.5, 0.0), (0.2, 0.4), (0.8, 0.45), (0.4, 1.0)])
ACROSS = walk((400, 500), (600, 500))
BACK = ACROSS[::-1]

coordinates = st.floats(1, 999).map(lambda value: round(value, 1) + 0.0137)
paths = st.lists(st.tuples(coordinates, coordinates), min_size=2, max_size=12)


def test_an_alarm_says_who_crossed_which_way():
    assert alarms(GATE, ACROSS) == [
        {
            "type": "line",
            "at": 0.6,
            "rule": "gate",
            "direction": "in",
            "counts": {"in": 1, "out": 0},
            "track_id": 1,
            "label": "person",
            "score": 0.8,
            "box": [0.5, 0.4, 0.54, 0.5],
            "attributes": {},
        }
    ]


def test_one_direction_is_reported_and_both_are_counted():
    player = Player(replace(GATE, direction="out"))
    assert [alarm["direction"] for alarm in player.play(ACROSS, BACK, ACROSS)] == ["out"]
    assert player.engine.counts == {"gate": {"in": 2, "out": 1}}


def test_a_jittering_box_does_not_cross():
    jitter = [[person(500 + offset, 500)] for offset in (-12, 12, 3, -8) * 30]
    assert not alarms(GATE, walk((400, 500), (490, 500)), jitter, walk((490, 500), (400, 500)))


def test_jitter_on_the_way_across_is_one_crossing():
    jitter = [[person(500 + offset, 500)] for offset in (-12, 12) * 30]
    assert directions(GATE, stand(450, 500, 1), jitter, stand(550, 500, 1)) == ["in"]


def test_two_unconfirmed_objects_on_opposite_sides_do_not_cross():
    assert not alarms(GATE, stand(450, 500, 0.2, id=None), stand(550, 500, 0.2, key=2, id=None))


def test_traffic_beyond_the_end_does_not_cross():
    assert not alarms(GATE, walk((400, 605), (600, 605), (600, 395), (400, 395)))


def test_crossing_again_after_walking_round_the_end_counts_again():
    lap = walk((400, 500), (600, 500), (600, 700), (400, 700), (400, 500))
    assert directions(GATE, lap, lap) == ["in", "in"]


def test_slipping_through_and_back_round_the_end_is_no_crossing():
    assert not alarms(GATE, walk((400, 595), (505, 595), (505, 605), (400, 605), steps=2))


def test_a_crossing_before_confirmation_counts_once_it_has_an_id():
    (alarm,) = alarms(GATE, walk((400, 500), (600, 500), id=None), stand(600, 500, 1, id=7))
    assert (alarm["at"], alarm["track_id"], alarm["direction"]) == (1.1, 7, "in")


def test_a_track_that_is_never_confirmed_is_not_counted():
    player = Player(GATE)
    assert not player.play(walk((400, 500), (600, 500), id=None), nobody(1))
    assert player.engine.counts["gate"] == {"in": 0, "out": 0}


def test_a_prediction_does_not_cross():
    guess = walk((450, 500), (600, 500), unseen=0.5)
    assert not alarms(GATE, stand(450, 500, 1), guess, stand(450, 500, 1), guess, nobody(1))


@pytest.mark.parametrize(("seconds", "expected"), [(2, ["in"]), (20, [])])
def test_a_hidden_crossing_counts_if_it_was_brief(seconds, expected):
    hidden = stand(500, 500, seconds, unseen=1.0, lost=True)
    assert directions(GATE, stand(450, 500, 1), hidden, stand(550, 500, 1)) == expected


def test_nothing_crosses_while_the_stream_is_cut():
    player = Player(GATE)
    player.play(stand(450, 500, 1))
    player.cut(60)
    assert not player.play(stand(550, 500, 1))


def test_an_object_first_seen_on_the_line_has_not_crossed():
    assert not alarms(GATE, walk((498, 500), (600, 500)))


def test_stopping_just_past_the_line_counts_after_a_second():
    (alarm,) = alarms(GATE, stand(450, 500, 1), stand(510, 500, 3))
    assert alarm["at"] == pytest.approx(2.0, abs=0.11)


def test_vanishing_through_a_door_just_past_the_line_counts():
    assert directions(GATE, walk((400, 500), (510, 500)), nobody(1)) == ["in"]


def test_that_alarm_does_not_wait_for_the_track_to_end():
    guesses = [[person(510, 500, unseen=tenths / 10, lost=True)] for tenths in range(1, 50)]
    found = alarms(GATE, walk((400, 500), (510, 500)), guesses, nobody(1))
    assert [alarm["at"] for alarm in found] == [1.7]


def test_feet_on_the_border_cross_a_line_that_reaches_it():
    assert directions(WALL, walk((400, 1000), (600, 1000))) == ["in"]


def test_the_centre_can_stand_in_for_the_feet():
    path = walk((400, 630), (600, 630))
    assert not alarms(GATE, path)
    assert directions(replace(GATE, anchor="centre"), path) == ["in"]


def test_a_box_that_loses_and_regains_its_legs_has_not_moved():
    whole, half = stand(300, 525, 2), stand(300, 475, 5, height=50)
    assert not alarms(STEP, whole, half, whole, half, nobody(1))
    assert not alarms(STEP, half, whole, half, whole)


def test_walking_on_with_hidden_legs_still_crosses():
    away = walk((300, 475), (300, 380), height=50)
    assert directions(STEP, stand(300, 525, 1), away) == ["in"]


def test_walking_at_an_eye_level_camera_crosses():
    nearer = [[person(300, 400 + h, height=h, width=0.4 * h)] for h in range(60, 200, 12)]
    assert directions(STEP, nearer, nearer[::-1]) == ["out", "in"]


def test_it_crosses_even_if_swinging_limbs_keep_the_width_the_same():
    nearer = [[person(300, 340 + h, height=h, width=60)] for h in range(100, 240, 4)]
    assert directions(STEP, nearer) == ["out"]
    assert directions(STEP, nearer[::-1]) == ["in"]


def test_a_change_of_resolution_leaves_the_line_in_place():
    player = Player(GATE)
    player.play(stand(450, 500, 1))
    player.size = (2000, 1500)
    large = {"width": 80, "height": 150}
    assert not player.play(stand(900, 750, 1, **large))
    (alarm,) = player.play(stand(1100, 750, 1, **large))
    assert alarm["box"] == [0.53, 0.4, 0.57, 0.5]


def test_a_crowd_is_counted_one_by_one():
    crowd = together(*(walk((400, 3 * key), (600, 3 * key), key=key) for key in range(1, 301)))
    assert sorted(alarm["track_id"] for alarm in alarms(WALL, crowd)) == list(range(1, 301))


@given(paths, st.sampled_from([WALL, ZIGZAG]), st.integers(1, 10))
@example([(100, 400), (900, 400)], ZIGZAG, 1)  # exactly through a corner
def test_crossings_of_a_line_that_splits_the_picture_alternate(path, rule, steps):
    found = directions(rule, walk((20, 500), *path, (980, 500), steps=steps))
    assert found[0] == found[-1] == "in"
    assert all(first != second for first, second in pairwise(found))


@given(paths, st.sampled_from([GATE, ZIGZAG]))
def test_swapping_the_points_swaps_the_directions(path, rule):
    swapped = directions(replace(rule, points=rule.points[::-1]), walk(*path))
    assert directions(rule, walk(*path)) == [{"in": "out", "out": "in"}[way] for way in swapped]


@given(paths)
def test_a_corner_in_a_straight_line_changes_nothing(path):
    split = replace(GATE, points=[(0.5, 0.4), (0.5, 0.5), (0.5, 0.5), (0.5, 0.6)])
    assert alarms(split, walk(*path)) == alarms(GATE, walk(*path))


def test_a_rule_that_only_counts_raises_no_alarm():
    player = Player(LineRule(name="door", points=[(0.5, 0), (0.5, 1)], alarm=False))
    assert player.play(walk((300, 500), (700, 500))) == []
    assert player.engine.counts == {"door": {"in": 1, "out": 0}}
