"""What release 0.1 stored and trained opens whole."""

import json
import os
import shutil
import subprocess
import sys
from collections import Counter
from datetime import datetime, timedelta

import av
import cv2
import pytest

from edged.evidence.history import History
from harness import footage
from harness.broker import Subscriber
from harness.crops import sort_coco
from harness.daemon import EDGED, Daemon, edged, write_config
from harness.models import resnet18_file
from harness.needs import ROOT, data, missing, program
from harness.scenes import Watch, path, with_person
from harness.windy import windy_street

pytestmark = pytest.mark.slow

RELEASE = "f1f5b2d"


def test_its_state_directory_opens_whole(tmp_path, broker):
    stored = data(f"stored/{RELEASE}")
    shutil.copytree(stored / "state", tmp_path / "state", copy_function=shutil.copyfile)
    for folder, _, _ in os.walk(tmp_path / "state"):
        os.chmod(folder, 0o700)  # noqa: PTH101
    lines = map(json.loads, (stored / "events.jsonl").read_text().splitlines())
    files = ("picture", "clip", "clip_offset")
    events = [{key: line[key] for key in line if key not in files} for line in lines]
    arguments = [stored / "edged.yaml"], "--model-dir", data("models")
    with (
        Subscriber(broker) as heard,
        Daemon(tmp_path, *arguments, BROKER_PORT=broker.port) as daemon,
    ):
        status = daemon.wait_for(bool)
        for event in events:
            (delivered, *_) = heard.wait_for_events(id=event["id"])
            assert event.items() <= delivered.items()
        daemon.wait_for(lambda _: History(daemon.state_dir).last_position() > len(events))
    assert [camera["armed"] for camera in status["cameras"].values()] == [True, False]
    assert "damaged" not in daemon.log
    entries = History(daemon.state_dir).after(0, limit=len(events))
    assert [entry.event for entry in entries] == events
    assert all(cv2.imread(str(entry.picture)) is not None for entry in entries)
    crossings = Counter(event["direction"] for event in events if event["type"] == "line")
    until = datetime.fromisoformat(events[-1]["time"][:19] + "+00:00") + timedelta(hours=1)
    counted = edged(
        "counts", "--state-dir", daemon.state_dir, "--until", until.isoformat(), "--format", "json"
    )
    rows = json.loads(counted.stdout)
    assert crossings
    assert {way: sum(row[way] or 0 for row in rows) for way in crossings} == crossings
    clips = {entry.clip for entry in entries} - {None}
    assert {clip.name for clip in clips} >= {clip.name for clip in stored.rglob("*.mp4")}
    for clip in clips:
        with av.open(str(clip)) as video:
            assert list(video.decode(video=0))


@pytest.fixture(scope="module")
def train(tmp_path_factory):
    """Runs that release's `edged train`, out of the repository. What it makes is cached."""
    code, made = tmp_path_factory.mktemp("release"), ROOT / ".test_cache" / f"trained-{RELEASE}"

    def train(name, make_arguments):
        if not (made / name).is_dir():
            resnet18_file()
            archive = subprocess.run(
                [program("git"), "archive", RELEASE, "edged"], cwd=ROOT, capture_output=True
            )
            if archive.returncode:
                missing(f"this checkout lacks commit {RELEASE}")
            subprocess.run(["tar", "-x", "-C", code], input=archive.stdout, check=True)
            (draft := made / f".{name}-{os.getpid()}").mkdir(parents=True)
            arguments = [*make_arguments(), "-o", name, "--model-dir", data("models")]
            variables = {**os.environ, "PYTHONPATH": str(code)}
            where = [sys.executable, "-c", "import edged; print(edged.__file__)"]
            assert str(code) in subprocess.check_output(where, cwd=draft, env=variables, text=True)
            subprocess.run([*EDGED, "train", *arguments], cwd=draft, env=variables, check=True)
            draft.rename(made / name)
        return made / name

    return train


def test_its_classifier_answers(tmp_path, train):
    folder = train("kind", lambda: [sort_coco(tmp_path / "kind", ["person", "car"], most=20)])
    (head,) = folder.iterdir()
    clip = footage.video("pets-40", lambda: footage.pictures(footage.PETS, 0, 40))
    rule = {
        "name": "seen",
        "type": "object",
        "labels": ["person"],
        "attributes": {"kind": ["person"]},
    }
    config = {
        "cameras": {"yard": {"source": clip, "rules": [rule | {"if_no_attribute": "ignore"}]}},
        "classifiers": {"kind": {"model": head, "labels": ["person"]}},
    }
    events = tmp_path / "events.jsonl"
    done = edged(
        "replay", write_config(tmp_path, config), "--events", events, "--model-dir", data("models")
    )
    assert done.returncode == 0, done.stderr
    alarms = list(map(json.loads, events.read_text().splitlines()))
    assert {alarm["attributes"]["kind"]["label"] for alarm in alarms} == {"person"}


def test_its_gate_sleeps_through_litter_and_wakes_for_a_walker(train):
    clip = windy_street(walks=3, pause=2)
    gate = {
        "model": str(train("yard", lambda: ["--gate", clip]) / "yard.onnx"),
        "check_interval": 100,
    }
    empty = list(footage.pictures(clip, 0, 20))
    assert Watch(gate=gate).run(empty).looks(since=0.5) < Watch().run(empty).looks(since=0.5) / 2
    walker = (with_person(empty[-1], x, 380) for x in path((0, 700), (2, 540)))
    assert Watch(gate=gate).run([*empty[-5:], *walker]).ids()
