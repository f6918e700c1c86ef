"""Sending never waits for the disk, and no event is let go before it is safe or counted."""

import threading

import pytest

from edged.outputs.outbox_file import OutboxFile
from harness.broker import free_port
from harness.daemon import eventually
from harness.publishing import alarms, ids, publishing, status_of
from harness.receiver import Receiver

pytestmark = pytest.mark.usefixtures("no_grace")


@pytest.fixture
def disk(monkeypatch):
    """While it is clear, every use of an outbox's file blocks."""
    working = threading.Event()
    working.set()

    def stalling(method):
        return lambda *arguments: working.wait() and method(*arguments)

    for name in ("__init__", "write", "after"):
        monkeypatch.setattr(OutboxFile, name, stalling(getattr(OutboxFile, name)))
    yield working
    working.set()


def test_both_outputs_start_and_send_on_a_stalled_disk_and_say_so(
    state, broker, subscriber, disk, monkeypatch
):
    monkeypatch.setattr("edged.outputs.outbox.STALLED_AFTER", 0.0)
    disk.clear()
    with Receiver() as hook, publishing(state, broker.port, webhook={"url": hook.url}) as publish:
        for event in (events := alarms(37)):
            publish.store([event])
        assert ids(subscriber.wait_for_events(37)) == ids(hook.wait_for_events(37)) == ids(events)
        publish.wait_until_safe(events)
        publish.report(status_of())
        assert "stalled" in subscriber.wait_for_events(reason="outbox_unwritable")[0]["message"]
        monkeypatch.setattr("edged.outputs.outbox.STALLED_AFTER", 600.0)
        disk.set()
        eventually(lambda: not publish.statistics()["problems"])


@pytest.mark.slow
def test_events_in_memory_overtake_a_backlog_that_cannot_be_read(state, broker, subscriber, disk):
    hook_port = free_port()
    webhook = {"url": f"http://127.0.0.1:{hook_port}/hook"}
    broker.stop()
    with publishing(state, broker.port, webhook=webhook) as publish:
        publish.store(old := alarms(150))
        publish.wait_until_safe(old)
    with publishing(state, broker.port, webhook=webhook) as publish:
        eventually(lambda: publish.statistics()["webhook"]["backlog"] == 150)
        eventually(lambda: publish.statistics()["backlog"] == 150)
        disk.clear()
        publish.store(new := alarms(3, "porch"))
        assert not publish.safe
        broker.start()
        with Receiver(port=hook_port) as hook:
            for receiver in (subscriber, hook):
                assert ids(receiver.wait_for_events(3, camera="porch")) == ids(new)
            disk.set()
            for receiver in (subscriber, hook):
                assert ids(receiver.wait_for_events(150, camera="drive")) == ids(old)


def test_events_that_memory_cannot_hold_are_let_go_only_with_their_count(state, disk, monkeypatch):
    monkeypatch.setattr("edged.outputs.outbox.MAX_IN_MEMORY", 100)
    disk.clear()
    with publishing(state, free_port()) as publish:
        publish.store(events := alarms(130))
        counted = sum(fault["dropped"] for fault in publish.raised)
        assert counted >= 30
        assert publish.safe == set(ids(events[:counted]))
        disk.set()
        publish.wait_until_safe(events)
