import contextlib
import csv
import io
import json
import resource
import shutil
import sqlite3
import subprocess
import time
from types import SimpleNamespace

import cv2
import numpy as np
import psutil
import pytest
from click.testing import CliRunner

from edged.cli.events import command
from edged.config.camera import Camera
from edged.config.schema import Config, Evidence
from edged.core.database import DatabaseError
from edged.core.errors import EdgedError
from edged.core.events import make_event
from edged.core.stage import StageContext
from edged.evidence import archive as archive_module
from edged.evidence import history_file, marks
from edged.evidence.archive import Archive
from edged.evidence.caption import with_event
from edged.evidence.history import History, HistoryFilter, HistoryPaths
from edged.evidence.history_file import AgeClock
from edged.evidence.repair import open_history
from edged.tools.backup import back_up, restore
from harness.daemon import EDGED, edged, environment

DAY = 86400
NOON = 1_769_860_800  # 2026-01-31, UTC
JPEG = cv2.imencode(".jpg", np.zeros((8, 8), np.uint8))[1].tobytes()


class Store:
    def __init__(self, folder, **limits):
        self.history, self.layout = History(folder), HistoryPaths(folder)
        self.faults, self.warnings = [], {}
        context = StageContext()
        context.announce = lambda kind, _, reason: kind == "fault" and self.faults.append(reason)
        context.warn = self.warnings.__setitem__
        evidence = Evidence(**{"keep_free_mb": 0, **limits})
        config = Config(cameras={"yard": Camera(source="a")}, evidence=evidence)
        self.archive = Archive(folder, config, context)

    def add(self, camera="yard", at=NOON, picture=False, clip=0, kind="line", **fields):
        event = make_event(kind, "box", camera, at, **fields)
        self.archive.add(event, with_event(JPEG, event) if picture else None, 1.0 if clip else None)
        if clip:
            offsets = {self.history.last_position(): 1.0}
            self.archive.add_clip(offsets, clip, lambda file: file.write(bytes(clip)))
        return event

    @property
    def entries(self):
        return list(self.history.all_after(0))

    @property
    def events(self):
        return [entry.event for entry in self.entries]

    def files_match_rows(self):
        listed = {path for entry in self.entries for path in (entry.picture, entry.clip) if path}
        return listed == set(self.layout.folder.glob("*/*/*"))


@pytest.fixture
def store(tmp_path):
    with contextlib.closing((store := Store(tmp_path)).archive):
        yield store


def test_filters_pages_cursors_and_counts(store):
    history = store.history
    assert (history.newest(), history.last_position(), history.find("a")) == ([], 0, None)
    first = store.add("yard", NOON, rule="gate", label="car", picture=True)
    second = store.add("drive", NOON + 1900, rule="gate", label="person")
    fault = store.add(None, NOON + 3700, kind="fault")
    store.archive.add(first, None, None)

    def found(**where):
        return [entry.event for entry in history.newest(HistoryFilter(**where))]

    assert found() == [fault, second, first]
    assert found(cameras=["drive", "shed"]) == found(rules=["gate"], labels=["person"]) == [second]
    assert found(since=NOON + 1900, until=NOON + 3700) == [second]
    assert (found(types=["fault"]), found(cameras=["' OR 1 --\udc80"])) == ([fault], [])
    (newest,) = history.newest(limit=1)
    (middle,) = history.newest(before=newest.position, limit=1)
    assert (middle.event, history.after(middle.position)) == (second, [newest])
    assert history.counts_per_hour() == {NOON: 2, NOON + 3600: 1}
    assert history.counts_per_hour(utc_offset=19800) == {NOON - 1800: 1, NOON + 1800: 2}
    assert history.choices()["label"] == ["car", "person"]
    assert history.find(first["id"]).picture.read_bytes() == with_event(JPEG, first)


