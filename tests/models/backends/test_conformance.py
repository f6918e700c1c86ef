"""What every backend must do. EDGED_TEST_BACKENDS adds this machine's own, such as `cuda`."""

import os
from dataclasses import replace

import cv2
import numpy as np
import pytest

from edged.config.models import DetectorConfig
from edged.core.errors import ModelError
from edged.models.backends.opening import open_session
from edged.models.backends.session import ModelFile, Placement, Signature, Tensor
from edged.models.detecting.detector import load_detector
from harness.devices import require_opencl
from harness.needs import data
from harness.networks import npu_yolox, onnx_bytes, tflite_bytes

ASKED = os.environ.get("EDGED_TEST_BACKENDS", "").split()
OPENCL = pytest.param("opencl", marks=pytest.mark.slow)
REAL = ["cpu", "tflite", OPENCL, *sorted({*ASKED} - {"opencl"})]
FAKE = {"fake cuda": "gpu", "fake tensorrt": "gpu", "fake rknn": "npu"}

SHAPE = 1, 4, 6, 3
ONNX_MODEL = """
mix (float[1, h, w, 3] a, float[1, h, w, 3] b) => (float[1, h, w, 3] sum, float[1, h, w, 3] gap) {
    sum = Add(a, b)
    gap = Sub(a, b)
}
"""


@pytest.fixture(params=[*REAL, *FAKE])
def placement(request, tmp_path):
    if request.param in FAKE:
        request.getfixturevalue(FAKE[request.param])
    if request.param == "opencl":
        require_opencl()
    return Placement(request.param.removeprefix("fake "), cache=tmp_path)


@pytest.fixture
def model(placement, tmp_path):
    """Two inputs with free sides, their sum and their difference."""
    suffix = placement.backend if placement.backend in ("tflite", "rknn") else "onnx"
    path = tmp_path / f"a model.{suffix}"
    inputs, outputs = ["a", "b"], ["sum", "gap"]
    if suffix == "tflite":
        tensors = dict.fromkeys(inputs + outputs, ([1, -1, -1, 3], "float32", None))
        operators = [("ADD", inputs, ["sum"]), ("SUB", inputs, ["gap"])]
        path.write_bytes(tflite_bytes(tensors, operators, inputs, outputs))
    else:
        path.write_bytes(onnx_bytes(ONNX_MODEL))
    signature = Signature(*([Tensor(name, SHAPE) for name in side] for side in (inputs, outputs)))
    return ModelFile(path, dict.fromkeys(inputs, SHAPE), signature if suffix == "rknn" else None)


def numbers(seed, shape=SHAPE):
    """Whole and small, so that every precision is exact."""
    return np.random.default_rng(seed).integers(0, 200, shape).astype(np.float32)


def test_it_describes_its_tensors_and_computes_them(model, placement):
    session = open_session(model, placement)
    assert session.backend == placement.backend
    described = [(tensor.name, tensor.dtype, tensor.layout) for tensor in session.inputs]
    assert described == [("a", "float32", "nhwc"), ("b", "float32", "nhwc")]
    a, b = numbers(1), numbers(2)
    first = session.run({"b": b, "a": a})
    assert list(first) == [tensor.name for tensor in session.outputs] == ["sum", "gap"]
    assert all(tensor.takes(SHAPE) for tensor in session.outputs)

    strided_bytes = np.asfortranarray(a.astype(np.uint8))
    second = session.run({"a": strided_bytes, "b": a})
    session.close()
    session.close()
    np.testing.assert_array_equal(second["sum"], 2 * a)
    np.testing.assert_array_equal(first["sum"], a + b, "a later call has overwritten it")
    np.testing.assert_array_equal(first["gap"], a - b)
    np.testing.assert_array_equal(a, numbers(1), "an input was changed")


def test_it_takes_the_shapes_that_it_says_and_survives_the_others(model, placement):
    session = open_session(model, placement)
    other = dict.fromkeys("ab", numbers(3, (1, 8, 2, 3)))
    refused = [{"a": numbers(1)}, dict.fromkeys("abc", numbers(1))]
    refused.append(dict.fromkeys("ab", numbers(1)[0]))
    assert session.inputs[0].fixed == (placement.backend != "cpu")
    if session.inputs[0].fixed:
        assert session.inputs[0].shape == SHAPE
        refused.append(other)
    else:
        np.testing.assert_array_equal(session.run(other)["sum"], 2 * other["a"])
    for inputs in refused:
        with pytest.raises(ValueError, match="input"):
            session.run(inputs)
    assert not session.run(dict.fromkeys("ab", numbers(1)))["gap"].any()


@pytest.mark.parametrize("damage", ["missing", "cut short"])
def test_a_bad_file_is_named(model, placement, damage):
    if damage == "missing":
        model.source.unlink()
    else:
        model.source.write_bytes(model.source.read_bytes()[:40])
    with pytest.raises(ModelError, match=r"a model\."):
        open_session(model, placement)


def test_another_kind_of_file_is_refused(model, placement):
    other = model.source.with_suffix(".rknn" if model.suffix == ".onnx" else ".onnx")
    with pytest.raises(ModelError, match="cannot run"):
        open_session(replace(model, source=other), placement)


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_the_real_yolox_finds_the_dog(placement, tmp_path):
    if placement.backend == "opencl" and "opencl" not in ASKED:
        pytest.skip("its kernels take minutes to build; set EDGED_TEST_BACKENDS=opencl")
    folder = data("models")
    model = {
        "tflite": lambda: folder / "yolox_nano.tflite",
        "rknn": lambda: npu_yolox(tmp_path),
    }.get(placement.backend, lambda: "yolox_nano")()
    expected = {"bicycle": 0.803, "car": 0.798, "dog": 0.855}
    detector = load_detector(DetectorConfig(model=str(model)), expected, folder, placement)
    canvas = np.full((416, 416, 3), 114, np.uint8)
    canvas[:312] = cv2.resize(cv2.imread(str(data("data/dog.jpg"))), (416, 312))
    _, scores, classes = detector.detect(canvas, 0.5)
    best = {label: scores[classes == index].max() for index, label in enumerate(detector.labels)}
    assert best == pytest.approx(expected, abs=0.02)
    assert detector.backend == placement.backend
    detector.self_test()
    detector.close()
