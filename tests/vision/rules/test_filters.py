import subprocess
import sys
from datetime import date, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from edged.config.rules import DatedHours, Schedule, WeeklyHours
from edged.vision.rules.engine import RuleEngine
from edged.vision.rules.line import LineRule
from edged.vision.rules.loiter import LoiterRule
from edged.vision.rules.object import ObjectRule
from edged.vision.rules.occupancy import OccupancyRule
from edged.vision.rules.schedule import Timetable
from edged.vision.rules.zone import ZoneRule
from edged.vision.tracks import Attribute
from harness.walks import NOON, Player, alarms, nobody, stand, together, walk

RIGHT = [(0.5, 0.0), (1.0, 0.0), (1.0, 1.0), (0.5, 1.0)]
LINE = LineRule(name="line", points=[(0.5, 0.0), (0.5, 1.0)])
STANDING = [
    LoiterRule(name="loiter", points=RIGHT, seconds=1),
    ZoneRule(name="zone", points=RIGHT, direction="in"),
    OccupancyRule(name="occupancy", points=RIGHT),
    ObjectRule(name="object"),
]
RULES = [LINE, *STANDING]
PICKUP = {"type": Attribute("Pickup", 0.7)}
AFTERNOON = Schedule(weekly=[WeeklyHours(hours="12:01-18:00")])

every_rule = pytest.mark.parametrize("rule", RULES, ids=lambda rule: rule.name)


def arrive(**fields):
    return walk((400, 500), (600, 500), **fields) + stand(600, 500, 5, **fields)


@every_rule
@pytest.mark.parametrize(
    ("filters", "track", "count"),
    [
        ({}, {}, 1),
        ({}, {"id": None}, 0),
        ({"labels": ["car"]}, {}, 0),
        ({"labels": ["car"]}, {"label": "car"}, 1),
        ({}, {"label": "object"}, 1),
        ({"labels": ["car"]}, {"label": "object"}, 0),
        ({"labels": ["car"], "on_motion": True}, {"label": "object"}, 1),
        ({"attributes": {"type": ["van"]}}, {"label": "object"}, 0),
        ({"attributes": {"type": ["van"]}, "on_motion": True}, {"label": "object"}, 1),
        ({"min_score": 0.9}, {}, 0),
        ({"min_height": 0.11}, {}, 0),
        ({"max_height": 0.09}, {}, 0),
        ({"min_width": 0.05}, {}, 0),
        ({"max_width": 0.03}, {}, 0),
        ({"min_score": 0.8, "min_height": 0.09, "max_width": 0.05}, {}, 1),
        ({"attributes": {"type": ["van", "PICKUP"]}}, {"attributes": PICKUP}, 1),
        ({"attributes": {"type": ["van"]}, "if_no_attribute": "alarm"}, {"attributes": PICKUP}, 0),
        ({"attributes": {"type": ["van"]}}, {}, 0),
        ({"attributes": {"type": ["van"]}, "if_no_attribute": "alarm"}, {}, 1),
        ({"schedule": AFTERNOON}, {}, 0),
    ],
)
def test_filters_apply_to_every_rule(rule, filters, track, count):
    assert len(alarms(replace(rule, **filters), arrive(**track), nobody(3))) == count


@every_rule
def test_an_alarm_waits_for_its_attribute(rule):
    rule = replace(rule, attributes={"type": ["pickup"]})
    (alarm,) = alarms(rule, walk((400, 500), (600, 500)), stand(600, 500, 3, attributes=PICKUP))
    assert alarm["attributes"] == {"type": {"label": "Pickup", "score": 0.7}}


@pytest.mark.parametrize("rule", [LINE, *STANDING[:2], STANDING[3]], ids=lambda rule: rule.name)
@pytest.mark.parametrize("ending", ["track", "stream", "file"])
def test_an_ending_during_the_wait_does_not_lose_the_alarm(rule, ending):
    rule = replace(rule, attributes={"type": ["van"]}, attribute_wait=9, if_no_attribute="alarm")
    player = Player(rule)
    assert not player.play(walk((400, 500), (600, 500)), stand(600, 500, 1))
    if ending == "stream":
        player.cut(60)
    rest = stand(600, 500, 0.1) if ending == "file" else nobody(3)
    assert len(player.play(rest, last=ending == "file")) == 1


