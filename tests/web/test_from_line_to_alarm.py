"""The installer's way, on real parts: an RTSP camera, Chromium, and mosquitto."""

import os
import signal

import cv2
import numpy as np
import pytest
from playwright.sync_api import expect

from harness.broker import Subscriber, free_port
from harness.cameras import Publisher, RtspServer
from harness.daemon import Daemon
from harness.needs import program
from harness.web import page_link, web_process

CAMERA = "<img src=x onerror=alert(1)>"
RULE = '<b id="bold">gate & "co"'
CONFIG = """\
node: <u>shed
detector: motion   # no weights
classifiers: {{}}
mqtt: {{port: {broker}}}
web: {{port: {web}}}
cameras:
  {camera}:
    source: {source}
    username: admin
    password: ${{CAMERA_PASSWORD}}   # from the environment
"""


@pytest.mark.slow
def test_a_drawn_line_raises_an_alarm_whatever_becomes_of_the_page(
    tmp_path, clip, broker, open_page
):
    config = tmp_path / "edged.yaml"
    with (
        RtspServer(program("mediamtx"), login=("admin", "s3cr3t-pw")) as server,
        Publisher(clip, server.url()),
        Subscriber(broker) as subscriber,
    ):
        config.write_text(
            CONFIG.format(broker=broker.port, web=free_port(), camera=CAMERA, source=server.url())
        )
        written = config.read_text()
        with Daemon(tmp_path, [config], CAMERA_PASSWORD="s3cr3t-pw") as daemon:
            page = open_page(page_link(daemon))
            expect(page.locator(".player")).to_have_attribute("data-live", "true")
            expect(page.locator(".box").first).to_be_attached()

            draw_line(page, (0.5, 0.1), (0.5, 0.9))
            assert config.read_text().startswith(written)
            assert "s3cr3t-pw" not in config.read_text() + page.content()

            alarm = subscriber.wait_for_events(type="line")[0]
            assert (alarm["camera"], alarm["rule"], alarm["direction"]) == (CAMERA, RULE, "in")
            [jpeg] = subscriber.wait_for(lambda: subscriber.on(f"edged/+/+/picture/{alarm['id']}"))
            width = cv2.imdecode(np.frombuffer(jpeg.payload, np.uint8), 1).shape[1]
            row = page.locator(f".event:has(img[src*='{alarm['id']}'])")
            expect(row).to_contain_text(f"crossed {RULE}")
            expect(row.locator("img")).to_have_js_property("naturalWidth", width)

            names_show_as_text(page)

            web = web_process(daemon.wait_for(bool))
            os.kill(web["pid"], signal.SIGSTOP)
            page.get_by_role("link", name="Live").click()
            subscriber.wait_for_events(len(subscriber.events(type="line")) + 1, type="line")
            expect(page.locator(".banner")).to_contain_text("Nothing here is live")
            expect(page.get_by_role("switch")).to_have_count(0)
            os.kill(web["pid"], signal.SIGKILL)
            subscriber.wait_for_events(len(subscriber.events(type="line")) + 1, type="line")
            assert not any(stage["restarts"] for stage in daemon.wait_healthy()["stages"])


def draw_line(page, start, end):
    page.get_by_role("link", name="Edit rules").click()
    expect(page.locator(".editor .player")).to_have_attribute("data-live", "true")
    page.get_by_role("button", name="Line").click()
    box = page.locator(".surface").bounding_box()
    for (x, y), act in ((start, page.mouse.down), (end, page.mouse.up)):
        page.mouse.move(box["x"] + x * box["width"], box["y"] + y * box["height"], steps=3)
        act()
    page.get_by_label("Name").fill(RULE)
    page.get_by_role("button", name="Save").click()
    expect(page.locator(".toast")).to_contain_text("Saved")


def names_show_as_text(page):
    expect(page.locator(".brand")).to_contain_text("<u>shed")
    expect(page.locator(".rules .tag")).to_contain_text(RULE)
    for view, text in (("Live", CAMERA), ("Events", RULE), ("System", f"ingest.{CAMERA}")):
        page.get_by_role("navigation").get_by_role("link", name=view).click()
        expect(page.locator("main")).to_contain_text(text)
        assert page.locator("#bold, u, img[src=x]").count() == 0
