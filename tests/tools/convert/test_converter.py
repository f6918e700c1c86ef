"""Users' models, through the fake toolkit and then the fake of the board's runtime."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edged.core.errors import ModelError
from edged.models.backends.session import Placement
from edged.models.backends.split import read_index
from edged.models.classifying.scorer import load_scorer
from edged.tools.convert.converter import Converter, sizes_of
from edged.tools.convert.original import load_original
from edged.tools.convert.samples import Decimator, Samples
from harness import devices, layouts, toy_models
from harness.needs import data

pytestmark = pytest.mark.slow


def converter(folder, count=18, **settings):
    original = load_original(toy_models.classifier(folder / "colours.onnx", **settings), None)
    pictures = toy_models.patches(count)
    (folder / "out").mkdir()
    samples = {original.size: Samples(pictures[: count // 2], pictures[count // 2 :])}
    return Converter(original, samples, (), folder / "out")


def for_npu(converter, toolkit, precision="int8"):
    return "\n".join(converter.for_npu(toolkit / "bin/python", precision))


def assert_names_colours_as_its_original(converted, folder):
    scorer = load_scorer(str(converted), Placement())
    exact = load_scorer(str(folder / "colours.onnx"), Placement())
    for name, picture in zip(toy_models.COLOURS, toy_models.patches(3), strict=True):
        logits, expected = scorer.run(picture).logits, exact.run(picture).logits
        assert scorer.names[logits.argmax()] == name
        assert logits - logits.max() == pytest.approx(expected - expected.max(), abs=0.15)
    return scorer.model.backend


@pytest.mark.parametrize(
    ("settings", "parts"),
    [
        ({}, []),
        ({"bytes_last": True}, []),
        ({"softmax": True}, [".rknn", ".onnx"]),
        ({"before": "Neg"}, [".onnx", ".rknn"]),
        ({"between": "Abs"}, [".onnx", ".rknn"]),
    ],
)
def test_a_classifier_runs_on_the_npu(settings, parts, toolkit, tmp_path, monkeypatch):
    report = for_npu(converter(tmp_path, **settings), toolkit)
    assert "picks float32's class for 9 of the 9 crops" in report
    path = tmp_path / "out" / ("colours.split" if parts else "colours.rknn")
    if parts:
        assert [part.file[-5:] for part in read_index(path).parts] == parts
    devices.npu(monkeypatch, tmp_path)
    assert assert_names_colours_as_its_original(path, tmp_path) == "rknn"


def test_only_a_layer_that_int8_would_ruin_stays_in_float(toolkit, device, tmp_path):
    spiky = converter(tmp_path, outlier=100)
    assert "layers 2 of 3" in for_npu(spiky, toolkit)
    assert device.records("hybrid")[0]["tensors"] == {"t2": "float16", "t3": "float16"}
    assert device.records("build")[0]["shapes"] == [[1, 3, 32, 32]]


def test_int8_onnx_follows_its_original(tmp_path):
    assert "9 of the 9 crops" in "\n".join(converter(tmp_path, bytes_last=True).for_cpu())
    assert_names_colours_as_its_original(tmp_path / "out/colours-int8.onnx", tmp_path)
    with pytest.raises(ModelError, match="quantised already"):
        load_original(str(tmp_path / "out/colours-int8.onnx"), None)


def test_with_too_few_crops_a_classifier_gets_float16(toolkit, device, tmp_path):
    report = for_npu(converter(tmp_path, count=6), toolkit)
    assert "gives 3 crops to calibrate on" in report
    assert "colours.rknn: float16" in report
    assert device.records("build")[0]["samples"] == 0


def test_a_conversion_that_went_wrong_is_reported_as_a_loss(toolkit, device, tmp_path):
    device.behave(garbage=True)
    report = for_npu(converter(tmp_path), toolkit)
    assert "3 of the 9 crops (33.3%)" in report
    assert "Warning: 9 crops are too few" in report
    assert "Warning: That is a large loss" in report


@pytest.mark.parametrize(
    ("orders", "cause"),
    [
        ({"fail": "load_onnx"}, r"E load_onnx: .*not supported.*\n  load_onnx failed"),
        ({"crash": "build"}, "ended with status -9"),
    ],
)
def test_the_toolkits_complaint_is_passed_on(orders, cause, toolkit, device, tmp_path):
    device.behave(**orders)
    with pytest.raises(ModelError, match=cause):
        for_npu(converter(tmp_path), toolkit)


def test_a_detector_with_its_grid_built_in_keeps_its_size(tmp_path):
    stock = load_original(str(data("models/yolox_nano_reexport.onnx")), None)
    assert sizes_of(stock, [(256, 160), (640, 384)]) == [(640, 384), (256, 160)]
    decoding = load_original(str(layouts.reheaded(tmp_path / "v8.onnx", layouts.yolov8)), None)
    assert sizes_of(decoding, [(256, 256)]) == [(416, 416)]


@given(st.lists(st.integers(0, 700), min_size=1, max_size=4), st.integers(12, 150))
def test_samples_are_bounded_and_spread_and_the_held_out_ones_come_later(lengths, count):
    subsampler = Decimator(count, len(lengths))
    for source, length in enumerate(lengths):
        for number in range(length):
            subsampler.offer(str(source), lambda mark=(source, number): np.array(mark))
    calibration, held_out = subsampler.samples()
    assert len(calibration) + len(held_out) <= count
    for source, length in enumerate(lengths):
        early, late = ([n for s, n in part if s == source] for part in (calibration, held_out))
        assert len(set(early)) == len(early)
        assert max(early, default=-1) < min(late, default=length)
        assert min(late, default=length) >= length // 2
