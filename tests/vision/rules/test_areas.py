import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from edged.vision.rules.loiter import LoiterRule
from edged.vision.rules.occupancy import OccupancyRule
from edged.vision.rules.zone import ZoneRule
from harness.walks import Player, alarms, directions, nobody, person, stand, together, walk

SQUARE = [(0.3, 0.3), (0.7, 0.3), (0.7, 0.7), (0.3, 0.7)]
LOITER = LoiterRule(name="porch", points=SQUARE, seconds=5)
ZONE = ZoneRule(name="yard", points=SQUARE)
CROWDED = OccupancyRule(name="lift", points=SQUARE, limit=1)


def inside(seconds, **fields):
    return stand(500, 500, seconds, **fields)


def outside(seconds, **fields):
    return stand(200, 500, seconds, **fields)


def hidden(seconds):
    return inside(seconds, unseen=1.0, lost=True)


def pair(seconds):
    return together(inside(seconds), stand(600, 600, seconds, key=2))


def times(rule, *parts):
    return [alarm["at"] for alarm in alarms(rule, *parts)]


def test_loitering_raises_one_alarm_on_time():
    (alarm,) = alarms(LOITER, outside(1), inside(60))
    assert (alarm["type"], alarm["at"], alarm["seconds"]) == ("loiter", 6.0, 5.0)


def test_a_short_stay_is_not_loitering():
    assert not alarms(LOITER, inside(4.9), outside(10), inside(4.9), hidden(10), nobody(10))


def test_time_before_confirmation_counts():
    assert times(LOITER, inside(1, id=None), inside(9)) == [5.0]


def test_someone_who_rests_unlooked_at_is_reported_on_time():
    assert times(LOITER, inside(1), inside(20, unseen=3.0, resting=True)) == [5.0]


@pytest.mark.parametrize("gap", [outside(1.5), hidden(1.5)])
def test_a_short_absence_is_forgiven(gap):
    assert times(LOITER, inside(3), gap, inside(3), gap, inside(9)) == [5.0]


def test_a_long_occlusion_stops_the_clock_but_not_the_visit():
    assert times(LOITER, inside(3), hidden(4), inside(3), hidden(4), inside(9)) == [9.1]


def test_each_visit_has_its_own_alarm():
    assert times(LOITER, inside(6), outside(3), inside(6)) == [5.0, 14.0]


def test_a_new_track_in_the_same_place_goes_on_with_the_visit():
    found = alarms(LOITER, inside(3), nobody(1), inside(3, key=2), nobody(1), inside(9, key=3))
    assert [(alarm["at"], alarm["track_id"]) for alarm in found] == [(5.0, 2)]


def test_a_new_track_elsewhere_is_a_new_visit():
    assert times(LOITER, inside(3), nobody(1), stand(650, 650, 9, key=2)) == [9.0]


@pytest.mark.parametrize(
    ("label", "expected"), [("person", [2.0]), ("car", [4.0]), ("dog", []), ("object", [2.0])]
)
def test_each_label_can_have_its_own_limit(label, expected):
    rule = replace(LOITER, on_motion=True, seconds={"person": 2.0, "car": 4.0})
    assert times(rule, inside(9, label=label)) == expected


def test_a_cut_stream_is_not_time_spent_loitering():
    player = Player(LOITER)
    player.play(inside(3))
    player.cut(100)
    assert [alarm["seconds"] for alarm in player.play(inside(1))] == []
    assert [alarm["seconds"] for alarm in player.play(inside(2))] == [5.0]


def test_after_a_cut_neither_those_who_stayed_nor_those_who_left_raise_alarms():
    player = Player(ZONE, LOITER, CROWDED)
    assert len(player.play(pair(6))) == 5
    player.cut(100)
    assert not player.play(inside(10, key=3))
    assert player.engine.occupancy == {"yard": 1, "porch": 1, "lift": 1}


def test_a_zone_reports_entering_and_leaving():
    entered, left = alarms(ZONE, outside(1), inside(3), outside(3))
    assert (entered["at"], entered["direction"]) == (1.0, "in")
    assert (left["at"], left["direction"], left["seconds"]) == (6.0, "out", 3.0)


@pytest.mark.parametrize("way", ["in", "out"])
def test_a_zone_can_report_one_direction(way):
    assert directions(replace(ZONE, direction=way), inside(1), nobody(3)) == [way]


def test_jitter_on_the_edge_neither_enters_nor_leaves():
    jitter = [[person(300 + offset, 500)] for offset in (-4, 4) * 50]
    assert not alarms(ZONE, jitter)
    assert directions(ZONE, inside(1), jitter) == ["in"]


def test_a_dash_through_a_zone_before_confirmation_is_reported():
    assert directions(ZONE, inside(0.1, id=None), outside(3)) == ["in", "out"]


def test_the_hollow_of_a_concave_zone_is_outside():
    cup = [(0.1, 0.1), (0.3, 0.1), (0.3, 0.7), (0.7, 0.7), (0.7, 0.1), (0.9, 0.1), (0.9, 0.9)]
    rule = replace(ZONE, points=[*cup, (0.1, 0.9)])
    assert not alarms(rule, inside(1))
    assert directions(rule, outside(1)) == ["in"]


@pytest.mark.parametrize("feet", [(750, 1000), (750, 1040), (1000, 1000), (1000, 700)])
def test_feet_on_the_very_edge_of_the_picture_are_inside(feet):
    corner = replace(ZONE, points=[(0.5, 0.5), (1.0, 0.5), (1.0, 1.0), (0.5, 1.0)])
    assert directions(corner, stand(*feet, 1, height=600)) == ["in"]
    assert not alarms(corner, stand(490, 1000, 1))


def test_a_tall_person_can_enter_a_thin_zone():
    strip = replace(ZONE, points=[(0.1, 0.89), (0.9, 0.89), (0.9, 0.91), (0.1, 0.91)])
    assert directions(strip, stand(500, 900, 1, height=800)) == ["in"]


def test_occupancy_raises_one_alarm_each_time_the_limit_is_passed():
    found = alarms(CROWDED, inside(2), pair(9), inside(1), pair(2), inside(5), pair(2))
    assert [(a["at"], a["count"], a["limit"]) for a in found] == [(3.0, 2, 1), (20.0, 2, 1)]
    assert found[0]["track_id"] == 2


def test_occupancy_is_armed_again_after_the_picture_was_empty():
    assert times(CROWDED, pair(2), nobody(9), pair(2)) == [1.0, 12.0]


def test_one_leaving_as_another_comes_is_not_a_crowd():
    swap = together(outside(5), inside(5, key=2))
    assert not alarms(replace(CROWDED, seconds=0), inside(2), swap)


def test_someone_who_comes_back_under_a_new_id_is_not_a_crowd():
    assert not alarms(CROWDED, inside(2), together(hidden(5), stand(600, 600, 5, key=2)))


def test_the_count_bridges_a_short_occlusion():
    player = Player(CROWDED)
    player.play(inside(1), hidden(1))
    assert player.engine.occupancy == {"lift": 1}
    player.play(hidden(2))
    assert player.engine.occupancy == {"lift": 0}


@given(st.lists(st.tuples(st.integers(0, 1000), st.integers(0, 1000)), min_size=2, max_size=12))
def test_every_entry_is_followed_by_one_exit_and_nothing_is_left_behind(path):
    player = Player(ZONE)
    found = [alarm["direction"] for alarm in player.play(walk(*path, steps=15), nobody(3))]
    assert found == ["in", "out"] * (len(found) // 2)
    assert player.engine.occupancy == {"yard": 0}
