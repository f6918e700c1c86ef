"""What looks armed is armed, and doubt about the disk or the clock ends armed."""

import errno
import json
import os
import time

import pytest

from edged.cli.control import in_full
from edged.config.camera import Camera
from edged.config.rules import Schedule, WeeklyHours
from edged.config.schema import Config
from edged.core import state_file
from edged.core.state_file import StateFiles
from edged.daemon.arming import FILE_NAME, Arming
from edged.vision.rules.object import ObjectRule
from harness.times import ZONE, at

NIGHT = ObjectRule(name="night", schedule=Schedule(weekly=[WeeklyHours(hours="22:00-06:00")]))
ALWAYS = ObjectRule(name="always")


@pytest.fixture
def set_clock(monkeypatch):
    return lambda text: monkeypatch.setattr(time, "time", lambda: at(text))


@pytest.fixture
def notes():
    return []


@pytest.fixture
def boot(tmp_path, notes):
    def boot(*rules):
        config = Config(cameras={"yard": Camera(source="a.mp4", rules=list(rules))}, timezone=ZONE)
        return Arming(
            config, StateFiles(tmp_path), lambda kind, _, source, **__: notes.append((kind, source))
        )

    return boot


def yard(arming):
    arming.review(time.monotonic())
    return arming.describe("yard", time.monotonic())


def test_a_schedule_that_arms_one_rule_does_not_pass_for_all(boot, set_clock, notes):
    set_clock("2030-03-01 12:00")
    arming = boot(NIGHT, ALWAYS)
    assert (yard(arming)["arming_state"], yard(arming)["silenced"]) == ("partly armed", [])
    arming.command(False, "yard", None, "mqtt")
    arming.command(False, "yard", None, "mqtt")
    assert yard(arming)["arming_until"] == "2030-03-01T21:00:00.000Z"
    set_clock("2030-03-01 22:00")
    assert yard(arming)["silenced"] == ["always"]
    assert in_full(yard(arming)) == (
        "partly armed (always: disarmed over MQTT until the next order; "
        "night: armed by schedule until 2030-03-02 06:00 CET)"
    )
    assert notes == [("disarmed", "mqtt"), ("armed", "schedule")]


def test_an_order_to_arm_runs_on_into_the_schedule(boot, set_clock):
    set_clock("2030-03-01 12:00")
    arming = boot(NIGHT)
    arming.command(True, None, None, "cli")
    assert in_full(yard(arming)) == "armed from the command line until 2030-03-02 06:00 CET"


@pytest.mark.parametrize("restart", [False, True])
def test_a_disarm_from_the_future_is_dropped(boot, set_clock, notes, restart):
    set_clock("2040-03-01 23:00")
    arming = boot(NIGHT, ALWAYS)
    arming.command(False, None, None)
    if restart:
        arming.close()
    set_clock("2030-03-01 23:00")
    arming = boot(NIGHT, ALWAYS) if restart else arming
    assert yard(arming)["arming_state"] == "armed"
    assert ("on_schedule", "doubt") in notes


@pytest.mark.parametrize("clock", ["1970-01-02 12:00", "2029-01-01 12:00", "2040-03-01 12:00"])
def test_an_order_to_arm_outlasts_the_setting_of_the_clock(boot, set_clock, clock):
    set_clock(clock)
    arming = boot(NIGHT)
    arming.command(True, None, None)
    set_clock("2030-03-01 12:00")
    assert yard(arming)["arming_until"] == "2030-03-02T05:00:00.000Z"
    assert yard(arming)["armed"]


@pytest.mark.parametrize("room_in_the_old_file", [True, False])
def test_arming_on_a_full_disk_comes_back_armed(boot, set_clock, monkeypatch, room_in_the_old_file):
    def fail():
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    def open_whole(_path, draft):
        draft.write_bytes(b"")
        fail()

    def empty_and_fail(file, _data):
        file.path.write_bytes(b"")
        fail()

    set_clock("2030-03-01 12:00")
    arming = boot(NIGHT, ALWAYS)
    arming.command(False, None, None)
    arming.close()
    with monkeypatch.context() as patch:
        patch.setattr(state_file, "open_whole", open_whole)
        if not room_in_the_old_file:
            patch.setattr(state_file.StateFile, "_overwrite", empty_and_fail)
        arming = boot(NIGHT, ALWAYS)
        arming.command(True, None, None)
        arming.close()
    assert yard(boot(NIGHT, ALWAYS))["arming_state"] == "armed"


def test_a_write_that_was_cut_short_ends_armed_once(boot, tmp_path, notes):
    disarmed = {"version": 1, "node": {"order": {"armed": False, "since": time.time()}}}
    (tmp_path / FILE_NAME).write_text(json.dumps(disarmed))
    (tmp_path / "arming.new").touch()
    arming = boot(ALWAYS)
    assert yard(arming)["armed"]
    assert notes == [("armed", "doubt")]
    arming.close()
    assert boot(ALWAYS).warning is None
