import json
import random
from functools import partial

import pytest

from edged.core.errors import ModelError
from edged.models.manifest import Manifest, manifest_path, read_manifest, write_manifest
from edged.tools.model_report import inspect_file
from harness import layouts
from harness.daemon import edged, write_config
from harness.fakes import Device
from harness.models import colour_classifier
from harness.needs import data
from harness.networks import onnx_bytes, tflite_bytes

pytestmark = pytest.mark.slow

PERSON, DOG = 0, 16


@pytest.fixture
def model(tmp_path):
    return layouts.reheaded(tmp_path / "yard.onnx", partial(layouts.yolov8, classes=[PERSON, DOG]))


def config_for(model, label):
    rule = {"name": "yard", "type": "zone", "points": [[0, 0], [1, 0], [1, 1], [0, 1]]}
    camera = {"source": data("data/clips/tree.avi"), "rules": [rule | {"labels": [label]}]}
    sections = {"detector": model, "classifiers": {}, "cameras": {"yard": camera}}
    return write_config(model.parent, sections)


def test_from_a_bare_export_to_a_rule_on_its_own_label(model):
    refused = edged("check", config_for(model, "guard dog"))
    assert (refused.returncode, "nothing names them" in refused.stderr) == (78, True)

    assert "family: yolov8" in edged("models", "inspect", model, "--write").stdout
    written = manifest_path(model).read_text().replace("class 1", "Guard Dog")
    manifest_path(model).write_text(written)
    again = edged("models", "inspect", model, "--write")
    assert (again.returncode, manifest_path(model).read_text()) == (1, written)

    arguments = "--picture", data("data/dog.jpg"), "--seconds", 0, "--json"
    (timing,) = json.loads(edged("models", "bench", model, *arguments).stdout)
    (dog,) = timing["found"]
    assert (timing["backend"], timing["size"], dog["label"]) == ("cpu", [416, 416], "guard dog")
    assert dog["box"] == pytest.approx([133, 207, 325, 542], abs=15)
    assert 0 < timing["median_ms"] <= timing["p95_ms"]

    assert edged("check", config_for(model, "GUARD dog")).returncode == 0
    assert "Did you mean 'guard dog'" in edged("check", config_for(model, "gard dog")).stderr


@pytest.mark.parametrize("command", ["check", "run"])
def test_a_model_that_does_not_match_its_manifest_is_refused_at_start(model, command):
    write_manifest(model, Manifest(outputs=[[1, 6, 8400]], labels=["person", "dog"]))
    result = edged(command, config_for(model, "dog"), STATE_DIRECTORY=model.parent)
    assert result.returncode == 78
    assert "its output is [1, 6, 3549], but the manifest has [1, 6, 8400]" in result.stderr
    assert "Traceback" not in result.stderr


def test_an_rknn_file_runs_by_the_manifest_of_its_original(tmp_path):
    original = layouts.reheaded(tmp_path / "zoo.onnx", layouts.distance_grids)
    converted = layouts.reheaded(tmp_path / "zoo.rknn", layouts.distance_grids, as_npu=True)
    assert "must give `size` and `outputs`" in edged("check", config_for(converted, "dog")).stderr
    write_manifest(converted, inspect_file(original).manifest)
    npu = Device(tmp_path / "npu").install().variables("npu")
    arguments = "--picture", data("data/dog.jpg"), "--seconds", 0
    shown = edged("models", "bench", converted, *arguments, **npu).stdout
    assert all(part in shown for part in ["zoo.rknn on rknn finds", "dog", "bicycle", "car"])


def test_bench_names_the_cause_when_no_backend_works(tmp_path):
    model = colour_classifier(tmp_path)
    result = edged("models", "bench", model, "--backend", "AbsentExecutionProvider")
    assert (result.returncode, "AbsentExecutionProvider" in result.stderr) == (78, True)


def test_a_classifier_is_inspected_timed_and_not_taken_for_a_detector(tmp_path):
    path = colour_classifier(tmp_path)
    report = json.loads(edged("models", "inspect", path, "--json").stdout)
    assert (report["kind"], report["class_count"]) == ("image classifier", 3)
    assert report["operators"]["ReduceMean"] == 1
    assert "is not a detector" in edged("check", config_for(path, "red")).stderr
    assert read_manifest(path) is None

    write_manifest(path, Manifest(family="classifier"))
    (timing,) = json.loads(edged("models", "bench", tmp_path, "--seconds", 0, "--json").stdout)
    assert timing["found"][0]["label"] in report["manifest"]["labels"]


def test_inspect_reads_quantisation(tmp_path):
    tensors = {
        "in": ([1, 8, 8, 3], "int8", (0.5, -128)),
        "out": ([1, 8, 8, 3], "int8", (1 / 256, -128)),
    }
    path = tmp_path / "small.tflite"
    path.write_bytes(tflite_bytes(tensors, [("LOGISTIC", ["in"], ["out"])], ["in"], ["out"]))
    report = inspect_file(path)
    assert (report.inputs[0].scale, report.inputs[0].zero_point) == (0.5, -128)
    assert (report.operators, report.quantisation) == ({"LOGISTIC": 1}, "int8 activations")
    assert "not a detector" in report.problem

    path = tmp_path / "small.onnx"
    graph = """g (float[N,3,8,8] x) => (float[N,3,8,8] y) <float s = {1}, int8 z = {0}>
        { q = QuantizeLinear(x, s, z)  y = DequantizeLinear(q, s, z) }"""
    path.write_bytes(onnx_bytes(graph))
    report = inspect_file(path)
    assert (report.inputs[0].shape, report.quantisation) == ([None, 3, 8, 8], "int8 activations")


@pytest.mark.parametrize("suffix", [".onnx", ".tflite"])
def test_inspect_gives_one_error_for_a_damaged_file(tmp_path, suffix):
    whole = data(f"models/yolox_nano{suffix}").read_bytes()
    noise = whole[:8] + random.Random(0).randbytes(5000)
    path = tmp_path / f"damaged{suffix}"
    for content in (b"", b"<html>Not Found</html>", noise, whole[:100], whole[: len(whole) // 2]):
        path.write_bytes(content)
        with pytest.raises(ModelError, match=r"damaged\.\w+ is (damaged|empty)"):
            inspect_file(path)