@pytest.mark.parametrize(
    ("then", "at", "attributes"),
    [
        (stand(500, 500, 9, label="car", attributes=PICKUP), 1.0, ["type"]),
        (stand(500, 500, 9, label="car", settled=["type"]), 1.0, []),
        (stand(500, 500, 9, label="car"), 5.0, []),
        (stand(500, 500, 9, label="car", unseen=1.0, lost=True), 1.0, []),
        (nobody(9), 1.0, []),
    ],
    ids=["classified", "unsure", "too small", "lost", "gone"],
)
def test_a_vehicles_arrival_waits_to_say_what_it_is_and_a_persons_does_not(then, at, attributes):
    player = Player(refinements={"type": ["car"]})
    first = together(stand(500, 500, 1, label="car"), stand(100, 500, 1, key=2))
    found = [(a["label"], a["at"], list(a["attributes"])) for a in player.play(first, then)]
    assert found == [("person", 0.0, []), ("car", at, attributes)]


@pytest.mark.parametrize("rule", STANDING[:2] + STANDING[3:], ids=lambda rule: rule.name)
@pytest.mark.parametrize(
    ("seconds", "before", "after", "count"),
    [
        (7, {}, stand(900, 500, 5, key=2), 0),
        (7, {}, together(stand(900, 500, 5, key=2), stand(700, 500, 5, key=3)), 1),
        (60, {}, stand(900, 500, 5, key=2), 1),
        (7, {}, nobody(3) + stand(900, 500, 5, key=2), 1),
        (7, {}, stand(900, 950, 5, key=2, label="dog"), 1),
        (7, {"velocity": (-300.0, 0.0)}, stand(900, 500, 5, key=2), 1),
        (7, {"label": "car"}, stand(900, 500, 5, key=2, label="car"), 1),
        (7, {}, together(stand(900, 500, 5, key=2), stand(600, 500, 5, resting=True, unseen=9)), 1),
    ],
    ids=["moved", "joined", "long", "later", "other kind", "leaving", "driving", "still there"],
)
def test_after_a_gap_only_a_newcomer_raises_an_alarm(rule, seconds, before, after, count):
    player = Player(rule)
    assert len(player.play(stand(600, 500, 2, **before))) == 1
    player.cut(seconds)
    assert len(player.play(after)) == count


def test_a_cooldown_silences_alarms_but_not_counts():
    player = Player(replace(LINE, cooldown=2.5))
    found = player.play(walk(*[(400, 500), (600, 500)] * 3))
    assert [alarm["at"] for alarm in found] == [0.6, 3.6]
    assert player.engine.counts == {"line": {"in": 3, "out": 2}}


def test_a_camera_without_rules_reports_each_object_once():
    found = Player().play(together(stand(100, 500, 9), stand(300, 500, 9, key=2, label="car")))
    assert [(a["type"], a["label"]) for a in found] == [("object", "person"), ("object", "car")]


@pytest.mark.parametrize("rule", STANDING, ids=lambda rule: rule.name)
def test_someone_already_there_raises_the_alarm_on_arming(rule):
    resting = stand(600, 500, 70, unseen=5.0, resting=True)
    assert [
        alarm["at"] for alarm in alarms(replace(rule, schedule=AFTERNOON), arrive(), resting)
    ] == [60]


@every_rule
def test_a_plainly_wrong_clock_arms_the_rule(rule):
    assert len(Player(replace(rule, schedule=AFTERNOON), wall_time=0.0).play(arrive())) == 1


def armed(schedule, moment):
    return Timetable(schedule, "Europe/Berlin").is_armed(datetime.fromisoformat(moment).timestamp())


