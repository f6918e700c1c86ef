"""The gate with a user's classifier that wakes for red frames."""

import numpy as np
import pytest

from edged.config.load import load_config
from edged.core.errors import ConfigError, ModelError
from edged.core.stage import StageContext
from edged.stages import gate as learned_gate
from edged.stages.gate import Gate
from edged.vision.tracks import Track, Tracks
from harness import devices
from harness.daemon import eventually, write_config
from harness.models import colour_classifier, npu_colours
from harness.scenes import config_of, frame_of, started

RED, GREEN = (40, 40, 220), (40, 140, 40)


class Scene:
    def __init__(self, model, last_fault="", **settings):
        self.gate, self.time, self.said = Gate(), 0.0, []
        self.gate.context = StageContext(last_fault=last_fault)
        self.gate.context.announce = lambda kind, *_, **fields: self.said.append(kind)
        self.configure = lambda **more: self.gate.configure(config_of(gate=settings | more))
        settings |= {"model": model and str(model), "wake_on": ["Red"], "check_interval": 1000}
        started(self.gate, config_of(gate=settings))

    def looks(self, colour, frames=10, *, moving=True, tracks=()):
        """How many of these frames open the gate. The first of all is a sweep, and is left out."""
        opened = 0
        for _ in range(frames):
            image = np.full((240, 320, 3), colour, np.uint8)
            x = round(self.time * 100) % 280 if moving else 0
            image[100:160, x : x + 30] = 255
            self.frame = frame_of(image, self.time)
            found = self.gate.process(self.frame, Tracks(self.time, (320, 240), list(tracks)))
            opened += found is not None and self.time > 0
            self.time += 0.2
        return opened


def test_after_the_pixel_gate_both_must_agree(tmp_path):
    model = colour_classifier(tmp_path)
    assert Scene(model).looks(GREEN) == 0
    assert Scene(model).looks(RED) == Scene(None).looks(GREEN) >= 8
    assert Scene(model).looks(RED, moving=False) == 0
    assert Scene(model, threshold=0.99).looks(RED) == 0


def test_alone_it_needs_no_motion(tmp_path):
    model = colour_classifier(tmp_path)
    assert Scene(model, alone=True).looks(RED, moving=False) >= 2
    assert Scene(model, alone=True).looks(GREEN) == 0


@pytest.mark.parametrize("resting", [False, True])
def test_it_never_shuts_out_a_tracked_object(tmp_path, resting):
    scene = Scene(colour_classifier(tmp_path))
    track = Track(1, 1, "car", 0.9, (0, 90, 320, 170), (0, 0), resting=resting)
    assert scene.looks(GREEN, tracks=[track]) >= 5


def test_a_failed_gate_opens_says_so_and_comes_back(tmp_path, monkeypatch):
    monkeypatch.setattr(learned_gate, "RETRY_SECONDS", 0)
    npu = devices.npu(monkeypatch, tmp_path)
    scene = Scene(npu_colours(tmp_path))
    assert scene.looks(GREEN) == 0
    npu.behave(call="none")
    assert scene.looks(GREEN) >= 8
    assert (scene.said, scene.frame.effects.degraded) == (["fault"], True)
    npu.behave()
    eventually(lambda: scene.looks(GREEN, 2) == 0)
    assert (scene.said, scene.frame.effects.degraded) == (["fault", "recovered"], False)


def test_a_device_that_is_down_does_not_stop_the_start_but_a_bad_file_does(tmp_path, monkeypatch):
    devices.npu(monkeypatch, tmp_path).behave(start="refuse")
    scene = Scene(npu_colours(tmp_path))
    assert (scene.said, scene.looks(GREEN) >= 8) == (["fault"], True)
    colour_classifier(tmp_path).with_suffix(".txt").write_text("red\ngreen\n")
    with pytest.raises(ModelError, match=r"\[1, 3\]"):
        Scene(tmp_path / "colours.onnx")


def test_a_gate_that_stalled_comes_back_without_its_model(tmp_path):
    scene = Scene(colour_classifier(tmp_path), last_fault="stage_hung")
    assert (scene.said, scene.looks(GREEN) >= 8) == (["fault"], True)


def test_a_reload_adds_and_removes_it(tmp_path):
    scene = Scene(None)
    scene.configure(model=str(colour_classifier(tmp_path)))
    eventually(lambda: scene.looks(GREEN, 5) == 0)
    scene.configure(model=None)
    assert scene.looks(GREEN) >= 8


@pytest.mark.parametrize(
    ("gate", "cause"),
    [
        ({"model": "colours.onnx"}, "needs `wake_on`"),
        ({"model": "colours.onnx", "wake_on": "redd"}, "no class 'redd'.*'red'"),
        ({"model": "colours.txt"}, "not the path of an .onnx"),
        ({"model": "colours.onnx", "backend": "rknn"}, "cannot run"),
        ({"alone": True}, "there is no `model`"),
    ],
)
def test_mistakes_are_found_without_a_runtime(tmp_path, gate, cause):
    colour_classifier(tmp_path)
    path = write_config(tmp_path, {"cameras": {"yard": {"source": "a.mp4", "gate": gate}}})
    with pytest.raises(ConfigError, match=cause):
        Gate().configure(load_config(path).config)
