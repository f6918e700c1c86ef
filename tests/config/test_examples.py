"""The example configs and the reference stay true to the schema."""

import re

import msgspec
import pytest

from edged.config.keys import sections_of
from edged.config.load import load_config
from edged.config.schema import Config
from harness.needs import ROOT, data

REFERENCE = ROOT / "docs/config.md"
DOCUMENTED_ELSEWHERE = {
    "web": "web.md",
    "evidence": "evidence.md",
    "rules": "rules.md",
    **dict.fromkeys(["notify", "incidents", "dead_mans_switch"], "notifications.md"),
    "actions": "actions.md",
    "sightings": "sightings.md",
    **dict.fromkeys(["graph", "stages", "subgraphs"], "graph.md"),
}


@pytest.fixture(autouse=True)
def passwords(monkeypatch):
    for name in ("DRIVE_PASSWORD", "PORCH_PASSWORD", "CAMERA_PASSWORD", "MQTT_PASSWORD"):
        monkeypatch.setenv(name, "p@ss")
    monkeypatch.setenv("NOTIFY_URL", "ntfys://ntfy.example/topic")


@pytest.mark.parametrize(
    ("name", "cameras"), [("minimal", 1), ("multi-camera", 4), ("rk3588", 3), ("jetson", 2)]
)
def test_an_example_loads_and_reaches_a_worker_unchanged(name, cameras):
    config = load_config(ROOT / f"configs/{name}.yaml").config
    assert len(config.cameras) == cameras
    assert next(iter(config.cameras.values())).password == "p@ss"
    assert msgspec.msgpack.decode(msgspec.msgpack.encode(config), type=Config) == config


@pytest.mark.parametrize(("name", "rules"), [("pets", 9), ("stadtmitte", 4), ("one-by-one", 1)])
def test_the_scenes_of_the_test_data(name, rules):
    [camera] = load_config(data(f"scenes/{name}.yaml")).config.cameras.values()
    assert len(camera.rules) == rules
    assert camera.source.startswith(str(data("data")))


@pytest.mark.parametrize("page", ["config.md", "guides/house.md", "guides/shop.md"])
def test_the_examples_in_the_manual_load(load, page):
    examples = re.findall("```yaml\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)
    assert examples
    for example in examples:
        assert load(example).config.cameras


def test_the_reference_has_a_row_for_every_key():
    rows = set(re.findall(r"^\| `([\w.]+)` \|", REFERENCE.read_text(), re.MULTILINE))
    keys = {
        ".".join([*path, field.encode_name])
        for path, section in sections_of(msgspec.inspect.type_info(Config))
        if DOCUMENTED_ELSEWHERE.keys().isdisjoint(path)
        for field in section.fields
    }
    assert rows == {key.removeprefix("cameras.NAME.") for key in keys}


@pytest.mark.parametrize(("under", "page"), DOCUMENTED_ELSEWHERE.items())
def test_the_linked_pages_name_the_other_keys(under, page):
    assert f"({page})" in REFERENCE.read_text()
    text = (ROOT / "docs" / page).read_text()
    keys = {
        field.encode_name
        for path, section in sections_of(msgspec.inspect.type_info(Config))
        if under in path and (under == "rules" or "schedule" not in path)
        for field in section.fields
    }
    assert {key for key in keys if not re.search(rf"[`.]{key}`|\b{key}:", text)} == set()
