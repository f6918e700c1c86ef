from datetime import datetime
from zoneinfo import ZoneInfo

import click
import pytest

from edged.cli import options

ZONE = "Europe/Berlin"


def at(text):
    return datetime.fromisoformat(text).replace(tzinfo=ZoneInfo(ZONE)).timestamp()


@pytest.fixture(autouse=True)
def _the_morning_that_summer_time_begins(monkeypatch):
    monkeypatch.setattr(options.time, "time", lambda: at("2026-03-29T09:00"))


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("01:13", "2026-03-29T01:13"),
        ("22:00", "2026-03-28T22:00"),
        ("10 PM", "2026-03-28T22:00"),
        ("12:30am", "2026-03-29T00:30"),
        (" Yesterday ", "2026-03-28T00:00"),
        ("yesterday at 7:05:30", "2026-03-28T07:05:30"),
        ("today", "2026-03-29T00:00"),
        ("now", "2026-03-29T09:00"),
        ("2h ago", "2026-03-29T07:00"),
        ("2026-01-31", "2026-01-31T00:00"),
        ("2026-01-31 7:15", "2026-01-31T07:15"),
        ("2026-01-31T07:15:00.500", "2026-01-31T07:15:00.500"),
        ("2026-01-31T07:15Z", "2026-01-31T08:15"),
    ],
)
def test_a_time_is_read_in_the_config_s_zone(typed, meant):
    assert options.read_moment(typed, "--since", ZONE) == at(meant)


def test_the_end_of_a_span_follows_its_start():
    start = at("2026-03-20T22:00")
    assert options.read_moment("06:00", "--until", ZONE, after=start) == at("2026-03-21T06:00")


@pytest.mark.parametrize(
    "typed", ["", "7", "at", "25:00", "13pm", "soon", "2026-02-30", "0001-01-01"]
)
def test_what_is_no_time_is_refused(typed):
    with pytest.raises(click.BadParameter, match="such as 02:13"):
        options.read_moment(typed, "--since", None)
