"""Schedules that follow the sun, against the times that astral's own formula gives."""

import contextlib
from datetime import date, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from astral import Observer, sun
from hypothesis import given
from hypothesis import strategies as st

from edged.config.load import load_config
from edged.config.problems import ConfigProblem
from edged.config.rules import Location, Schedule, WeeklyHours
from edged.config.scalars import read_hours
from edged.core.errors import ConfigError
from edged.daemon.plan import make_plan
from edged.vision.rules.schedule import Timetable
from harness.daemon import write_config

BERLIN = "Europe/Berlin", Location(latitude=52.5, longitude=13.4)
TROMSO = "Europe/Oslo", Location(latitude=69.65, longitude=18.96)


def timetable(hours, place):
    return Timetable(Schedule(weekly=[WeeklyHours(hours=read_hours(hours))]), *place)


def at(moment, place=BERLIN):
    return datetime.fromisoformat(moment).replace(tzinfo=ZoneInfo(place[0])).timestamp()


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("Sunset \u2013 Sunrise", "sunset-sunrise"),
        ("sunset-30m-sunrise+1h", "sunset-30m to sunrise+60m"),
        ("sunset - 1h30m to 11pm", "sunset-90m to 23:00"),
        ("sunset-6am", "sunset-06:00"),
        ("22:00-sunrise+15 min", "22:00 to sunrise+15m"),
    ],
)
def test_it_is_read_as_people_write_it(typed, meant):
    assert read_hours(typed) == read_hours(meant) == meant


@pytest.mark.parametrize(
    "typed",
    ["sunset", "sunset-30m", "sunset-6", "sunset+30-sunrise", "sunset+9h-sunrise", "sundown-sunup"],
)
def test_what_is_unclear_is_refused(typed):
    with pytest.raises(ConfigProblem):
        read_hours(typed)


@pytest.mark.parametrize("day", [date(2027, 3, 27), date(2027, 6, 21), date(2027, 10, 30)])
def test_the_night_runs_between_the_almanac_s_times_with_their_offsets(day):
    night, observer = timetable("sunset-30m to sunrise+15m", BERLIN), Observer(52.5, 13.4)
    start = night.next_change(at(f"{day}T12:00"))
    assert start == pytest.approx(sun.sunset(observer, day).timestamp() - 1800, abs=120)
    assert night.is_armed(start)
    sunrise = sun.sunrise(observer, day + timedelta(days=1))
    assert night.next_change(start) == pytest.approx(sunrise.timestamp() + 900, abs=120)


def test_a_span_that_the_sun_has_overtaken_is_empty():
    evening = timetable("sunset-21:00", BERLIN)
    assert not any(evening.is_armed(at(f"2027-06-21T{hour:02}:45")) for hour in range(24))
    assert evening.is_armed(at("2027-12-21T17:00"))


@pytest.mark.parametrize(
    "hours", ["sunset-sunrise", "sunset+30m to sunrise-30m", "sunset-1h to sunrise+1h"]
)
def test_the_polar_night_is_all_night_and_the_midnight_sun_has_none(hours):
    night = timetable(hours, TROMSO)
    assert night.is_armed(at("2026-12-20T11:45", TROMSO))
    assert (
        at("2027-01-10", TROMSO)
        < night.next_change(at("2026-12-10", TROMSO))
        < at("2027-01-25", TROMSO)
    )
    assert not night.is_armed(at("2027-06-20T00:45", TROMSO))
    assert (
        at("2027-07-20", TROMSO)
        < night.next_change(at("2027-06-01", TROMSO))
        < at("2027-07-30", TROMSO)
    )


@given(
    st.floats(-85, 85),
    st.floats(-180, 180),
    st.sampled_from(["UTC", "Pacific/Apia", "America/Adak"]),
    st.integers(1_800_000_000, 1_900_000_000),
)
def test_anywhere_in_any_zone_it_is_armed_when_the_sun_is_down(latitude, longitude, zone, moment):
    night = timetable("sunset-sunrise", (zone, Location(latitude=latitude, longitude=longitude)))
    height = sun.elevation(
        Observer(latitude, longitude), datetime.fromtimestamp(moment, ZoneInfo("UTC"))
    )
    assert abs(height + 0.5) < 1 or night.is_armed(moment) == (height < 0)


@pytest.mark.parametrize(("hours", "refused"), [("sunset-13:00", True), ("sunset-17:00", False)])
def test_hours_that_never_come_are_refused(tmp_path, hours, refused):
    rule = {"name": "a", "type": "object", "schedule": {"weekly": {"hours": hours}}}
    config = {
        "timezone": "Europe/Berlin",
        "location": {"latitude": 52.5, "longitude": 13.4},
        "cameras": {"yard": {"source": "a.mp4", "rules": [rule]}},
    }
    with pytest.raises(ConfigError, match="all year") if refused else contextlib.nullcontext():
        assert make_plan(load_config(write_config(tmp_path, config))).config.location
