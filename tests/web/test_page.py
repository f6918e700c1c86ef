"""The page in Chromium, on one daemon that has a password."""

import contextlib
import os
import re
import signal

import pytest
from playwright.sync_api import expect

from edged.config.load import load_config
from edged.core.events import make_event
from edged.evidence.history_file import HistoryFile
from harness.broker import free_port
from harness.daemon import Daemon
from harness.web import page_url

pytestmark = pytest.mark.slow

PASSWORD = "pässword"
CONFIG = """\
detector: motion
classifiers: {{}}
web: {{port: {port}, password: {password}}}
cameras:
  yard:
    source: {clip}
    loop: true
    fps: 2
    rules:
      - name: porch   # by the door
        type: loiter
        points: [[0.1, 0.1], [0.3, 0.1], [0.3, 0.3], [0.1, 0.3]]
        seconds: 1m
        schedule: {{weekly: [{{days: daily}}]}}
  lane: {{source: {clip}, loop: true, fps: 5, clips: true}}
evidence: {{before: 1, after: 1}}
"""


@pytest.fixture(scope="module")
def daemon(tmp_path_factory, clip):
    folder = tmp_path_factory.mktemp("page")
    history = HistoryFile(folder / "state")
    for number in range(45):
        label = "cat" if number == 0 else "dog"
        history.add(make_event("zone", "n", "old", 1.8e9 + number, rule="pen", label=label), None)
    history.close()
    (folder / "edged.yaml").write_text(
        CONFIG.format(port=free_port(), password=PASSWORD, clip=clip)
    )
    with Daemon(folder, [folder / "edged.yaml"]) as running:
        running.wait_healthy()
        yield running


@pytest.fixture
def config(daemon):
    path = daemon.folder / "edged.yaml"
    original = path.read_text()
    yield path
    path.write_text(original)


@pytest.fixture
def visit(daemon, open_page):
    def visit(view, device="desktop"):
        page = open_page(f"{page_url(daemon)}/#/{view}", device)
        page.get_by_label("Password").fill(PASSWORD)
        page.keyboard.press("Enter")
        if view.startswith("edit"):
            expect(page.locator(".player")).to_have_attribute("data-live", "true")
        return page

    return visit


def spot(page, x, y):
    box = page.locator(".surface").bounding_box()
    return box["x"] + x * box["width"], box["y"] + y * box["height"]


def drag(page, start, end):
    page.mouse.move(*spot(page, *start))
    page.mouse.down()
    page.mouse.move(*spot(page, *end), steps=3)
    page.mouse.up()


def swipe(page, start, end):
    finger = page.context.new_cdp_session(page)
    for kind, places in (("Start", [start]), ("Move", [end]), ("End", [])):
        points = [dict(zip("xy", spot(page, *place), strict=True)) for place in places]
        finger.send("Input.dispatchTouchEvent", {"type": f"touch{kind}", "touchPoints": points})


def save(page, config):
    page.get_by_role("button", name="Save").click()
    expect(page.locator(".toast")).to_contain_text("Saved")
    return load_config(config).config.cameras["yard"]


def near(*points):
    return [pytest.approx(point, abs=0.012) for point in points]


def test_the_mouse_moves_a_rule_and_what_the_editor_does_not_know_stays(visit, config):
    page = visit("edit?camera=yard")
    drag(page, (0.2, 0.2), (0.4, 0.3))
    drag(page, (0.5, 0.4), (0.6, 1.02))
    drag(page, (0.4, 0.2), (0.4, 0.1))  # the dot between two corners
    page.mouse.dblclick(*spot(page, 0.3, 0.4))
    page.get_by_label("person").check()
    page.get_by_role("button", name="Mask").click()
    drag(page, (0.7, 0.1), (0.9, 0.3))
    camera = save(page, config)
    assert camera.rules[0].points == near((0.3, 0.2), (0.4, 0.1), (0.5, 0.2), (0.6, 1.0))
    assert camera.rules[0].labels == ["person"]
    assert camera.masks == [near((0.7, 0.1), (0.9, 0.1), (0.9, 0.3), (0.7, 0.3))]
    for kept in ("# by the door", "seconds: 1m", "{weekly: [{days: daily}]}"):
        assert kept in config.read_text()