def test_searches_and_expiry_do_not_read_the_whole_file(tmp_path):
    def bytes_read():
        return psutil.Process().io_counters().read_chars

    with contextlib.closing(open_history(tmp_path)) as file:
        with file.transaction() as db:
            columns = "id, time, camera, stored_at, event"
            insert = f"INSERT INTO events ({columns}) VALUES (?, ?, 'yard', 0, zeroblob(500))"
            db.executemany(insert, ((n, NOON + n) for n in range(10_000)))
        history, before = History(tmp_path), bytes_read()
        assert not history.newest(HistoryFilter(cameras=["shed"]))
        assert len(history.after(0, HistoryFilter(since=NOON + 9990))) == 10
        assert not file.expire(DAY)
        assert bytes_read() - before < 10_000 * 500 / 2


def test_names_never_become_paths(store, tmp_path):
    store.add("../../x", rule="/etc/y", id="../z", picture=True, clip=10)
    files = {str(path.relative_to(store.layout.folder)) for path in tmp_path.glob("*/*/*/*")}
    assert files == {"pictures/0/1.jpg", "clips/0/1.mp4"}


def test_over_its_size_old_clips_go_before_pictures(tmp_path):
    store = Store(tmp_path, max_mb=1)
    for _ in range(8):
        store.add(picture=True, clip=300_000)
    assert [bool(entry.clip) for entry in store.entries] == [False] * 5 + [True] * 3
    assert all(entry.picture for entry in store.entries)
    assert store.files_match_rows()
    for _ in range(150):
        last = store.add(message="x" * 10_000)
    store.archive.prune()
    assert store.events[-1] == last
    assert store.files_match_rows()
    store.archive.close()
    assert sum(path.stat().st_size for path in tmp_path.rglob("*.*")) < 1_020_000


def test_a_low_disk_loses_pictures_and_clips_but_no_event(store, monkeypatch):
    store.add(picture=True, clip=1000)
    with monkeypatch.context() as patch:
        patch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=60e6))  # < the outbox
        store.add(picture=True, clip=1000)
    assert [(entry.picture, entry.clip) for entry in store.entries] == [(None, None)] * 2
    assert store.archive.dropped == {"picture_no_room": 1, "clip_no_room": 1}
    assert store.faults == ["history_no_room"]
    store.add(picture=True)
    assert store.entries[-1].picture
    assert store.warnings == {"history_no_room": None}


def test_on_a_full_disk_it_removes_files_in_order_to_open(store, tmp_path, monkeypatch):
    store.add(picture=True, clip=10)
    store.add(picture=True, clip=10)
    store.archive.close()

    def usage(_):
        return SimpleNamespace(free=0 if store.layout.clip(1).exists() else 1e9)

    monkeypatch.setattr(shutil, "disk_usage", usage)
    open_history(tmp_path).close()
    assert [bool(entry.clip) for entry in store.entries] == [False, True]
    assert store.files_match_rows()


def test_events_outlast_a_disk_that_takes_nothing(store, monkeypatch):
    monkeypatch.setattr(archive_module, "RETRY_DISK_AFTER", 0)
    monkeypatch.setattr(archive_module, "MAX_UNWRITTEN", 2)
    events = [store.add()]
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (0, limits[1]))
    try:
        events += [store.add(picture=True) for _ in range(3)]
        readable = store.events
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert readable == events[:1]
    store.archive.prune()
    assert store.events == [events[0], *events[2:]]
    assert store.archive.dropped == {"picture_disk_failed": 3, "event_disk_failed": 1}
    assert (store.faults, store.warnings) == (["history_unwritable"], {"history_unwritable": None})
    assert store.files_match_rows()


@pytest.mark.parametrize(
    ("boot", "uptime", "wall_time", "expires"),
    [
        ("a", 31 * DAY, 0, True),
        ("a", 29 * DAY + 60, NOON, False),  # the network sets the clock
        ("b", 60, NOON, False),  # and after a reboot
        ("b", 60, -DAY, False),
        ("b", 60, 31 * DAY, True),  # it was off for two days
    ],
)
def test_age_ignores_a_clock_that_leaps(tmp_path, monkeypatch, boot, uptime, wall_time, expires):
    def set_clock(*reading):
        monkeypatch.setattr(AgeClock, "starting_now", lambda: AgeClock(0.0, *reading))

    store = Store(tmp_path)
    set_clock("a", 0, 0)
    old = store.add(at=0, picture=True, clip=10)
    set_clock("a", 29 * DAY, 29 * DAY)
    new = store.add(at=29 * DAY)
    set_clock(boot, uptime, wall_time)
    store.archive.prune()
    assert store.events == ([new] if expires else [old, new])
    assert store.files_match_rows()


