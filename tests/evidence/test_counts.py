"""Counts by the site's clock, and the limits of what is remembered."""

from datetime import datetime

import msgspec
import pytest

from edged.core.events import make_event
from edged.evidence import history_file
from edged.evidence.counts import count_rows
from edged.evidence.counts_file import CountStore, coverage
from edged.evidence.history import EVERYTHING, HistoryFilter
from edged.evidence.history_file import HistoryFile
from edged.evidence.sightings import SightingStore
from edged.vision.observations import CameraSetup, Count, Span
from harness.walks import NOON, Observed, config_with, walk

HOUR = 3600
SETUP = CameraSetup(counted={"door": "counts"})


def rows(state_dir, since, until, unit="hour", zone="UTC"):
    where = HistoryFilter(since=since, until=until)
    return list(count_rows(CountStore(state_dir), where, unit, zone, running=False))


def span(state, start, end):
    return Span(f"{start}", "yard", state, start, end, setup=SETUP)


def test_an_hour_that_was_not_watched_is_not_a_quiet_one(tmp_path, remember):
    spans = [
        span("watched", NOON, NOON + 2 * HOUR),
        span("offline", NOON + 2 * HOUR, NOON + 3 * HOUR),
        span("watched", NOON + 4.5 * HOUR, NOON + 5 * HOUR),
    ]
    remember([*spans, *(Count("yard", "door", "person", NOON + at, 1, 0) for at in (5, 2000))])
    found = [(row["in"], row["watched"]) for row in rows(tmp_path, NOON, NOON + 5 * HOUR)]
    assert found == [(2, 1), (0, 1), (None, 0), (None, 0), (0, 0.5)]
    states = [each.state for each in coverage(spans, "yard", NOON, NOON + 5 * HOUR)]
    assert states == ["watched", "offline", "down", "watched"]


@pytest.mark.parametrize(
    ("zone", "midnight", "hours"),
    [
        ("Europe/Berlin", "2025-10-26T00:00+02:00", 25),
        ("Europe/Berlin", "2025-03-30T00:00+01:00", 23),
        ("Asia/Kathmandu", "2025-06-01T00:00+05:45", 24),
    ],
)
def test_days_and_hours_are_the_sites(tmp_path, remember, zone, midnight, hours):
    start = datetime.fromisoformat(midnight).timestamp()
    quarters = range(-8, 4 * hours + 8)
    remember(
        [span("watched", start - 2 * HOUR, start + 30 * HOUR)]
        + [Count("yard", "door", "person", start + 900 * n + 1, 1, 0) for n in quarters]
    )
    day = start, start + hours * HOUR
    assert [row["in"] for row in rows(tmp_path, *day, "hour", zone)] == [4] * hours
    assert [row["in"] for row in rows(tmp_path, *day, "day", zone)] == [4 * hours]


def test_a_batch_that_is_given_again_counts_once_and_a_peak_is_the_highest(tmp_path, remember):
    batch = [Count("yard", "door", "car", NOON, 0, 1), Count("yard", "till", "", NOON, peak=5)]
    remember(batch, batch="same")
    remember(batch, batch="same")
    remember([Count("yard", "till", "", NOON + 1000, peak=3)])
    found = [(row["out"], row["peak"]) for row in rows(tmp_path, NOON, NOON + HOUR)]
    assert found == [(1, None), (None, 5)]


def test_old_line_alarms_are_counted_once_even_if_the_clock_is_behind(tmp_path, remember):
    history = HistoryFile(tmp_path)
    for at, fields in ((NOON, {}), (4e9, {}), (4e9, {"incident": "of this run"})):
        history.add(
            make_event("line", "box", "yard", at, rule="door", direction="in", **fields), None
        )
    history.close()
    remember([]).prepare()
    remember([]).prepare()
    assert [count.inwards for count in CountStore(tmp_path).counts(EVERYTHING)] == [1, 1]


def test_sightings_go_by_size_and_by_age_and_the_counts_stay(tmp_path, remember, monkeypatch):
    [seen] = Observed().play(walk((300, 600), (700, 600))).sightings
    copies = [
        msgspec.structs.replace(seen, id=str(n), start=NOON + n, thumbnail=bytes(3000))
        for n in range(200)
    ]
    config = config_with(sightings={"max_mb": 0.2, "keep": 3600})
    log, store = (
        remember([*copies, Count("yard", "door", "person", NOON, 1)], config),
        SightingStore(tmp_path),
    )
    while log.prune():
        pass
    assert 100_000 < store.usage()["bytes"] <= 200_000
    assert store.newest(EVERYTHING, 1)[0][0].id == "199"
    assert log.removed["sightings_over_size"] == 200 - store.usage()["count"]

    monkeypatch.setattr(history_file.AgeClock, "tick", lambda _: 1e12)
    remember([], config).prune()
    assert store.usage()["count"] == 0
    assert [row["in"] for row in rows(tmp_path, NOON, NOON + HOUR)] == [1]


def test_a_day_that_begins_or_passes_in_a_power_cut_says_so(tmp_path, remember):
    remember(
        [
            span("watched", NOON - 9 * HOUR, NOON - 5 * HOUR),
            span("watched", NOON + 2 * HOUR, NOON + 3 * HOUR),
        ]
    )
    assert [row["watched"] for row in rows(tmp_path, NOON, NOON + 3 * HOUR)] == [0, 0, 1]
    assert [row["watched"] for row in rows(tmp_path, NOON, NOON + 2 * HOUR)] == [0, 0]


def test_a_deleted_alarms_thumbnail_does_not_come_with_its_sighting(tmp_path, remember):
    [seen] = Observed().play(walk((300, 600), (700, 600))).sightings
    SightingStore(tmp_path).delete_thumbnail(seen.alarms[0].id, None)
    remember([seen])
    assert [pictured for _, pictured in SightingStore(tmp_path).newest(EVERYTHING, 9)] == [False]
