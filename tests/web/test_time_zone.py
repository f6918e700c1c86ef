"""One alarm has one time: the box, the config and the viewer are each in another zone."""

import re
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest
from playwright.sync_api import expect

from edged.core.events import make_event
from edged.evidence.history_file import HistoryFile
from edged.evidence.picture import _place_and_time
from harness.broker import free_port
from harness.daemon import Daemon, edged, eventually
from harness.web import page_link

ZONE = "Asia/Kolkata"
ALARM = make_event(
    "zone", "n", "old", datetime(2026, 3, 8, 0, 15, tzinfo=ZoneInfo(ZONE)).timestamp(), rule="pen"
)


@pytest.mark.slow
def test_the_picture_the_page_and_the_commands_agree(tmp_path, clip, tab_of, open_page):
    history = HistoryFile(tmp_path / "state")
    history.add(ALARM, None)
    history.close()
    config = {
        "timezone": ZONE,
        "detector": "motion",
        "classifiers": {},
        "web": {"port": free_port()},
        "cameras": {"yard": {"source": clip, "loop": True}},
    }

    def listed(system_zone):
        span = ("--since", "2026-03-08", "--until", "00:16")
        return edged("events", "--state-dir", tmp_path / "state", *span, TZ=system_zone).stdout

    assert _place_and_time(ALARM, ZONE).startswith("2026-03-08 00:15:00 IST")
    with Daemon(tmp_path, config, TZ="UTC") as daemon:
        for viewer, name in (("America/Los_Angeles", " GMT+5:30"), (ZONE, "")):
            page = tab_of("desktop").context.browser.new_page(timezone_id=viewer, locale="en-GB")
            page.goto(f"{page_link(daemon)}#/events?day=2026-03-08")
            expect(page.locator(".event time")).to_have_text(f"8 Mar, 0:15:00{name}")
            expect(page.locator(".bar")).to_have_count(24)
            expect(page.locator(".bar").first).to_have_attribute("title", "00: 1 event")
            page.context.close()
        assert listed("UTC").startswith("2026-03-08 00:15:00 IST old:")
        eventually(lambda: " IST yard: object" in daemon.log)
    assert re.search(r"(?m)^[\d:]{8} IST the web page is at", daemon.log)
    assert listed(ZONE).startswith("2026-03-08 00:15:00 old:")
    assert listed("UTC").startswith("2026-03-08 00:15:00 IST old:")