def test_what_a_crash_leaves_is_tidied(store, tmp_path):
    kept, _ = store.add(picture=True, clip=10), store.add(picture=True, clip=10)
    store.archive.close()
    layout, unlisted = store.layout, make_event("line", "box", "yard", NOON)
    layout.picture(2).unlink()
    layout.clip(2).unlink()
    layout.picture(3).write_bytes(with_event(JPEG, unlisted))
    layout.picture(4).write_bytes(with_event(JPEG, kept | {"id": "cut short"})[:-5])
    for stray in (layout.clip(9), layout.clip(1).with_suffix(".partial")):
        stray.write_bytes(b"half")
    Store(tmp_path).archive.prune()
    assert [bool(entry.picture) for entry in store.entries] == [True, False, True]
    assert store.events[-1] == unlisted
    assert store.files_match_rows()


@pytest.mark.parametrize("where", [0.0, 0.6])
def test_a_damaged_file_keeps_every_event_that_has_a_picture(store, tmp_path, where):
    events = [store.add(picture=n % 10 == 0, clip=n == 0, message="x" * 900) for n in range(100)]
    cursor = store.history.last_position()
    store.archive.close()
    with store.layout.database.path.open("r+b") as file:
        file.seek(int(where * store.layout.database.path.stat().st_size) // 4096 * 4096)
        file.write(b"\xa5" * 4096)
    after = Store(tmp_path)
    new = after.add()
    assert after.faults == ["history_damaged"]
    assert all(event in after.events for event in events[::10])
    assert len(after.events) > (90 if where else 10)
    assert [entry.event for entry in after.history.after(cursor)] == [new]
    assert after.entries[0].clip
    assert after.files_match_rows()


def test_a_removed_history_begins_again(store):
    store.add()
    shutil.rmtree(store.layout.folder)
    event = store.add(picture=True)
    assert (store.events, store.faults) == ([event], [])


@pytest.mark.slow
def test_a_newer_format_is_refused_and_left_alone(store, tmp_path):
    store.add(picture=True)
    store.archive.close()
    with contextlib.closing(sqlite3.connect(store.layout.database.path)) as db:
        db.execute("PRAGMA user_version = 3")
    content = store.layout.database.path.read_bytes()
    (later := Store(tmp_path)).add()
    assert "newer edged" in later.warnings["history_unwritable"]
    assert store.layout.database.path.read_bytes() == content
    assert store.layout.picture(1).exists()
    with pytest.raises(DatabaseError, match="newer edged"):
        store.history.newest()
    refusal = edged("events", "--state-dir", tmp_path)
    assert (refusal.returncode, refusal.stderr.count("\n")) == (1, 1)


def events_command(folder, *arguments):
    return CliRunner().invoke(command, ["--state-dir", str(folder), *arguments])


def test_the_command_lists_and_filters(store, tmp_path):
    assert "No events yet" in events_command(tmp_path).output
    old = [store.add("Yard", NOON + n, rule="gate", label="car") for n in range(25)]
    recent = store.add("drive", time.time() - 60, rule="\x1b[2Jporch", picture=True)

    def exported(*arguments):
        lines = events_command(tmp_path, "--format", "jsonl", *arguments).stdout.splitlines()
        return [json.loads(line)["id"] for line in lines]

    listing = events_command(tmp_path).stdout
    assert listing.count("Yard: line: car crossed gate") == 19
    assert str(store.entries[-1].picture) in listing
    assert "\x1b" not in listing
    assert exported() == [event["id"] for event in (*old, recent)]
    assert exported("--camera", " yard", "-n", "2") == [old[-2]["id"], old[-1]["id"]]
    assert exported("--since", "2m") == [recent["id"]]
    assert exported("--since", "2026-01-30", "--until", "2026-01-31T13:00:01+01:00") == [
        old[0]["id"]
    ]
    assert events_command(tmp_path, "--since", "soon").exit_code == 2


def test_csv_holds_no_formula(store, tmp_path):
    names = ["=1+1", " +A1", "-2", "@SUM(A1)", "\t=x", "a;=b", 'Süd, "2"\nhof']
    for name in names:
        store.add(rule=name, score=-0.5, box=[0, 1])
    text = events_command(tmp_path, "--format", "csv").stdout
    rows = list(csv.DictReader(io.StringIO(text)))
    safe = ["'=1+1", "' +A1", "'-2", "'@SUM(A1)", "'\t'=x", "a;'=b", names[-1]]
    assert [row["rule"] for row in rows] == safe
    assert (rows[0]["score"], json.loads(rows[0]["details"])["box"]) == ("-0.5", [0, 1])


@pytest.mark.slow
def test_following_prints_each_new_event_once(store, tmp_path):
    first = store.add()
    arguments = ["events", "-f", "--camera", "yard", "--format", "jsonl", "--state-dir", tmp_path]
    with subprocess.Popen([*EDGED, *arguments], stdout=subprocess.PIPE, env=environment()) as tail:
        try:
            assert json.loads(tail.stdout.readline())["id"] == first["id"]
            for _ in range(2):
                store.add("drive")
                event = store.add()
                assert json.loads(tail.stdout.readline())["id"] == event["id"]
        finally:
            tail.kill()


def test_a_kept_alarm_outlasts_both_limits_and_another_says_why_its_picture_went(
    tmp_path, monkeypatch
):
    store = Store(tmp_path, max_mb=10)
    kept, other = store.add(picture=True, clip=500_000), store.add(picture=True, clip=500_000)
    marks.set_kept(tmp_path, kept["id"], 10, kept=True)
    for _ in range(30):
        store.add(picture=True, clip=500_000)
    entry = store.history.find(other["id"])
    assert (entry.clip, entry.clip_gone) == (None, "over_size")

    monkeypatch.setattr(history_file.AgeClock, "tick", lambda _: 1e12)
    while store.archive.prune():
        pass
    [entry] = store.entries
    assert (entry.event, entry.picture.exists(), entry.clip.exists()) == (kept, True, True)
    assert store.files_match_rows()


def test_kept_alarms_leave_room_for_new_ones(tmp_path):
    store = Store(tmp_path, max_mb=1)
    first, second = (store.add(clip=300_000)["id"] for _ in range(2))
    marks.set_kept(tmp_path, first, 1, kept=True)
    with pytest.raises(EdgedError, match="release some"):
        marks.set_kept(tmp_path, second, 1, kept=True)


def test_a_deleted_alarm_takes_its_files_along(store, tmp_path):
    gone, stays = store.add(picture=True, clip=1000), store.add(picture=True, clip=1000)
    marks.delete_alarm(tmp_path, marks.find_alarm(tmp_path, gone["id"][:8].upper()))
    store.add(picture=True)
    assert (store.events[0], len(store.events)) == (stays, 2)
    assert store.files_match_rows()


def test_restored_events_take_their_place_in_time_and_so_go_first(tmp_path):
    old, new = Store(tmp_path / "old"), Store(tmp_path / "new")
    events = [
        store.add(at=NOON + at, picture=True, clip=100 + at)
        for at, store in enumerate([new, old, old, new, old, new, new])
    ]
    marks.set_verdict(tmp_path / "new", events[3]["id"], "right")
    back_up(tmp_path / "old", tmp_path / "backup.zip")
    with (tmp_path / "backup.zip").open("rb") as backup:
        restore(backup, tmp_path / "new")
    events.append(new.add(at=NOON + 7, picture=True, clip=107))
    assert new.events == events
    assert [entry.clip.stat().st_size for entry in new.entries] == list(range(100, 108))
    assert all(e.event["id"].encode() in e.picture.read_bytes() for e in new.entries)
    assert new.history.verdicts() == {events[3]["id"]: "right"}
    assert new.files_match_rows()
