"""A copy of edged gets a new type of rule, as one module and one row, and nothing else."""

import json
import shutil

import pytest
from playwright.sync_api import expect

from harness.broker import free_port
from harness.daemon import EDGED, Daemon, edged, eventually, write_config
from harness.needs import ROOT
from harness.web import page_link

pytestmark = pytest.mark.slow

ROAD = [[0.2, 0.2], [0.8, 0.2], [0.8, 0.9], [0.2, 0.9]]
TABLE = "RULE_TYPES = (\n"
ROW = '    "edged.vision.rules.speed:SpeedRule",\n'


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    folder = tmp_path_factory.mktemp("checkout")
    package = shutil.copytree(ROOT / "edged", folder / "edged")
    shutil.copy(ROOT / "harness/speed_rule.py", package / "vision/rules/speed.py")
    table = package / "config/rules.py"
    table.write_text(table.read_text().replace(TABLE, TABLE + ROW))
    return folder


def config_of(clip, limits, **top_level):
    rules = [
        {"name": name, "type": "speed", "points": ROAD, "fastest": fastest}
        for name, fastest in limits.items()
    ]
    camera = {"source": clip, "loop": True, "rules": rules}
    return {"detector": "motion", "classifiers": {}, "cameras": {"yard": camera}, **top_level}


def test_the_config_takes_it_and_a_replay_raises_its_event(checkout, clip, tmp_path):
    assert '"fastest"' in edged("schema", cwd=checkout).stdout
    refused = edged("check", write_config(tmp_path, config_of(clip, {"drive": 0})), cwd=checkout)
    assert "rules[0].fastest: everything is faster than that" in refused.stderr

    config = write_config(tmp_path, config_of(clip, {"drive": 100, "runway": 1000}))
    events = tmp_path / "events.jsonl"
    done = edged("replay", config, "--executor=sequential", "--events", events, cwd=checkout)
    assert done.returncode == 0, done.stderr
    [event] = map(json.loads, events.read_text().splitlines())
    assert (event["type"], event["rule"]) == ("speed", "drive")
    assert event["speed"] > 100


def test_home_assistant_and_the_page_know_it(checkout, clip, tmp_path, broker, open_page):
    outputs = {"mqtt": {"port": broker.port, "discovery": True}, "web": {"port": free_port()}}
    config = config_of(clip, {"drive": 100}, **outputs)
    with Daemon(tmp_path, config, program=["env", "-C", checkout, *EDGED]) as daemon:

        def entities():
            announced = map(json.loads, broker.retained("homeassistant/#").values())
            by_name = {entity["name"]: entity for entity in announced}
            return {"Alarm", "drive", "drive count", "drive occupied"} <= by_name.keys() and by_name

        announced = eventually(entities)
        assert announced["drive"]["event_types"] == ["speed"]
        assert "speed" in announced["Alarm"]["event_types"]

        page = open_page(page_link(daemon))
        expect(page.locator(".shape polygon.edge")).to_have_css("stroke", "rgb(255, 136, 0)")
        page.get_by_role("link", name="Edit rules").click()
        expect(page.locator(".editor .player")).to_have_attribute("data-live", "true")
        page.get_by_role("button", name="Speed", exact=True).click()
        page.keyboard.press("Enter")
        expect(page.get_by_label("Fastest allowed")).to_have_value("50")
        page.get_by_label("Type").select_option("loiter")
        page.get_by_role("button", name="Save").click()
        expect(page.locator(".toast")).to_contain_text("Saved")
