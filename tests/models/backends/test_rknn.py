import ctypes
import logging
from dataclasses import replace

import numpy as np
import pytest

from edged.config.models import DetectorConfig
from edged.core.errors import ModelError
from edged.models.backends.opening import open_session
from edged.models.backends.session import InferenceError, ModelFile, Placement, Signature, Tensor
from edged.models.detecting.detector import load_detector
from edged.models.manifest import manifest_path, read_manifest
from harness import devices
from harness.layouts import dog_canvas
from harness.networks import npu_yolox, onnx_bytes

SHAPE = 1, 2, 2, 3


@pytest.fixture
def model(tmp_path):
    text = "m (uint8[1, 2, 2, 3] x) => (float[1, 2, 2, 3] y) { y = Cast<to = 1>(x) }"
    (tmp_path / "m.rknn").write_bytes(onnx_bytes(text))
    signature = Signature([Tensor("x", SHAPE, "uint8")], [Tensor("y", SHAPE)])
    return ModelFile(tmp_path / "m.rknn", signature=signature)


@pytest.mark.parametrize(
    ("chip", "masks"), [("rk3588", [1, 2, 4, 1]), ("rk3576", [1, 2, 1, 2]), ("rk3566", [0] * 4)]
)
def test_replicas_take_turns_at_the_cores(model, monkeypatch, tmp_path, chip, masks):
    npu = devices.npu(monkeypatch, tmp_path, chip)
    for replica in range(4):
        open_session(model, Placement(replica=replica))
    open_session(model, Placement(options={"core_mask": "0x7"}))
    assert [start["core_mask"] for start in npu.records("start")] == [*masks, 7]


@pytest.mark.parametrize("options", [{"core_mask": "all"}, {"cores": "1"}])
def test_a_mistyped_option_is_named(model, npu, options):
    with pytest.raises(ModelError, match=r"'all'|'cores'"):
        open_session(model, Placement(options=options))


def test_logging_keeps_its_level_names(model, npu):
    open_session(model, Placement())
    logging.getLogger("anything").setLevel("INFO")
    assert logging.getLevelName(logging.WARNING) == "WARNING"


@pytest.mark.parametrize(
    ("orders", "cause"),
    [
        ({"start": "refuse"}, "returned -1"),
        ({"start": "raise"}, "DEVICE_UNAVAILABLE"),
        ({"call": "none"}, "first call on rknn: the NPU gave no result"),
    ],
)
def test_a_failed_start_names_its_cause(model, npu, orders, cause):
    npu.behave(**orders)
    with pytest.raises(ModelError, match=cause):
        open_session(model, Placement())


def test_no_result_is_an_error_and_not_the_end(model, npu):
    session, inputs = open_session(model, Placement()), {"x": np.ones(SHAPE)}
    npu.behave(call="none")
    with pytest.raises(InferenceError):
        session.run(inputs)
    npu.behave()
    assert session.run(inputs)["y"].all()


def test_outputs_unlike_the_manifest_s_are_refused_with_both_shapes(model, npu):
    wrong = model.signature._replace(outputs=[Tensor("y", (1, 12))])
    with pytest.raises(ModelError, match=r"\(1, 2, 2, 3\).*\(1, 12\)"):
        open_session(replace(model, signature=wrong), Placement())
    assert len(npu.records("release")) == 1
    with pytest.raises(ModelError, match="needs its manifest"):
        open_session(replace(model, signature=None), Placement())


class Library:
    """librknnrt's three functions, for a model of these shapes."""

    def __init__(self, *sides):
        self.sides, self.destroyed = sides, False

    def rknn_init(self, *_):
        return 0

    def rknn_query(self, _, query, pointer, size):
        answer = pointer.contents
        if query == 0:
            answer[:] = [len(side) for side in self.sides]
            return 0
        shape = self.sides[query - 1][answer.index]
        answer.rank, answer.sides[: len(shape)] = len(shape), shape
        return 0 if size == 376 else -5

    def rknn_destroy(self, _):
        self.destroyed = True


@pytest.mark.slow
def test_a_file_without_a_manifest_goes_by_what_the_runtime_reports(npu, tmp_path, monkeypatch):
    path = npu_yolox(tmp_path)
    written = read_manifest(path)
    manifest_path(path).unlink()
    with pytest.raises(ModelError, match="Without a working NPU"):
        load_detector(DetectorConfig(model=str(path)), ["dog"], None)
    library = Library([(1, 416, 416, 3)], written.outputs)
    monkeypatch.setattr(ctypes, "CDLL", lambda _: library)
    detector = load_detector(DetectorConfig(model=str(path)), ["dog"], None)
    assert detector.detect(dog_canvas(), 0.5)[1].max() == pytest.approx(0.855, abs=0.02)
    assert library.destroyed
