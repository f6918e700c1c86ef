import json
import zipfile
from functools import partial

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edged.config.models import DEFAULT_LABELS, DetectorConfig
from edged.core.errors import ModelError
from edged.models.backends.opening import why_not_installed
from edged.models.description import describe
from edged.models.detecting.detector import load_detector
from edged.models.detecting.grids import grid_heads
from edged.models.detecting.layouts import recognise
from edged.models.identity import identify
from edged.models.manifest import Manifest, manifest_path, write_manifest
from harness import layouts
from harness.layouts import SIDE, dog_canvas, reheaded
from harness.needs import data, missing
from harness.networks import onnx_bytes

BICYCLE, CAR, DOG = 1, 2, 16
AS_TFLITE = {"channels_last": True}
LAYOUTS = {
    "yolox decoded": (layouts.decoded_yolox, {"rgb": False}),
    "yolox channels last": (lambda y: [y.raw], {"rgb": False, **AS_TFLITE}),
    "yolox 3 grids": (lambda y: list(y.grids(y.raw)), {"rgb": False}),
    "yolov5 table": (layouts.yolov5, {}),
    "yolov5 normalised": (partial(layouts.yolov5, unit=SIDE), AS_TFLITE),
    "yolov5 3 grids": (layouts.anchor_grids, {}),
    "yolov6 table": (layouts.yolov6, {}),
    "yolov6 9 grids": (partial(layouts.distance_grids, bins=1), {}),
    "yolov6 17 bins": (partial(layouts.distance_grids, bins=17), {}),
    "yolov8 table": (layouts.yolov8, {}),
    "yolov8 normalised": (partial(layouts.yolov8, unit=SIDE), AS_TFLITE),
    "yolov8 transposed": (lambda y: [y.turned(*layouts.yolov8(y, unit=SIDE))], {}),
    "yolov8 9 grids": (layouts.distance_grids, {}),
    "yolov8 6 grids": (partial(layouts.distance_grids, sums=False), {}),
    "yolov8 shuffled": (lambda y: layouts.distance_grids(y, channels_last=True)[::-1], AS_TFLITE),
    "yolov10 table": (layouts.nms_free, {}),
    "yolov10 normalised": (partial(layouts.nms_free, unit=SIDE), AS_TFLITE),
}


def load(path, labels=DEFAULT_LABELS):
    return load_detector(DetectorConfig(model=str(path)), labels, None)


def best(detector):
    """Each label's best box, and its score in hundredths."""
    boxes, scores, classes = detector.detect(dog_canvas(), 0.5)
    return {
        detector.labels[classes[index]]: [*boxes[index], 100 * scores[index]]
        for index in scores.argsort()
    }


@pytest.fixture(scope="module")
def stock():
    found = best(load_detector(DetectorConfig(), DEFAULT_LABELS, data("models")))
    assert found.keys() == {"dog", "bicycle", "car"}
    return {label: pytest.approx(values, abs=0.7) for label, values in found.items()}


@pytest.fixture
def model(tmp_path):
    return tmp_path / "yard.onnx"


@pytest.mark.slow
@pytest.mark.parametrize("name", LAYOUTS)
def test_each_layout_is_guessed_and_finds_what_the_stock_model_does(name, model, stock):
    layout, settings = LAYOUTS[name]
    reheaded(model, layout, **settings)
    assert identify(model).manifest.family == name.split()[0]
    assert best(load(model)) == stock


def test_the_real_tflite_export_finds_the_same(stock):
    if cause := why_not_installed("tflite"):
        missing(cause)
    detector = load(data("models/yolox_nano.tflite"))
    assert (detector.backend, detector.fixed_size) == ("tflite", (SIDE, SIDE))
    assert best(detector) == stock


def test_a_free_input_over_a_graph_of_one_size_is_fixed(model, stock):
    reheaded(model, layouts.yolov8, side="any")
    write_manifest(model, Manifest(size=(SIDE, SIDE)))
    detector = load(model)
    assert (detector.fixed_size, best(detector)) == ((SIDE, SIDE), stock)


def test_an_nms_free_model_of_any_size_always_has_cells_enough_to_rank(model):
    graph = """g (float[1,3,H,W] picture) => (float[1,300,6] best)
        <int64[3] rows = {1, -1, 6}, int64[1] k = {300}> {
        cells = MaxPool<kernel_shape = [4, 4], strides = [4, 4]>(picture)
        table = Reshape(cells, rows)
        best, ranks = TopK<axis = 1>(table, k) }"""
    model.write_bytes(onnx_bytes(graph))
    detector = load(model)
    assert detector.fixed_size is None
    _, scores, _ = detector.detect(np.full((32, 64, 3), 255, np.uint8), 0.5)
    assert scores.max() == 1


@pytest.mark.slow
def test_a_manifest_overrides_the_familys_habits(model, stock):
    reheaded(model, lambda y: list(y.grids(y.raw)))
    assert best(load(model)) == {}
    manifest_path(model).write_text("colours: RGB\nstd: 255\npadding: 0\n")
    detector = load(model)
    assert (best(detector), detector.padding) == (stock, 0)


@pytest.mark.slow
def test_a_models_own_anchors_are_used(model, stock):
    anchors = [[side * 1.5 for side in level] for level in layouts.YOLOV5_ANCHORS]
    reheaded(model, partial(layouts.anchor_grids, anchors=anchors))
    assert best(load(model)) != stock
    write_manifest(model, Manifest(anchors=anchors))
    assert best(load(model)) == stock


