import json
import os
import random
import resource
import sqlite3
import tempfile
from contextlib import closing, contextmanager
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from edged.outputs.outbox import Outbox
from edged.outputs.outbox_file import set_aside
from harness.publishing import alarms, ids

FILE_NAME = "outbox.sqlite"


class PromptOutbox(Outbox):
    """Does at once what the outbox's thread would do a moment later."""

    def add(self, events):
        super().add(events)
        self.flush()

    def remove(self, event_ids):
        super().remove(event_ids)
        self.flush()

    def after(self, position, limit):
        while (records := super().after(position, limit)) is None:
            self.flush()
        return records


def opened(folder, limit=64_000_000):
    outbox = PromptOutbox(folder, "mqtt", limit, "garage", lambda fault: None)
    outbox.flush()
    return outbox


def held(outbox, kind="line"):
    events, position = [], 0
    while records := outbox.after(position, 7):
        events += [json.loads(record.event) for record in records]
        position = records[-1].position
    return [event for event in events if event["type"] == kind]


def reasons(outbox):
    return [fault["reason"] for fault in held(outbox, "fault")]


def filled(folder, count):
    events = alarms(count)
    with closing(opened(folder)) as outbox:
        outbox.add(events)
    return events


def snapshot(folder):
    return {path.name: (path.stat().st_mtime_ns, path.read_bytes()) for path in folder.iterdir()}


