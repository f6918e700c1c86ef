"""The page in Chromium, on one daemon that has a password."""

import contextlib
import os
import re
import signal
import time

import pytest
from playwright.sync_api import expect

from edged.config.edit import without_defaults
from edged.config.load import load_config
from edged.core.events import make_event
from edged.daemon.control import ask
from edged.evidence.history import History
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
    ask(daemon.state_dir, "reload")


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
    config.write_text(by_hand := config.read_text().replace("1m", "3m") + "# by hand\n")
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
    expect(page.locator(".rule-states").first).to_have_text("porch: off")
    expect(page.get_by_text("A switch overrides the schedule")).to_have_count(1)
    page.get_by_role("button", name="Back to the schedule").click()
    expect(page.locator(".rule-states").first).to_have_text("porch: on")
    page.get_by_role("button", name="Disarm every camera").click()
    expect(page.get_by_role("switch", name="Arm every camera")).to_have_text("Disarmed")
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


def test_older_goes_beyond_what_is_loaded_and_back_closes_the_viewer(visit):
    page = visit("system")
    page.evaluate("location.hash = '#/events?camera=old'")
    page.locator(".event").nth(39).click()
    for _ in range(5):
        with page.expect_response(re.compile(r"api/events/\w{32}")):
            page.get_by_role("button", name="Older", exact=True).click()
    expect(page.get_by_role("dialog")).to_contain_text("Cat entered pen")
    page.get_by_role("button", name="Older", exact=True).click()
    expect(page.get_by_role("dialog")).to_contain_text("There is no older event")
    page.go_back()
    expect(page.get_by_role("dialog")).to_have_count(0)
    expect(page.get_by_role("heading", level=1)).to_have_text("Events")
    page.locator(".event").first.click()
    page.keyboard.press("Escape")
    page.wait_for_function("!history.state")
    page.go_back()
    expect(page.get_by_role("heading", level=1)).to_have_text("System")


def test_a_messages_link_opens_its_event_to_be_marked_and_deleted(visit, daemon):
    history = HistoryFile(daemon.state_dir, guest=True)
    history.add(event := make_event("zone", "n", "linked", 1.7e9, rule="pen", label="cat"), None)
    history.close()
    page = visit(f"events?camera=linked&id={event['id']}", "phone")
    for name in ("False", "Keep"):
        page.get_by_role("dialog").get_by_role("button", name=name).click()
    expect(page.locator(".event .marks")).to_have_text("False · Kept")
    page.once("dialog", lambda question: question.accept())
    page.get_by_role("button", name="Delete").click()
    expect(page.locator(".gallery")).to_have_text("No events")
    page.wait_for_function("!history.state")
    page.evaluate(f"location.hash = '#/events?id={event['id']}'")
    expect(page.locator(".toast")).to_contain_text("has expired or was deleted")


def test_list_heading_and_chart_agree_on_an_hour_while_events_go(visit, daemon):
    hour = time.time() // 3600 * 3600 - 7200
    history = HistoryFile(daemon.state_dir, guest=True)
    events = [make_event("zone", "n", "going", hour + at, rule="pen") for at in (-10, 1, 2, 3)]
    for event in events:
        history.add(event, None)
    page = visit("events?camera=going")
    expect(page.locator(".chart header")).to_contain_text("4 events")
    page.get_by_role("button", name="3 events").click()
    for left in (3, 2):
        expect(page.locator(".chart header")).to_contain_text(re.compile(f" to .*{left} events"))
        expect(page.locator(".bar[aria-pressed=true] b")).to_have_text(str(left))
        expect(page.locator(".event")).to_have_count(left)
        history.delete(events[left]["id"])
    history.close()


