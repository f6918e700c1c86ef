import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.lib.stride_tricks import sliding_window_view
from safetensors.numpy import load_file, save_file

from edged.core.errors import ModelError
from edged.models.backends.onnx_runtime import evaluate
from edged.models.classifying.scorer import load_backbone
from edged.models.preparing import resnet
from edged.models.preparing.entry import Recipe
from edged.models.preparing.resnet import MAX_WEIGHT, ResNet18, round_weights
from harness.models import resnet18_file
from harness.needs import data

pytestmark = pytest.mark.slow

DOG_BREEDS = range(151, 269)


@pytest.fixture(scope="module")
def tensors():
    return load_file(resnet18_file())


@pytest.fixture(scope="module")
def dog():
    return cv2.resize(cv2.imread(str(data("data/dog.jpg")))[200:550, 90:360], (128, 128))


def forward(tensors, bgr):
    """The paper's network in NumPy and float64, with nothing folded and no code shared."""

    def windows(x, size, stride):
        padded = np.pad(x, [(0, 0), *[(size // 2, size // 2)] * 2])
        return sliding_window_view(padded, (size, size), axis=(1, 2))[:, ::stride, ::stride]

    def layer(x, convolution, norm, stride=1):
        kernel = tensors[f"{convolution}.weight"].astype(float)
        x = np.tensordot(kernel, windows(x, kernel.shape[-1], stride), ([1, 2, 3], [0, 3, 4]))
        mean, variance, scale, shift = (
            tensors[f"{norm}.{part}"][:, None, None]
            for part in ("running_mean", "running_var", "weight", "bias")
        )
        return (x - mean) / np.sqrt(variance + 1e-5) * scale + shift

    x = ((bgr[..., ::-1] / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]).transpose(2, 0, 1)
    x = windows(layer(x, "conv1", "bn1", 2).clip(0), 3, 2).max(axis=(3, 4))
    for block in (f"layer{stage}.{index}" for stage in (1, 2, 3, 4) for index in (0, 1)):
        halves = f"{block}.downsample.0.weight" in tensors
        y = layer(x, f"{block}.conv1", f"{block}.bn1", 2 if halves else 1).clip(0)
        if halves:
            x = layer(x, f"{block}.downsample.0", f"{block}.downsample.1", 2)
        x = (x + layer(y, f"{block}.conv2", f"{block}.bn2")).clip(0)
    return tensors["fc.weight"] @ x.mean(axis=(1, 2)) + tensors["fc.bias"]


def test_the_assembled_graph_matches_an_independent_forward_pass(tensors, dog):
    (logits,) = evaluate(ResNet18(tensors).graph.finish(None), [dog[np.newaxis]])
    np.testing.assert_allclose(logits[0], forward(tensors, dog), atol=0.001)
    assert logits.argmax() in DOG_BREEDS


def test_the_published_weights_run_in_int8_and_stay_close(tensors, dog):
    built = resnet.build(resnet18_file(), Recipe("resnet", "resnet18", 1000))
    assert len(built.model) < resnet18_file().stat().st_size / 3
    (logits,) = evaluate(built.model, [dog[np.newaxis]])
    assert np.corrcoef(logits[0, :1000], forward(tensors, dog))[0, 1] > 0.98
    assert logits[0, :1000].argmax() in DOG_BREEDS


def test_int8_that_disagrees_with_float32_is_not_used(monkeypatch):
    calibration = resnet.shipped_calibration()
    calibration.ranges["layer2.0"] = [0, 0.1]
    monkeypatch.setattr(resnet, "shipped_calibration", lambda: calibration)
    built = resnet.build(resnet18_file(), Recipe("resnet", "resnet18", 1000))
    assert built.expected[0, :100] == pytest.approx(calibration.logits, abs=0.01)


def test_other_weights_stay_in_float32(tensors, dog, tmp_path):
    tuned = tensors | {"conv1.weight": tensors["conv1.weight"] * 3}
    save_file(tuned, tmp_path / "tuned.safetensors")
    built = resnet.build(tmp_path / "tuned.safetensors", Recipe("resnet", "resnet18", 1000))
    (logits,) = evaluate(built.model, [dog[np.newaxis]])
    np.testing.assert_allclose(logits[0, :1000], forward(tuned, dog), atol=0.01)


@given(arrays(np.float32, (2, 5, 3, 3), elements=st.floats(-MAX_WEIGHT, MAX_WEIGHT, width=32)))
def test_rounding_keeps_each_weight_near_and_each_filters_sum(steps):
    error = round_weights(steps) - steps
    assert abs(error).max() <= 1
    assert abs(error.sum(axis=(1, 2, 3))).max() <= 0.501


def test_a_truncated_or_foreign_file_gives_one_clear_error(tmp_path):
    path = tmp_path / "resnet18.safetensors"
    with resnet18_file().open("rb") as whole:
        path.write_bytes(whole.read(100_000))
    with pytest.raises(ModelError, match=r"resnet18\.safetensors is damaged"):
        load_backbone(tmp_path)
    save_file({"embedding": np.zeros(3, np.float32)}, path)
    with pytest.raises(ModelError, match="does not hold the tensors of ResNet-18"):
        resnet.read_tensors(path)
