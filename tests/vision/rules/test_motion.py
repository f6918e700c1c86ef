"""Rules and what moves, stands, rides or has no name yet."""

import pytest

from edged.vision.rules.line import LineRule
from edged.vision.rules.object import ObjectRule
from edged.vision.rules.occupancy import OccupancyRule
from edged.vision.rules.zone import ZoneRule
from harness.walks import Player, alarms, nobody, person, stand, walk

LINE = [(0.5, 0.1), (0.5, 0.9)]
AREA = [(0.2, 0.2), (0.8, 0.2), (0.8, 0.8), (0.2, 0.8)]
UNNAMED = {"label": "object", "by_motion": True}
CARS = {"type": ["car"]}


@pytest.mark.parametrize(
    ("moving", "passing", "parked"), [(True, 1, 0), (False, 0, 1), ("any", 1, 1)]
)
@pytest.mark.parametrize("kind", [ZoneRule, OccupancyRule])
def test_moving_chooses_between_what_passes_and_what_is_parked(kind, moving, passing, parked):
    rule = kind(name="yard", points=AREA, moving=moving)
    assert len(alarms(rule, walk((300, 500), (700, 500), steps=20))) == passing
    assert len(alarms(rule, stand(500, 500, 2, moved=False, still=60))) == parked


def test_a_crossing_waits_for_the_name_however_late_that_comes():
    rule = LineRule(name="gate", points=LINE, labels=["person"])
    unnamed = walk((400, 500), (600, 500), **UNNAMED) + stand(600, 500, 20, **UNNAMED)
    assert alarms(rule, unnamed, nobody(1)) == []
    assert alarms(rule, unnamed, stand(600, 500, 1, label="car")) == []
    (alarm,) = alarms(rule, unnamed, stand(600, 500, 1))
    assert (alarm["label"], alarm["direction"]) == ("person", "in")


def test_a_waiting_alarm_is_dropped_when_the_name_is_not_the_rule_s():
    rule = ObjectRule(name="any", labels=["person"], on_motion=True)
    assert alarms(rule, stand(500, 500, 1, **UNNAMED), stand(500, 500, 5, label="cat")) == []


def test_an_arrival_waits_a_little_for_a_name():
    rule = ObjectRule(name="any")
    (named,) = alarms(rule, stand(500, 500, 2, **UNNAMED), stand(500, 500, 2))
    (unnamed,) = alarms(rule, stand(500, 500, 9, **UNNAMED), stand(500, 500, 2))
    assert (named["label"], named["at"]) == ("person", 2.0)
    assert (unnamed["label"], unnamed["at"]) == ("object", 3.0)


@pytest.mark.parametrize(
    ("labels", "reported"),
    [([], ["bicycle"]), (["person"], ["person"]), (["bicycle"], ["bicycle"]), (["car"], [])],
)
def test_a_rider_is_reported_as_what_the_rule_asks_for(labels, reported):
    ride = walk((400, 500), (600, 500), label="bicycle", rider=True)
    raised = alarms(LineRule(name="gate", points=LINE, labels=labels), ride)
    assert [alarm["label"] for alarm in raised] == reported


def test_a_passing_car_is_reported_before_it_leaves_with_the_frame_that_shows_it_largest():
    player = Player(ObjectRule(name="any"), refinements=CARS)
    sizes = [60, 100, 200, 190, 150, 120, 100, 90, 80, 70]
    wanted, raised = [], []
    for step, side in enumerate(sizes):
        car = person(250 + 70 * step, 600, width=side, height=side, label="car", velocity=(700, 0))
        raised += player.play([[car]])
        wanted.append(player.engine.picture_times)
    (alarm,) = raised
    assert (alarm["at"], alarm["picture_time"]) == (0.5, 0.2)
    assert alarm["box"] == pytest.approx([0.29, 0.4, 0.49, 0.6])
    assert wanted[:6] == [[0.0], [0.1], [0.2], [0.2], [0.2], []]
