"""Arming: against schedules, through an exit delay, and across a restart."""

import json
import time
from datetime import date

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edged.config.camera import Camera
from edged.config.rules import DatedHours, Schedule, WeeklyHours
from edged.config.schema import Config
from edged.core.errors import EdgedError
from edged.core.frame import ArmCommand
from edged.core.state_file import StateFiles
from edged.daemon.arming import FILE_NAME, Arming
from edged.daemon.control import ask
from edged.vision.rules.object import ObjectRule
from edged.vision.rules.schedule import Timetable, rule_is_armed
from harness.daemon import edged
from harness.times import ZONE, at
from harness.toy_graph import draw_clip, toy_camera

NIGHTS = Schedule(weekly=[WeeklyHours(hours="22:00-06:00")])
CONFIG = Config(cameras={name: Camera(source="a.mp4") for name in ("front", "back")})


@pytest.mark.parametrize(
    ("armed", "since", "moment", "expected"),
    [
        (False, "2030-03-01 23:00", "2030-03-02 05:59", False),
        (False, "2030-03-01 23:00", "2030-03-02 22:00", True),
        (False, "2030-03-01 12:00", "2030-03-01 22:00", True),
        (True, "2030-03-01 12:00", "2030-03-01 21:00", True),
        (True, "2030-03-01 12:00", "2030-03-02 06:00", False),
    ],
)
def test_an_order_holds_until_the_schedule_next_changes(armed, since, moment, expected):
    order = ArmCommand(armed, at(since))
    assert rule_is_armed(order, Timetable(NIGHTS, ZONE), at(moment)) is expected
    assert rule_is_armed(order, None, at(moment)) is armed


def test_a_change_may_be_far_off_or_never_come():
    holiday = Schedule(exceptions=[DatedHours(date=date(2031, 12, 25))])
    assert Timetable(holiday, ZONE).next_change(at("2030-03-01")) == at("2031-12-25")
    assert Timetable(Schedule(), ZONE).next_change(at("2030-03-01")) == float("inf")


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    spans=st.lists(st.tuples(st.integers(0, 23), st.integers(0, 24)), min_size=1, max_size=2),
    days=st.lists(st.sampled_from(["mon", "sat", "sun"]), unique=True),
    start=st.sampled_from(["2030-03-30", "2030-10-26"]),  # the clocks change on the next day
    hours=st.integers(0, 48),
)
def test_the_next_change_is_the_first(spans, days, start, hours):
    weekly = [WeeklyHours(days=days, hours=f"{a:02}:00-{b:02}:00") for a, b in spans]
    timetable, after = Timetable(Schedule(weekly=weekly), ZONE), at(start) + hours * 3600 + 1
    before = timetable.is_armed(after)
    later = (after - 1 + 3600 * step for step in range(1, 8 * 24))
    first = next((moment for moment in later if timetable.is_armed(moment) != before), float("inf"))
    assert timetable.next_change(after) == first


def states(arming, seconds_later=0):
    now = time.monotonic() + seconds_later
    arming.review(now)
    return [arming.describe(name, now)["armed"] for name in CONFIG.cameras]


def test_an_exit_delay_survives_a_restart_and_leaves_armed_cameras_armed(tmp_path):
    arming = Arming(CONFIG, StateFiles(tmp_path))
    arming.command(False, "front", None)
    arming.command(True, None, 600)
    arming.close()
    arming = Arming(CONFIG, StateFiles(tmp_path))
    assert states(arming) == [False, True]
    assert 500 < arming.describe("front", time.monotonic())["arming_in"] <= 600
    assert states(arming, 601) == [True, True]


def test_disarming_cancels_an_exit_delay(tmp_path):
    arming = Arming(CONFIG, StateFiles(tmp_path))
    arming.command(False, None, None)
    arming.command(True, None, 30)
    arming.command(False, "back", None)
    assert states(arming, 31) == [True, False]


def test_an_order_that_has_lapsed_does_not_silence_a_later_rule(tmp_path):
    def config(schedule):
        front = Camera(source="a.mp4", rules=[ObjectRule(name="seen", schedule=schedule)])
        return Config(cameras=CONFIG.cameras | {"front": front})

    order = {"armed": False, "since": time.time() - 2 * 86400}
    (tmp_path / FILE_NAME).write_text(json.dumps({"version": 1, "node": {"order": order}}))
    Arming(config(NIGHTS), StateFiles(tmp_path)).close()
    assert states(Arming(config(None), StateFiles(tmp_path))) == [True, False]


@pytest.mark.parametrize("content", ["", '{"version": 2}', "[1]"])
def test_an_unreadable_file_leaves_the_rules_armed_and_says_so(tmp_path, content):
    (tmp_path / FILE_NAME).write_text(content)
    arming = Arming(CONFIG, StateFiles(tmp_path))
    assert states(arming) == [True, True]
    assert FILE_NAME in arming.warning


def test_a_file_of_version_1_opens(tmp_path):
    stored = '{"version":1,"node":{},"cameras":{"back":{"order":{"armed":false,"since":1.79e9}}}}'
    (tmp_path / FILE_NAME).write_text(stored)
    assert states(Arming(CONFIG, StateFiles(tmp_path))) == [True, False]


@pytest.mark.slow
def test_a_disarmed_camera_counts_and_is_silent_also_after_a_restart(tmp_path, start):
    rule = {"name": "gate", "type": "line", "points": [[0.5, 0], [0.5, 1]]}
    camera = toy_camera(draw_clip(tmp_path / "clip.mp4", frames=40), rules=[rule], tamper=False)
    config = {"detector": "motion", "cameras": {"yard": camera}}

    def crossings(status):
        return status["cameras"]["yard"]["readings"].get("counts", {}).get("gate", {}).get("in", 0)

    def alarms():
        return [event for event in ask(daemon.state_dir, "recent") if event["type"] == "line"]

    daemon = start(config)
    daemon.wait_healthy()
    assert edged("disarm", "yard", "yrad", "--state-dir", daemon.state_dir).returncode == 2
    assert ask(daemon.state_dir, "status")["armed"]
    disarmed = edged("disarm", "yard", "--state-dir", daemon.state_dir)
    assert disarmed.stdout == "yard: disarmed from the command line until the next order\n"
    daemon.stop()
    daemon = start(config)
    assert not daemon.wait_for(lambda status: crossings(status) >= 1)["armed"]
    assert not alarms()
    for arguments in ({"armed": "yes"}, {"armed": True, "camera": "x"}, {"delay": 1}):
        with pytest.raises(EdgedError, match=r"wrong arguments|no camera"):
            ask(daemon.state_dir, "arm", **arguments)
    armed = edged("arm", "--delay", "1s", "--state-dir", daemon.state_dir)
    assert armed.stdout == "yard: armed in 1 s\n"
    daemon.wait_for(lambda status: status["armed"] and alarms())