def test_labels_come_from_the_manifest_then_a_text_file_then_the_model(model, stock):
    notes = {"names": "{0: 'Guard  Dog', 1: 'car'}", "description": "Ultralytics YOLO11n model"}
    reheaded(model, partial(layouts.yolov8, classes=[DOG, CAR]), notes=notes)
    assert describe(model).family == "yolo11"
    assert best(load(model, ["guard dog", "person"])) == {"guard dog": stock["dog"]}
    model.with_suffix(".txt").write_text("hound\nvan\n")
    assert describe(model).labels == ["hound", "van"]
    manifest_path(model).write_text("labels: [a, b]")
    assert describe(model).labels == ["a", "b"]


@pytest.mark.parametrize("write", [json.dumps, str])
def test_a_tflite_file_carries_its_names_in_an_archive(tmp_path, write):
    path = tmp_path / "yard.tflite"
    path.write_bytes(b"\0\0\0\0TFL3")
    assert describe(path) == Manifest()
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("metadata.json", write({"end2end": False, "names": {0: "fox", 1: "cub"}}))
    assert describe(path).labels == ["fox", "cub"]


@pytest.mark.parametrize("names", ["{0: 1}", "__import__('os')", "[" * 5000, "", "7"])
def test_names_that_make_no_sense_are_left_out(model, names):
    reheaded(model, layouts.yolov8, notes={"names": names})
    assert describe(model).labels == []


def test_a_pose_model_is_not_taken_for_a_detector(model):
    reheaded(model, layouts.yolov8, notes={"task": "pose"})
    with pytest.raises(ModelError, match="task pose"):
        load(model)


@pytest.mark.parametrize(
    ("written", "both"),
    [
        ("size: 640x480", ["[1, 3, 416, 416]", "[1, 3, 480, 640]"]),
        ("layout: nhwc", ["[1, 3, 416, 416]", "[1, 416, 416, 3]"]),
        ("outputs: [[1, 84, 8400]]", ["[1, 84, 3549]", "[1, 84, 8400]"]),
        ("family: yolov5", ["[1, 84, 3549]", "[1, 10647, 85]"]),
        ("labels: [person, car]", ["[1, 84, 3549]", "[1, 6, 3549]"]),
    ],
)
def test_a_model_that_does_not_match_is_refused_with_both_shapes(model, written, both):
    reheaded(model, layouts.yolov8)
    manifest_path(model).write_text(written)
    for attempt in (load, identify):
        with pytest.raises(ModelError, match="does not match") as caught:
            attempt(model)
        assert all(shape in str(caught.value) for shape in both)


def test_classes_without_names_are_refused(model):
    reheaded(model, partial(layouts.yolov8, classes=[DOG, CAR, BICYCLE]))
    with pytest.raises(ModelError, match=r"3 classes, and nothing names them.*yard\.onnx\.yaml"):
        load(model)


def test_an_nms_free_model_with_too_few_labels_is_refused(model):
    reheaded(model, layouts.nms_free)
    write_manifest(model, Manifest(labels=["person"]))
    with pytest.raises(ModelError, match="has at least"):
        load(model)


def test_scores_without_their_sigmoid_are_refused(model):
    reheaded(model, lambda y: list(y.grids(y.op("Sub", y.raw, 3))))
    with pytest.raises(ModelError, match="last sigmoid"):
        load(model)


def test_an_ambiguous_guess_says_what_to_write(model):
    shapes = [[1, 21, side, side] for side in (80, 40, 20)]
    with pytest.raises(ModelError) as caught:
        recognise(model, Manifest(), (640, 640), shapes)
    for part in ["`family: yolox` with 16 classes", "`family: yolov5` with 2", "yard.onnx.yaml"]:
        assert part in str(caught.value)
    for written in (Manifest(family="yolov5"), Manifest(labels=["fox", "cub"])):
        assert recognise(model, written, (640, 640), shapes).head.class_count == 2


@given(st.integers(1, 9), st.integers(1, 9), st.sampled_from([1, 2, 3, 80]), st.data())
def test_a_grids_cell_decodes_to_its_place_in_any_order_and_size(across, down, classes, draw):
    size = across * 32, down * 32
    stride = draw.draw(st.sampled_from([8, 16, 32]))
    x, y = (draw.draw(st.integers(0, side // stride - 1)) for side in size)
    grids = {
        (each, channels): np.zeros((1, channels, size[1] // each, size[0] // each), np.float32)
        for each in (8, 16, 32)
        for channels in (4, classes)
    }
    grids[stride, 4][0, :, y, x] = 0.5, 1.5, 2.5, 3.5
    grids[stride, classes][0, -1, y, x] = 0.5
    outputs = draw.draw(st.permutations(list(grids.values())))
    (head,) = grid_heads([output.shape for output in outputs], size, [])
    boxes, scores, found = head.decode(outputs, size, np.arange(classes), 0.1)
    assert (boxes / stride).tolist() == [[x, y - 1, x + 3, y + 4]]
    assert (scores.tolist(), found.tolist()) == ([0.5], [classes - 1])


@pytest.mark.parametrize("with_labels", [False, True])
def test_googles_quantised_ssd_finds_the_dog(tmp_path, with_labels):
    path = tmp_path / "ssd.tflite"
    path.symlink_to(data("other-models/ssd_mobilenet_v1_quant.tflite"))
    if with_labels:
        labels = data("other-models/ssd_mobilenet_v1_quant.labels.txt").read_text().splitlines()
        write_manifest(path, Manifest(labels=labels))
    detector = load(path, ["dog", "car"])
    stretched = cv2.resize(cv2.imread(str(data("data/dog.jpg"))), detector.fixed_size)
    boxes, scores, classes = detector.detect(stretched, 0.5)
    [dog] = np.flatnonzero(classes == detector.labels.index("dog"))
    assert scores[dog] == pytest.approx(0.64, abs=0.04)
    assert boxes[dog] / 300 == pytest.approx([0.17, 0.38, 0.41, 0.94], abs=0.08)