@contextmanager
def full_disk():
    """No file in this process can be written until the block ends."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (0, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.fixture(autouse=True)
def retry_at_once(monkeypatch):
    monkeypatch.setattr("edged.outputs.outbox.RETRY_DISK_AFTER", 0.0)
    # So that a few events are enough to be partly in memory and partly on disk.
    monkeypatch.setattr("edged.outputs.outbox.READ_AHEAD", 5)
    monkeypatch.setattr("edged.outputs.outbox.MAX_COPIES", 4)


@pytest.mark.slow
@given(st.lists(st.tuples(st.sampled_from("aarrfo"), st.integers(0, 9)), max_size=12))
def test_it_holds_in_order_exactly_what_was_added_and_not_removed(steps):
    with tempfile.TemporaryDirectory() as folder:
        outbox, expected = opened(Path(folder)), []
        for step, number in steps:
            if step == "a":
                new = alarms(number)
                outbox.add(new + expected[:1])
                expected += new
            elif step == "r" and expected:
                outbox.remove([expected.pop(number % len(expected))["id"]])
            elif step == "f":
                with full_disk():
                    outbox.remove(ids(expected[:number]))
                    expected = expected[number:] + alarms(1)
                    outbox.add(expected[-1:])
                    assert held(outbox) == expected
            elif step == "o":
                outbox.close()
                outbox = opened(Path(folder))
            assert held(outbox) == expected
            assert len(outbox) == len(expected) + len(reasons(outbox))
        outbox.close()


def test_a_full_disk_is_reported_once_and_its_end_is_noticed_with_nothing_to_store(tmp_path):
    with closing(opened(tmp_path)) as outbox:
        for expected in (["outbox_unwritable"], []):
            with full_disk():
                outbox.add(alarms(1))
                assert reasons(outbox) == expected
                outbox.remove(ids(held(outbox) + held(outbox, "fault")))
                assert outbox.problem
            outbox.flush()
            assert not outbox.problem


def test_at_its_limit_it_drops_the_oldest_and_accounts_for_every_one(tmp_path):
    events = alarms(3000)
    with closing(opened(tmp_path, limit=100_000)) as outbox:
        for start in range(0, len(events), 50):
            outbox.add(events[start : start + 50])
        kept, reports = held(outbox), held(outbox, "fault")
        lost = len(events) - len(kept)
        assert len(kept) > 100
        assert kept == events[lost:]
        assert sum(report["dropped"] for report in reports) == lost
        assert min(report["since"] for report in reports) == events[0]["time"]
        assert outbox.dropped == {"outbox_full": lost}
    assert (tmp_path / FILE_NAME).stat().st_size <= 100_000


def test_the_file_shrinks_when_the_backlog_has_gone(tmp_path):
    events = filled(tmp_path, 2000)
    with closing(opened(tmp_path)) as outbox:
        outbox.remove(ids(events))
    assert (tmp_path / FILE_NAME).stat().st_size < 20_000


def test_with_no_disk_memory_is_bounded_and_later_written_out(tmp_path, monkeypatch):
    monkeypatch.setattr("edged.outputs.outbox.MAX_IN_MEMORY", 100)
    (tmp_path / FILE_NAME).mkdir()
    faults, events = [], alarms(250)
    with closing(PromptOutbox(tmp_path, "mqtt", 10**6, "garage", faults.append)) as outbox:
        outbox.flush()
        outbox.add(events)
        assert len(outbox) <= 100
        assert faults[0]["reason"] == "outbox_unwritable"
        (tmp_path / FILE_NAME).rmdir()
    with closing(opened(tmp_path)) as outbox:
        lost = sum(fault.get("dropped", 0) for fault in held(outbox, "fault"))
        assert held(outbox) == events[lost - 1 :]  # the first fault was dropped too


def test_a_newer_format_is_left_untouched(tmp_path):
    filled(tmp_path, 3)
    with closing(sqlite3.connect(tmp_path / FILE_NAME)) as db:
        db.execute("PRAGMA user_version = 2")
    before = snapshot(tmp_path)
    with closing(opened(tmp_path)) as outbox:
        outbox.add(new := alarms(1))
        assert held(outbox) == new
        assert "newer edged" in outbox.problem
    assert snapshot(tmp_path) == before


def overwrite(path, offset, length):
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(random.Random(offset).randbytes(length))


DAMAGE = {
    "header": lambda path: overwrite(path, 0, 100),
    "first pages": lambda path: overwrite(path, 0, 4 * 4096),
    "middle": lambda path: overwrite(path, 30_000, 9000),
    "one record": lambda path: path.write_bytes(path.read_bytes().replace(b"gate", b"gale", 1)),
    "truncated": lambda path: path.write_bytes(path.read_bytes()[:-10_000]),
}


@pytest.mark.parametrize("while_open", [False, True])
@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_file_is_set_aside_and_its_intact_events_go_on(tmp_path, damage, while_open):
    events, path = filled(tmp_path, 300), tmp_path / FILE_NAME
    outbox = opened(tmp_path) if while_open else None
    DAMAGE[damage](path)
    damaged = path.read_bytes()
    with closing(opened(tmp_path) if outbox is None else outbox) as outbox:
        outbox.add(new := alarms(1))
        held(outbox)  # a wrong record shows only when it is read
        *rescued, last = held(outbox)
        assert [last] == new
        assert 260 < len(rescued) <= 300
        assert rescued == [event for event in events if event in rescued]
        assert reasons(outbox) == ["outbox_damaged"]
    assert damaged in [kept.read_bytes() for kept in tmp_path.glob("*.damaged-*")]


def test_a_file_whose_time_alone_has_changed_is_not_damaged(tmp_path):
    events = filled(tmp_path, 30)
    with closing(opened(tmp_path)) as outbox:
        os.utime(tmp_path / FILE_NAME, (1e9, 1e9))
        outbox.add(new := alarms(1))
        assert (held(outbox), reasons(outbox)) == (events + new, [])
    assert not list(tmp_path.glob("*.damaged-*"))


def test_only_the_newest_damaged_files_are_kept_whatever_the_clock_said(tmp_path):
    for year in (2090, 2091, 2092):
        (tmp_path / f"{FILE_NAME}.damaged-{year}0101T000000Z-abcd").touch()
    events = []
    for _ in range(5):
        events += filled(tmp_path, 3)
        DAMAGE["header"](tmp_path / FILE_NAME)
        damaged = (tmp_path / FILE_NAME).read_bytes()
        with closing(opened(tmp_path)) as outbox:
            assert held(outbox) == events
        kept = [path.read_bytes() for path in tmp_path.glob("*.damaged-*")]
        assert (len(kept), damaged in kept) == (2, True)


def test_a_card_that_ruins_every_new_file_does_not_fill_up(tmp_path):
    events = filled(tmp_path, 3)
    for _ in range(6):
        set_aside(tmp_path / FILE_NAME)
        (tmp_path / FILE_NAME).write_bytes(b"ruined")
    assert len(list(tmp_path.glob("*.damaged-*"))) == 2
    with closing(opened(tmp_path)) as outbox:
        assert held(outbox) == events


def test_a_rescue_brings_back_nothing_that_was_delivered_long_ago(tmp_path):
    with closing(opened(tmp_path)) as outbox:
        outbox.add(delivered := alarms(5))
        outbox.remove(ids(delivered))
        outbox.add(waiting := alarms(2))
        (tmp_path / FILE_NAME).unlink()
        outbox.flush()
        assert held(outbox) == waiting


def test_an_interrupted_rescue_goes_on_at_the_next_start(tmp_path):
    events = filled(tmp_path, 20)
    set_aside(tmp_path / FILE_NAME)
    for _ in range(2):
        with closing(opened(tmp_path)) as outbox:
            assert held(outbox) == events
            assert reasons(outbox) == ["outbox_damaged"]


@pytest.mark.slow
def test_no_damage_raises_or_alters_an_event(tmp_path):
    events = filled(tmp_path, 40)
    intact = (tmp_path / FILE_NAME).read_bytes()
    chance = random.Random(5)
    offsets = [*range(16, 108, 2), *(chance.randrange(len(intact)) for _ in range(30))]
    for number, offset in enumerate([*offsets, *range(3900, 4096, 14)]):
        folder = tmp_path / str(number)
        folder.mkdir()
        (folder / FILE_NAME).write_bytes(intact)
        overwrite(folder / FILE_NAME, offset, 2)
        with closing(opened(folder)) as outbox:
            outbox.add(new := alarms(1))
            held(outbox)
            found = held(outbox)
            assert found == [event for event in events + new if event in found], offset
            assert len(found) >= 39, (offset, outbox.problem)
            assert len(found) == 41 or reasons(outbox), offset
            assert not outbox.problem, offset