def test_a_finger_draws_and_moves_a_zone_on_a_phone(visit, config):
    page = visit("edit?camera=yard", "phone")
    page.get_by_role("button", name="Occupancy").tap()
    for corner in ((0.5, 0.5), (0.9, 0.5), (0.7, 0.9), (0.5, 0.5)):
        page.touchscreen.tap(*spot(page, *corner))
    swipe(page, (0.9, 0.5), (0.9, 0.2))
    expect(page.locator("[data-handle=point-1]")).to_have_attribute(
        "style", re.compile(r"top: (19|20)")
    )
    page.get_by_label("Most allowed").fill("3")
    rule = save(page, config).rules[1]
    assert (rule.kind, rule.limit) == ("occupancy", 3)
    assert rule.points == near((0.5, 0.5), (0.9, 0.2), (0.7, 0.9))
    for view, part in (("Live", ".wall"), ("Events", ".event"), ("System", ".node")):
        # No tap: Chromium may take the swipe for a fling, and the next tap for its end.
        page.get_by_role("navigation").get_by_role("link", name=view).click()
        expect(page.locator(part).first).to_be_visible()
        assert page.locator("html").evaluate("page => page.scrollWidth") == 360


def test_the_keyboard_alone_draws_moves_deletes_and_undoes(visit, config):
    page = visit("edit?camera=yard")
    page.get_by_role("button", name="porch").press("Enter")
    page.keyboard.press("Delete")
    page.get_by_role("button", name="Line").press("Enter")
    for key in ("Enter", "Shift+ArrowRight", "Tab", "Shift+ArrowUp", "Escape", "Control+z"):
        page.keyboard.press(key)
    page.get_by_role("button", name="Point 2", exact=True).press("Shift+ArrowDown")
    page.get_by_role("button", name="Swap in and out").press("Enter")
    [rule] = save(page, config).rules
    assert rule.points == [(0.55, 0.75), (0.55, 0.3)]


def test_a_mistake_is_told_in_words_and_a_changed_file_is_left_alone(visit, config):
    page = visit("edit?camera=yard")
    page.get_by_role("button", name="porch").click()
    page.get_by_label("After, in seconds").fill("soon")
    page.get_by_role("button", name="Save").click()
    expect(page.locator(".saving .complaint")).to_contain_text("“porch”, seconds: ")

    page.get_by_label("After, in seconds").fill("2m")
    config.write_text(by_hand := config.read_text() + "# by hand\n")
    page.get_by_role("button", name="Save").click()
    expect(page.locator(".saving .complaint")).to_contain_text("has changed")
    assert config.read_text() == by_hand
    page.get_by_role("button", name="YAML").click()
    expect(page.get_by_role("textbox", name="YAML")).to_have_value(re.compile("seconds: 120"))
    page.keyboard.press("Escape")

    page.once("dialog", lambda question: question.accept())
    page.get_by_role("button", name="Discard").click()
    expect(page.locator(".form")).to_have_count(0)
    page.get_by_role("button", name="Anywhere").click()
    assert [rule.name for rule in save(page, config).rules] == ["porch", "object"]
    assert "# by hand" in config.read_text()


def test_a_stopped_camera_does_not_pass_for_live(visit, daemon):
    page = visit("camera?camera=lane")
    expect(page.locator(".badge")).to_have_text("live")
    os.kill(ingest := daemon.worker("ingest.lane")["pid"], signal.SIGSTOP)
    expect(page.locator("[data-live=false]:has(.badge:empty)")).to_contain_text("Last picture at")
    with contextlib.suppress(ProcessLookupError):  # the daemon may have replaced it by now
        os.kill(ingest, signal.SIGCONT)
    expect(page.locator(".badge")).to_have_text("live")