def test_a_clip_that_does_not_play_says_why(visit, daemon):
    page = visit("events?camera=lane")
    with_clip = page.locator(".event:has([data-clip=true])").first
    with_clip.click()
    path = page.get_by_role("link", name="Clip").get_attribute("href")
    clip = History(daemon.state_dir).find(path.split("/")[2]).clip
    clip.rename(aside := clip.with_suffix(".aside"))
    try:
        page.get_by_role("button", name="Play clip").click()
        expect(page.locator(".media")).to_have_text("The clip is no longer on the disk.")
    finally:
        aside.rename(clip)
    page.get_by_role("button", name="Show picture").click()
    page.evaluate("""async () => {
        const play = document.querySelector(".viewer .primary");
        await fetch("api/logout", {method: "POST"});
        play.click();
    }""")
    expect(page.locator(".login .complaint")).to_have_text("Your login has ended.")


def test_the_timeline_and_the_counts_show_what_a_rule_saw(visit, config):
    page = visit("edit?camera=lane")
    page.get_by_role("button", name="Line").click()
    drag(page, (0.5, 0.1), (0.5, 0.95))
    expect(page.locator(".paths [data-kind=past]").first).to_be_attached()
    expect(page.locator(".tally")).to_contain_text(re.compile(r"0 kept 0 lost [1-9]\d* new"))
    expect(page.locator(".examples a").first).to_be_visible()
    page.get_by_label("What it does").select_option(label="Only count")
    save(page, config)
    expect(page.locator(".figure")).to_contain_text("only counts")
    page.get_by_role("link", name="Timeline").click()
    page.get_by_label("Camera", exact=True).select_option("lane")
    expect(page.locator(".coverage")).to_contain_text("edged was not running")
    page.locator("article", has_text="the rule only counts").last.get_by_role("button").click()
    expect(page.locator(".paths [data-kind=chosen]")).to_have_count(1)
    page.get_by_role("link", name="Counts").click()
    page.get_by_label("Period").select_option("month")
    expect(page.locator(".card", has_text="lane · line").locator("thead")).to_have_text(
        re.compile(r"In [1-9]\d*Out 0")
    )
    with page.expect_download() as saved:
        page.get_by_role("link", name="CSV").click()
    assert ",lane,line,object," in saved.value.path().read_text()


def test_every_setting_of_a_rule_is_in_its_form(visit, config):
    config.write_text(config.read_text() + "location: {latitude: 52.5, longitude: 13.4}\n")
    ask(config.parent / "state", "reload")
    page = visit("edit?camera=yard", "phone")
    page.get_by_role("button", name="Loiter", exact=True).click()
    page.keyboard.press("Enter")
    for label in ("person", "car", "A time for each label", "Only at certain times", "fri"):
        page.get_by_label(label, exact=True).check()
    page.get_by_label("After, in seconds: car").fill("5m")
    page.get_by_role("combobox", name="From").select_option("sunset")
    page.get_by_label("From: minutes after sunset").fill("-30")
    page.get_by_label("To: time").fill("00:00")
    page.get_by_role("button", name="Add a date").click()
    page.get_by_label("On this date").fill("2030-12-25")
    page.get_by_label("These hours instead").fill("08:00-09:00, sunset-sunrise")
    for kind in ("zone", "occupancy", "loiter"):
        page.get_by_role("combobox", name="Type").select_option(kind)
    page.get_by_text("Size and movement").click()
    page.get_by_label("Least height").fill("0.1")
    page.get_by_label("Objects that").select_option(label="Stand still")
    page.get_by_role("button", name="Privacy").click()
    page.keyboard.press("Enter")
    camera = save(page, config)
    assert without_defaults(camera.rules[1]) | {"points": None} == {
        "name": "loiter",
        "type": "loiter",
        "points": None,
        "labels": ["car", "person"],
        "seconds": {"car": 300, "person": 20},
        "min_height": 0.1,
        "moving": False,
        "schedule": {
            "weekly": [{"days": ["fri"], "hours": "sunset-30m to 24:00"}],
            "exceptions": [{"date": "2030-12-25", "hours": ["08:00-09:00", "sunset-sunrise"]}],
        },
    }
    assert (len(camera.privacy), camera.masks) == (1, [])


