"""Users' classifiers, in each format."""

import numpy as np
import pytest

from edged.core.errors import ModelError
from edged.models.backends.session import Placement
from edged.models.classifying.imagenet import Vocabulary
from edged.models.classifying.scorer import load_backbone, load_scorer
from edged.models.manifest import Manifest, write_manifest
from harness import devices
from harness.models import colour_classifier, npu_colours
from harness.networks import onnx_bytes, tflite_bytes

RED, BLUE = (np.full((224, 224, 3), bgr, np.uint8) for bgr in [(0, 0, 255), (255, 0, 0)])


def answers(path):
    scorer = load_scorer(str(path), Placement())
    scorer.self_test()
    return [Vocabulary.of(scorer.names).best(scorer.run(crop).logits) for crop in (RED, BLUE)]


def names(path):
    return [name for name, _ in answers(path)]


@pytest.mark.parametrize(
    "form", [{}, {"channels_last": True, "softmax": True}, {"channels_last": True, "uint8": True}]
)
def test_with_no_manifest_it_gets_rgb_in_its_own_layout(tmp_path, form):
    sure = pytest.approx(0.975, abs=0.01)
    assert answers(colour_classifier(tmp_path, **form)) == [("red", sure), ("blue", sure)]


def test_a_manifest_gives_the_colours_the_scaling_and_the_labels(tmp_path):
    path = colour_classifier(tmp_path)
    write_manifest(path, Manifest(colours="bgr", std=[255], labels=["b", "g", "r"]))
    score = pytest.approx(np.e / (np.e + 2), abs=0.001)
    assert answers(path) == [("r", score), ("b", score)]


def test_a_quantised_tflite_file(tmp_path):
    steps = 1 / 50, 0
    tensors = {
        "picture": ([1, 8, 8, 3], np.int8, steps),
        "axes": ([2], np.int32, None),
        "scores": ([1, 3], np.int8, steps),
    }
    mean = "MEAN", ["picture", "axes"], ["scores"]
    model = tflite_bytes(tensors, [mean], ["picture"], ["scores"], {"axes": np.int32([1, 2])})
    (path := tmp_path / "colours.tflite").write_bytes(model)
    path.with_suffix(".txt").write_text("red\ngreen\nblue\n")
    assert names(path) == ["red", "blue"]


def test_an_rknn_file_runs_on_the_npu(tmp_path, monkeypatch):
    npu = devices.npu(monkeypatch, tmp_path)
    assert names(npu_colours(tmp_path)) == ["red", "blue"]
    assert len(npu.records("start")) == 1


@pytest.mark.parametrize(("last", "kind"), [("Identity", "logits"), ("Sigmoid", "probabilities")])
def test_one_score_speaks_for_the_second_of_two_labels(tmp_path, last, kind):
    (path := tmp_path / "redness.onnx").write_bytes(
        onnx_bytes(f"""redness (float[1, 3, 8, 8] picture) => (float[1, 1] score) {{
            mix = Constant <value = float[3, 1] {{1, 0, -1}}> ()
            means = ReduceMean <axes = [2, 3], keepdims = 0> (picture)
            logit = MatMul (means, mix)
            score = {last} (logit) }}""")
    )
    path.with_suffix(".txt").write_text("cold\nwarm\n")
    with pytest.raises(ModelError, match="gives one score"):
        answers(path)
    write_manifest(path, Manifest(scores=kind))
    sure = pytest.approx(0.985, abs=0.01)
    assert answers(path) == [("warm", sure), ("cold", sure)]


@pytest.mark.parametrize(
    ("manifest", "cause"),
    [
        ({"labels": ["red", "green"]}, r"gives \[1, 3\], but its 2 labels call for \[1, 2\]"),
        ({"labels": ["red"]}, "one label"),
        ({"size": (64, 64)}, r"\[1, 3, 32, 32\], but the manifest has \[1, 3, 64, 64\]"),
        ({"outputs": [[1, 5]]}, r"\[1, 3\], but the manifest has \[1, 5\]"),
        ({"family": "yolov8"}, "not a classifier"),
    ],
)
def test_a_mismatch_is_refused_with_both_shapes(tmp_path, manifest, cause):
    path = colour_classifier(tmp_path)
    write_manifest(path, Manifest(**manifest))
    with pytest.raises(ModelError, match=cause):
        answers(path)


def test_missing_labels_and_a_damaged_file_are_named(tmp_path):
    path = colour_classifier(tmp_path)
    path.write_bytes(path.read_bytes()[:100])
    with pytest.raises(ModelError, match=r"colours\.onnx"):
        answers(path)
    colour_classifier(tmp_path).with_suffix(".txt").unlink()
    with pytest.raises(ModelError, match=r"Cannot read .*colours\.txt"):
        answers(path)


def test_a_conversion_that_is_not_resnet18_is_refused(tmp_path):
    with pytest.raises(ModelError, match=r"gives \[1, 3\], .* are \[1, 1000\], \[1, 512\]"):
        load_backbone(None, model=str(colour_classifier(tmp_path)))