def test_a_hidden_tab_hangs_up_and_comes_back(visit):
    page = visit("camera?camera=lane")
    hide = """hidden => {
        Object.defineProperty(document, "hidden", {value: hidden, configurable: true});
        document.dispatchEvent(new Event("visibilitychange"));
    }"""
    expect(page.locator(".badge")).to_have_text("live")
    page.evaluate(hide, True)
    with page.expect_websocket() as opened:
        page.evaluate(hide, False)
    opened.value.wait_for_event("framereceived", lambda data: isinstance(data, bytes))
    with opened.value.expect_event("close"):
        page.evaluate(hide, True)


def test_an_alarm_colours_the_trail_with_the_box(daemon, open_page):
    colours = """async () => {
        const overlay = new (await import("./static/js/picture/overlay.js")).Overlay();
        const tracks = [{id: 7, label: "car", box: [0, 0, 1, 1], trail: [[0, 0]]}];
        overlay.flash({track_id: 7, time: "1970-01-01T00:00:05Z"});
        overlay.drawFrame([64, 36], {time: 5, tracks, motion: [], tiles: []});
        const drawn = overlay.elements[1].querySelectorAll(".box, .trails g");
        return [...drawn].map((each) => each.style.getPropertyValue("--colour"));
    }"""
    assert open_page(page_url(daemon)).evaluate(colours) == ["var(--alarm)"] * 2


def test_a_clip_plays(visit):
    page = visit("events?camera=lane")
    page.locator(".event:has([data-clip=true])").last.click()
    page.get_by_role("button", name="Play clip").click()
    expect(page.locator("video")).to_have_js_property("videoWidth", 640)


def test_the_switches_arm_one_camera_or_all(visit, daemon):
    page = visit("live")
    page.get_by_role("switch", name="Arm lane").click()
    expect(page.get_by_role("switch", name="Arm every camera")).to_have_text("1 of 2 armed")
    assert [camera["armed"] for camera in daemon.wait_for(bool)["cameras"].values()] == [
        True,
        False,
    ]
    expect(page.get_by_text("Disarmed from the web page or API until")).to_be_visible()
    page.get_by_role("switch", name="Arm every camera").click()
    expect(page.get_by_role("switch", name="Arm every camera")).to_have_text("Armed")
    page.get_by_role("switch", name="Arm every camera").click()
    expect(page.get_by_role("switch", name="Arm yard")).to_have_text("Disarmed")
    page.get_by_role("link", name="System").click()
    page.get_by_role("button", name="Arm by schedule").click()
    expect(page.get_by_role("switch", name="Arm every camera")).to_have_text("Armed")


def test_the_graph_shows_delays_and_turns_with_the_window(visit):
    page = visit("system")
    expect(page.locator(".node", has_text="track")).to_contain_text(
        re.compile(r"Wait[\d.,]+ msWork[\d.,]+ ms")
    )
    expect(page.get_by_role("row", name="lane online")).to_contain_text(" ms")
    wide = page.viewport_size
    for size, downwards in (({"width": 400, "height": 700}, "true"), (wide, "false")):
        page.set_viewport_size(size)
        expect(page.locator(".graph")).to_have_attribute("data-downwards", downwards)


def test_past_events_are_paged_and_filtered(visit):
    page = visit("events?camera=old")
    expect(page.locator(".event")).to_have_count(40)
    page.get_by_role("button", name="Show older").click()
    expect(page.locator(".event")).to_have_count(45)
    expect(page.get_by_role("button", name="Show older")).to_be_hidden()
    page.get_by_label("Label").select_option("cat")
    expect(page.locator(".event")).to_have_count(1)
    page.locator(".event").click()
    expect(page.get_by_role("dialog")).to_contain_text("Cat entered pen")
