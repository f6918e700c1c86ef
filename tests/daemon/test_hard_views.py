"""What the real daemon says and keeps about a view that the model finds hard."""

import json

import cv2
import numpy as np
import pytest

from edged.evidence.history import History, HistoryFilter
from harness import footage
from harness.daemon import eventually
from harness.needs import data
from harness.scenes import path, street, with_pickup

pytestmark = pytest.mark.slow

LINE = {"name": "gate", "type": "line", "points": [[0.5, 0], [0.5, 1]]}


def test_status_says_that_a_panning_camera_s_rules_rest(start):
    lefts = path((0, 0), (1, 0), (4, 200), (7, 0)).astype(int)
    clip = footage.video("panning", lambda: (street()[:, x : x + 560].copy() for x in lefts))
    camera = {"source": clip, "loop": True, "rules": [LINE]}
    daemon = start(
        {"cameras": {"yard": camera}, "classifiers": False}, EDGED_MODEL_DIR=data("models")
    )
    status = daemon.wait_for(lambda s: s["cameras"]["yard"]["readings"].get("view") == "moving")
    assert any("camera yard is panning or zooming" in text for text in status["warnings"])


def test_what_a_ceiling_camera_has_learned_outlives_the_daemon(start):
    camera = {"source": data("sites/lobby-a.mp4"), "loop": True, "fps": 5}
    config = {"cameras": {"lobby": camera}, "classifiers": False}
    daemon = start(config, EDGED_MODEL_DIR=data("models"))
    file = daemon.state_dir / "learned-detect.json"
    eventually(file.exists)
    assert daemon.stop() == 0
    learned = json.loads(file.read_text())

    camera["masks"] = [[[0, 0], [1, 0], [1, 1], [0, 1]]]  # so that it learns nothing new
    daemon = start(config, EDGED_MODEL_DIR=data("models"))
    daemon.wait_frames(3)
    assert daemon.stop() == 0
    assert json.loads(file.read_text()) == learned
    assert "could not be restored" not in daemon.log

    camera["rotate"] = 180
    daemon = start(config, EDGED_MODEL_DIR=data("models"))
    daemon.wait_frames(3)
    assert daemon.stop() == 0
    assert json.loads(file.read_text())["cameras"] == {}


def test_the_picture_of_a_car_that_has_driven_on_shows_it_where_its_box_is(start):
    places = path((0, 1000), (1, 900), (4, -130), (30, -130))
    clip = footage.video("drive-by", lambda: (with_pickup(street(), x) for x in places))
    config = {
        "cameras": {"yard": {"source": clip}},
        "classifiers": {"type": {"min_score": 1}},  # it is never sure, so the alarm waits
        "evidence": {"keep_free_mb": 0},
    }
    daemon = start(config, EDGED_MODEL_DIR=data("models"))
    history = History(daemon.state_dir)
    entry = eventually(
        lambda: [e for e in history.after(0, HistoryFilter(types=["object"])) if e.picture]
    )[0]
    picture = cv2.resize(cv2.imread(str(entry.picture)), (768, 576))
    left, top, right, bottom = (np.array(entry.event["box"]) * (768, 576, 768, 576)).astype(int)
    inside = np.s_[top + 8 : bottom - 8, left + 8 : right - 8]
    with_car = with_pickup(street(), (left + right) / 2)
    assert right - left > 150
    assert (
        cv2.absdiff(picture, with_car)[inside].mean()
        < 0.7 * cv2.absdiff(picture, street())[inside].mean()
    )
