import cv2
import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edged.config.models import DEFAULT_LABELS, DetectorConfig
from edged.core.errors import ConfigError, ModelError
from edged.models.backends.onnx_runtime import evaluate
from edged.models.catalogue import COCO_LABELS
from edged.models.detecting.detector import load_detector
from edged.models.detecting.tables import YoloxTable, cell_count
from harness.models import colour_classifier
from harness.needs import data

DOG_SCORES = {"dog": 0.855, "bicycle": 0.803, "car": 0.798}


@pytest.fixture(scope="module")
def dog():
    canvas = np.full((416, 416, 3), 114, np.uint8)
    canvas[:312] = cv2.resize(cv2.imread(str(data("data/dog.jpg"))), (416, 312))
    return canvas


@pytest.fixture(scope="module")
def detector():
    return load_detector(DetectorConfig(), DEFAULT_LABELS, data("models"))


def load(path, labels=DEFAULT_LABELS):
    return load_detector(DetectorConfig(model=str(path)), labels, None)


def decode(rows, width, height, min_score):
    count = rows.shape[1] - 5
    return YoloxTable(count).decode([rows], (width, height), np.arange(count), min_score)


def best_scores(detector, image):
    _, scores, classes = detector.detect(image, 0.5)
    return {detector.labels[index]: scores[classes == index].max() for index in set(classes)}


@pytest.mark.slow
@pytest.mark.parametrize("export", ["yolox_nano.onnx", "yolox_nano_reexport.onnx"])
def test_each_export_gets_a_free_size_and_keeps_its_scores(export, dog):
    detector = load(data(f"models/{export}"))
    assert detector.fixed_size is None
    assert best_scores(detector, dog) == pytest.approx(DOG_SCORES, abs=0.002)


def test_every_candidate_is_the_stock_graphs(detector, dog):
    planes = dog.transpose(2, 0, 1)[np.newaxis].astype(np.float32)
    (raw,) = evaluate(data("models/yolox_nano.onnx").read_bytes(), [planes])
    columns = [*range(5), *(5 + COCO_LABELS.index(label) for label in detector.labels)]
    stock = decode(raw[0][:, columns], 416, 416, 0.1)
    for found, expected in zip(detector.detect(dog, 0.1), stock, strict=True):
        np.testing.assert_allclose(found, expected, atol=0.01)


def test_the_dog_stays_in_place_as_the_canvas_changes(detector, dog):
    for height, width in [(320, 416), (416, 416), (64, 64), (320, 224), (320, 416)]:
        boxes, scores, classes = detector.detect(dog[:height, :width], 0.5)
        dogs = classes == detector.labels.index("dog")
        if width == 64:
            assert not dogs.any()
        else:
            assert boxes[dogs][scores[dogs].argmax()] == pytest.approx([72, 112, 176, 294], abs=12)


@given(st.integers(1, 20), st.integers(1, 20), st.data())
def test_a_cell_decodes_to_its_own_place(across, down, draw):
    width, height = across * 32, down * 32
    cells = [
        (x, y, stride)
        for stride in (8, 16, 32)
        for y in range(0, height, stride)
        for x in range(0, width, stride)
    ]
    index = draw.draw(st.integers(0, len(cells) - 1))
    rows = np.zeros((cell_count(width, height), 7), np.float32)
    rows[index] = 0.5, 0.5, 0, 0, 0.8, 0.1, 0.5
    boxes, scores, classes = decode(rows, width, height, 0.3)
    x, y, stride = cells[index]
    assert boxes.tolist() == [[x, y, x + stride, y + stride]]
    assert (scores.tolist(), classes.tolist()) == ([pytest.approx(0.4)], [1])


def test_scores_that_are_not_numbers_are_a_failure_not_an_empty_scene():
    with pytest.raises(FloatingPointError):
        decode(np.full((21, 6), np.nan, np.float32), 32, 32, 0.1)


def test_odd_sides_are_padded(detector, dog):
    assert best_scores(detector, dog[:312]) == best_scores(detector, dog[:320])


@pytest.mark.parametrize("error", [0.05, np.nan])
def test_the_self_test_notices_a_model_gone_wrong(detector, monkeypatch, error):
    detector.self_test()
    run = detector._model.run

    def faulty(picture):
        outputs = run(picture)
        outputs[0][0, 7, 4] += error
        return outputs

    monkeypatch.setattr(detector._model, "run", faulty)
    with pytest.raises(RuntimeError, match="known picture"):
        detector.self_test()


@pytest.mark.slow
def test_a_graph_that_rewrites_wrongly_runs_as_it_is(tmp_path, dog):
    model = onnx.load(data("models/yolox_nano.onnx"))
    stem = next(node for node in model.graph.node if node.op_type == "Conv")
    next(item for item in stem.attribute if item.name == "pads").ints[:] = [0, 0, 2, 2]
    onnx.save(model, tmp_path / "shifted.onnx")
    detector = load(tmp_path / "shifted.onnx")
    assert detector.fixed_size == (416, 416)
    assert best_scores(detector, dog[:320]).keys() >= DOG_SCORES.keys()
    with pytest.raises(ValueError, match="fixed 416x416"):
        detector.detect(np.zeros((448, 64, 3), np.uint8), 0.1)


@pytest.mark.slow
def test_a_labels_file_names_the_classes(tmp_path, dog):
    (tmp_path / "own.onnx").symlink_to(data("models/yolox_nano.onnx"))
    (tmp_path / "own.txt").write_text("\n".join(f"Our  {label}" for label in COCO_LABELS))
    detector = load(tmp_path / "own.onnx", [*DEFAULT_LABELS, "our dog", "our car"])
    assert best_scores(detector, dog).keys() == {"our dog", "our car"}
    with pytest.raises(ConfigError, match="none of the labels dog"):
        load(tmp_path / "own.onnx", ["dog"])

    (tmp_path / "own.txt").write_text("fox\nbadger\n")
    with pytest.raises(ModelError, match=r"does not match its 2 labels.* 80 classes"):
        load(tmp_path / "own.onnx", ["fox"])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda whole: b"", "empty"),
        (lambda whole: whole[: len(whole) // 2], "damaged"),
        (lambda whole: b"<html>Not Found</html>", "not an ONNX model"),
        (lambda whole: whole[:2_000_000] + b"\xff" * 64 + whole[2_000_064:], "damaged"),
    ],
    ids=["empty", "truncated", "a web page", "overwritten weights"],
)
def test_a_corrupt_model_gives_one_clear_error(tmp_path, capfd, damage, cause):
    path = tmp_path / "yolox_nano.onnx"
    path.write_bytes(damage(data("models/yolox_nano.onnx").read_bytes()))
    with pytest.raises(ModelError, match=cause) as caught:
        load_detector(DetectorConfig(), DEFAULT_LABELS, tmp_path)
    assert str(caught.value).startswith(str(path))
    assert capfd.readouterr().err == ""


def test_another_kind_of_model_is_named_as_such(tmp_path):
    with pytest.raises(ModelError, match="not a detector of a family"):
        load(colour_classifier(tmp_path), ["red"])


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(ModelError, match=r"absent\.onnx does not exist"):
        load(tmp_path / "absent.onnx")
