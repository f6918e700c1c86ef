import json
import re
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from edged.api import Graph
from edged.tools.demo_scene import draw_demo_scene
from harness.daemon import edged, write_config

pytestmark = pytest.mark.slow

ZONE = "Asia/Tokyo"


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    draw_demo_scene(path := tmp_path_factory.mktemp("replay") / "scene.mp4")
    return path


@pytest.fixture
def config(tmp_path, clip):
    """Its rule is armed for one hour, on a day that is past."""
    schedule = {
        "weekly": [{"days": "daily", "hours": "03:00-03:01"}],
        "exceptions": [{"date": "2026-01-31", "hours": "22:00-23:00"}],
    }
    camera = {"source": clip, "fps": 5, "max_size": [320, 240]}
    camera["rules"] = [{"name": "any", "type": "object", "schedule": schedule}]
    settings = {"timezone": ZONE, "detector": "motion", "classifiers": {}}
    return write_config(tmp_path, settings | {"cameras": {"yard": camera}})


def test_schedules_are_ignored_unless_the_recording_s_time_is_given(config):
    config = config.rename(config.with_suffix(".yaml.new"))
    plain = edged("replay", config, "--executor=sequential")
    assert "Schedules are ignored" in plain.stderr
    assert re.match(r"0:\d\d\.\d  yard: object: object #1 appeared, rule any", plain.stdout)

    events = config.with_name("events.jsonl")
    assert edged("replay", config, "--at", "2026-01-31T22:30", "--events", events).returncode == 0
    alarms = [json.loads(line) for line in events.read_text().splitlines()]
    assert len(alarms) == len(plain.stdout.splitlines())
    began = datetime(2026, 1, 31, 22, 30, tzinfo=ZoneInfo(ZONE)).timestamp()
    for alarm in alarms:
        moment = datetime.fromisoformat(alarm["time"].replace("Z", "+00:00")).timestamp()
        assert moment - began == pytest.approx(alarm["stream_time"], abs=0.002)

    assert Graph(config).replay(at=datetime(2026, 1, 31, 12, tzinfo=ZoneInfo(ZONE))) == []
    assert "before 2025" in edged("replay", config, "--at", "2009-01-31").stderr


def test_a_video_needs_no_config(clip):
    done = edged("replay", clip, "--detector", "MOTION", "--executor=sequential", "--at", "22:00")
    assert re.match(r"0:\d\d\.\d  22:00:\d\d scene: object", done.stdout), done.stderr
