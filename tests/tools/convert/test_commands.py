"""`edged models convert` and `split`, from the PC to a daemon on an offline board."""

import os
import re
import subprocess
import sys

import cv2
import pytest
from click.testing import CliRunner

from edged.cli.models import command
from edged.config.models import DetectorConfig
from edged.core.errors import EdgedError, SourceError
from edged.models import store
from edged.models.detecting.detector import load_detector
from edged.models.fallback.choices import choices
from edged.models.manifest import read_manifest
from harness import toy_models
from harness.cameras import Publisher, RtspServer, encode_clip
from harness.daemon import EDGED, edged, environment, eventually, write_config
from harness.models import dead_network, resnet18_file
from harness.needs import data, program

GATE = {"name": "gate", "type": "line", "points": [[0.5, 0], [0.5, 1]], "labels": ["person"]}


@pytest.fixture
def clip():
    return encode_clip(data("data/pets09-s2l1/vtest.avi"), frames=40)


@pytest.fixture
def models(tmp_path, monkeypatch):
    """Runs the command in this process, and raises what it does unless `check` is false."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, check=True):
        words = [*map(str, arguments), "--model-dir", str(data("models"))]
        return CliRunner().invoke(command, words, catch_exceptions=not check)

    return run


def replay(folder, clip, **variables):
    """The log of a run that raises the alarm, on a board that has no network."""
    cameras = {"yard": {"source": clip, "rules": [GATE]}}
    config = write_config(folder, {"cameras": cameras, "model_dir": "copied"})
    with dead_network(silent=False) as network:
        done = edged("replay", config, "--executor", "sequential", **variables, **network)
    assert done.returncode == 0, done.stderr
    assert "gate" in done.stdout
    return done.stderr


def sees_the_dog(detector, size):
    picture = cv2.resize(cv2.imread(str(data("data/dog.jpg"))), size, interpolation=cv2.INTER_AREA)
    return len(detector.detect(picture, 0.4)[0]) > 0


def kept_share(report):
    kept, total = map(int, re.search(r"finds (\d+) of the (\d+) objects", report).groups())
    assert total >= 10
    return kept / total


@pytest.mark.slow
def test_the_folder_is_all_that_an_offline_board_needs(models, clip, toolkit, device, tmp_path):
    resnet18_file()
    options = "--size", "256x256", "--size", "128", "--samples", 12, "--toolkit", toolkit
    done = models("convert", clip, *options)
    assert kept_share(done.stdout) >= 0.9
    assert "decoding tail" in done.stdout
    assert "model_dir: converted" in done.stdout
    shapes = [build["shapes"][0] for build in device.records("build")]
    assert shapes == [[1, 3, 256, 256], [1, 3, 128, 128], [1, 3, 128, 128]]
    assert {"1177", "687"} <= set(device.records("hybrid")[0]["tensors"]), "the first layer"
    folder = (tmp_path / "converted").rename(tmp_path / "copied")
    assert read_manifest(folder / "resnet18.rknn").outputs == [[1, 1000], [1, 512]]

    empty = tmp_path / "cache"
    assert "Fell back" not in replay(
        tmp_path, clip, CACHE_DIRECTORY=empty, **device.variables("npu")
    )
    assert len(device.records("start")) >= 3

    assert {store.locate(name, folder).parent for name in ("yolox_nano", "resnet18")} == {folder}
    device.behave(start="refuse")
    log = replay(tmp_path, clip, **device.variables("npu"))
    assert "Fell back to yolox_nano on cpu" in log
    assert "Fell back to resnet18 on cpu" in log

    with pytest.raises(EdgedError, match="is from an earlier conversion"):
        models("convert", clip, "-o", folder, "--model", "yolox_nano", *options)


@pytest.mark.slow
def test_yolox_survives_real_int8_calibrated_on_pictures(models, tmp_path):
    """With every layer in INT8, it would find next to nothing."""
    options = "--target", "cpu", "--model", "YOLOX-Nano", "--samples", 24
    options += "--size", 256, "--size", 128
    pictures = sorted(data("data/coco/images").iterdir())[:24]
    assert kept_share(models("convert", *pictures, *options).stdout) >= 0.85
    chosen = choices(DetectorConfig(backend="cpu"), tmp_path / "converted")[0].model
    assert chosen == str(tmp_path / "converted/yolox_nano-int8.onnx")
    detector = load_detector(DetectorConfig(model=chosen), ["dog"], None)
    assert detector.fixed_size is None
    assert sees_the_dog(detector, (416, 320))


@pytest.mark.slow
def test_a_configs_live_camera_and_its_own_classifier(clip, toolkit, tmp_path):
    toy_models.classifier(tmp_path / "shirts.onnx")
    classifiers = {"shirt": {"model": "shirts.onnx", "labels": ["person"]}}
    with RtspServer(program("mediamtx")) as server, Publisher(clip, server.url()):
        config = {"cameras": {"yard": {"source": server.url()}}, "classifiers": classifiers}
        options = "--model", "shirts.onnx", "--samples", 12, "--toolkit", toolkit
        options += "--model-dir", data("models")
        for seconds in (4, 15, 60):  # a busy machine may take as long to start
            arguments = write_config(tmp_path, config), "-o", seconds, "--seconds", seconds
            done = edged("models", "convert", *arguments, *options, cwd=tmp_path)
            if "calibrated on 8 crops" in done.stdout:
                break
    assert "shirts.rknn: int8, calibrated on 8 crops" in done.stdout, done.stderr
    files = {path.name for path in (tmp_path / f"{seconds}/shirts").iterdir()}
    assert {"shirts.onnx", "shirts.onnx.yaml", "shirts.rknn", "shirts.rknn.yaml"} <= files


def test_without_the_toolkit_the_error_gives_the_commands(models, tmp_path):
    error = str(
        models("convert", data("data/dog.jpg"), "--toolkit", "my env", check=False).exception
    )
    assert f"-m venv '{tmp_path}/my env'" in error
    assert "install --no-deps rknn-toolkit2==2.5.0" in error


@pytest.mark.parametrize("other", [sys.executable, sys.prefix])
def test_those_commands_never_install_over_another_environment(
    other, models, tmp_path, monkeypatch
):
    monkeypatch.setenv("CACHE_DIRECTORY", str(tmp_path))
    with pytest.raises(EdgedError, match=re.escape(f"-m venv {tmp_path}/rknn-toolkit2")):
        models("convert", data("data/dog.jpg"), "--toolkit", other)


def test_too_little_footage_is_refused_and_leaves_nothing(models, tmp_path):
    (tmp_path / "stills").mkdir()
    cv2.imwrite(str(tmp_path / "stills/A.JPG"), cv2.imread(str(data("data/dog.jpg"))))
    for name in (".DS_Store", "torn.png"):
        (tmp_path / "stills" / name).write_bytes(b"\0")
    done = models("convert", "stills", "--target", "cpu", "--model", "yolox_nano", check=False)
    assert isinstance(done.exception, SourceError)
    assert "torn.png is left out" in done.stderr
    assert "at least 8 are needed" in str(done.exception)
    assert [path.name for path in tmp_path.iterdir()] == ["stills"]


@pytest.mark.slow
def test_a_killed_conversion_leaves_nothing(tmp_path):
    os.mkfifo(tmp_path / "stalled.jpg")
    words = ["models", "convert", "stalled.jpg", "--target", "cpu", "--model", "yolox_nano"]
    variables = environment(EDGED_MODEL_DIR=data("models"))
    with subprocess.Popen([*EDGED, *words], cwd=tmp_path, env=variables) as process:
        try:
            eventually(lambda: list(tmp_path.glob(".edged-draft-*")))
        finally:
            process.terminate()
    assert process.returncode == 143
    assert [path.name for path in tmp_path.iterdir()] == ["stalled.jpg"]


def test_a_split_detector_loads_at_its_size(models, tmp_path):
    model = data("models/yolox_nano_reexport.onnx")
    done = models("split", model, "--size", "416x320", "-o", "parts")
    assert "Part 2 on the CPU: 8 nodes" in done.stdout
    config = DetectorConfig(model=str(tmp_path / "parts/yolox_nano_reexport.split"))
    detector = load_detector(config, ["dog"], None)
    assert detector.fixed_size == (416, 320)
    assert sees_the_dog(detector, detector.fixed_size)


@pytest.mark.slow
def test_resnet18_is_split_around_what_a_device_lacks(models, tmp_path):
    resnet18_file()
    (tmp_path / "dsp.yaml").write_text("precisions: [int8]\noperators: [Conv, Relu, Gemm]\n")
    done = models("split", "resnet18", "--device", "dsp.yaml", "-o", "parts")
    assert "cut for 1 MaxPool: dsp lacks the operator" in done.stdout
    assert "cut for 1 Relu, 1 Gemm: too little work" in done.stdout
    assert len(list(tmp_path.glob("parts/*.onnx"))) > 16
    assert float(re.search(r"differs from the whole by (\S+)\.\n", done.stdout)[1]) < 1e-3