def test_no_work_is_lost_to_a_key_an_open_polygon_or_another_save(visit, config):
    page = visit("edit?camera=yard")
    page.get_by_role("button", name="porch").click()
    page.keyboard.press("Backspace")
    page.get_by_label("Name", exact=True).fill("step")
    drag(page, (0.3, 0.3), (0.4, 0.4))
    config.write_text(
        config.read_text().replace(
            "clips: true", "clips: true, masks: [[0, 0], [0.1, 0], [0, 0.1]]"
        )
    )
    page.get_by_role("button", name="Zone").click()
    for corner in ((0.6, 0.5), (0.9, 0.5)):
        page.mouse.click(*spot(page, *corner))
    page.get_by_role("button", name="Save").click()
    expect(page.locator(".saving .complaint")).to_contain_text("needs another point")
    page.mouse.click(*spot(page, 0.7, 0.9))
    step, zone = save(page, config).rules
    assert (step.name, zone.points) == ("step", near((0.6, 0.5), (0.9, 0.5), (0.7, 0.9)))
    for kept in ("name: step   # by the door", "seconds: 1m", "masks: [[0, 0]"):
        assert kept in config.read_text()


def test_what_is_typed_during_a_slow_save_stays_and_leaving_says_so(visit, config):
    page, held = visit("edit?camera=yard"), []
    page.get_by_role("button", name="Anywhere").click()
    page.route("**/rules", lambda route: held.append(route), times=1)
    with page.expect_request("**/rules"):
        page.get_by_role("button", name="Save").click()
    page.get_by_label("Name", exact=True).fill("later")
    held[0].continue_()
    expect(page.locator(".toast")).to_contain_text("What you changed since is not saved yet")
    page.get_by_role("link", name="Back").click()
    expect(page.locator(".toast")).to_contain_text("not saved")
    page.get_by_role("link", name="Go on editing").click()
    assert [rule.name for rule in save(page, config).rules] == ["porch", "later"]


CUT_OFF = """() => [...document.querySelectorAll("main *, .top *, dialog *")].filter((each) => {
    const {left, right, width} = each.getBoundingClientRect();
    const scrollsOrIsDrawn = ".player, .graph, .table, .unseen, .brand, .bars, select";
    if (!width || each.closest(scrollsOrIsDrawn)) return false;
    const isText = each.matches("h1, h2, b, small, output, button, a");
    const isClipped = isText && each.clientWidth && each.scrollWidth > each.clientWidth + 1;
    return left < 0 || right > innerWidth + 0.5 || isClipped;
}).map((each) => each.outerHTML.slice(0, 80))"""


@pytest.mark.parametrize("width", [320, 390])
def test_long_names_leave_everything_in_reach_on_a_phone(visit, config, width):
    camera, rule = "Lieferanteneingangskamera-Nordseite", "the gate between the yard and the lane"
    text = config.read_text().replace("  yard:", f"  {camera}:").replace("porch", rule)
    config.write_text(text.replace("days: daily", "hours: '03:00-03:01'"))
    ask(config.parent / "state", "reload")
    page = visit("live", "phone")
    usual = page.viewport_size
    page.set_viewport_size({"width": width, "height": 640})
    views = {
        "live": ".rule-states .pill",
        f"camera?camera={camera}": ".figure output:not(:empty)",
        "events": ".event",
        "timeline": ".strip",
        "counts": ".counts tbody",
        "system": ".stores meter",
        "settings": ".entries .actions",
        f"edit?camera={camera}": ".row",
    }
    try:
        for view, part in views.items():
            page.evaluate("view => location.hash = `#/${view}`", view)
            expect(page.locator(part).first).to_be_visible()
            if view.startswith("edit"):
                page.locator(".row").click()
                expect(page.locator(".saving")).to_have_css("position", "static")
            assert page.evaluate(CUT_OFF) == [], view
            assert page.locator("html").evaluate("page => page.scrollWidth") == width
    finally:
        page.set_viewport_size(usual)