@pytest.mark.parametrize(
    ("moment", "expected"),
    [
        ("2026-06-05T21:59:59+02:00", False),
        ("2026-06-05T22:00:00+02:00", True),
        ("2026-06-06T05:59:59+02:00", True),  # Saturday, in the span that started on Friday
        ("2026-06-06T06:00:00+02:00", False),
        ("2026-06-06T23:00:00+02:00", False),
        ("2026-06-05T03:00:00+02:00", False),
        ("2026-01-09T22:00:00+01:00", True),
        ("2026-12-25T23:00:00+01:00", False),  # a Friday, but an exception
        ("2026-12-26T03:00:00+01:00", False),
        ("2026-12-27T12:00:00+01:00", True),
    ],
)
def test_weekly_hours_run_across_midnight_and_give_way_to_dates(moment, expected):
    schedule = Schedule(
        weekly=[WeeklyHours(days=["fri"], hours="22:00-06:00")],
        exceptions=[
            DatedHours(date=date(2026, 12, 25)),
            DatedHours(date=date(2026, 12, 27), hours=["00:00-24:00"]),
        ],
    )
    assert armed(schedule, moment) is expected


@pytest.mark.parametrize(
    ("hours", "moment", "expected"),
    [
        ("22:00-06:00", "2026-03-29T05:59:00+02:00", True),
        ("22:00-06:00", "2026-03-29T06:00:00+02:00", False),
        ("02:30-06:00", "2026-03-29T01:59:00+01:00", False),  # 02:30 never comes
        ("02:30-06:00", "2026-03-29T03:00:00+02:00", True),
        ("22:00-02:30", "2026-03-29T03:00:00+02:00", False),
        ("22:00-02:30", "2026-10-25T02:45:00+02:00", True),  # 02:30 comes twice
        ("22:00-02:30", "2026-10-25T02:30:00+01:00", False),
        ("02:30-06:00", "2026-10-25T02:10:00+01:00", True),
    ],
)
def test_daylight_saving_leaves_no_hole(hours, moment, expected):
    assert armed(Schedule(weekly=[WeeklyHours(hours=hours)]), moment) is expected


def test_a_schedule_can_have_its_own_time_zone():
    schedule = Schedule(weekly=[WeeklyHours(hours="09:00-10:00")], timezone="Asia/Kolkata")
    assert armed(schedule, "2026-06-01T09:30:00+05:30")
    assert not armed(schedule, "2026-06-01T09:30:00+02:00")


def test_a_schedule_of_exceptions_alone_is_armed_on_other_days():
    schedule = Schedule(exceptions=[DatedHours(date=date(2026, 6, 1))])
    assert not armed(schedule, "2026-06-01T12:00:00+02:00")
    assert armed(schedule, "2026-06-02T12:00:00+02:00")


@given(st.integers(0, 366 * 86400))
def test_day_and_night_cover_every_moment_once(seconds):
    day, night = (
        Timetable(Schedule(weekly=[WeeklyHours(hours=hours)]), "America/New_York")
        for hours in ("06:00-22:00", "22:00-06:00")
    )
    assert day.is_armed(NOON + seconds) != night.is_armed(NOON + seconds)


@given(
    st.lists(st.tuples(st.integers(0, 1000), st.integers(0, 1000)), min_size=2, max_size=8),
    st.integers(0, 70),
)
def test_a_restart_from_a_snapshot_changes_nothing(path, restart_at):
    frames = walk(*path) + nobody(3)
    player = Player(*RULES)
    found = player.play(frames[:restart_at])
    snapshot, player.engine = player.engine.snapshot(), RuleEngine(RULES)
    player.engine.restore(snapshot)
    assert found + player.play(frames[restart_at:]) == Player(*RULES).play(frames)


def test_nothing_is_remembered_of_those_who_have_left():
    player = Player(*RULES)
    sizes = []
    for key in range(1, 21):
        player.play(arrive(key=key), nobody(5))
        sizes.append(len(player.engine.snapshot()))
    assert sizes[-1] == sizes[0]


def test_reading_a_config_imports_the_rule_types_but_not_opencv():
    code = "import sys, edged.config.load; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "edged.vision.rules.line" in modules
    assert "cv2" not in modules
