"""Several classifiers on one pass of ResNet-18, on the CPU and on a fake NPU."""

import cv2
import numpy as np
import onnx
import pytest

from edged.config.camera import Camera
from edged.config.models import ClassifierConfig, Fallback
from edged.config.schema import Config
from edged.core.errors import ConfigError
from edged.core.stage import StageContext
from edged.daemon.wiring import default_graph
from edged.models.backends.onnx_runtime import OnnxSession
from edged.models.classifying.trained import FEATURE_COUNT, TrainedClassifier, encode_head
from edged.models.manifest import Manifest, write_manifest
from edged.models.preparing import resnet
from edged.models.preparing.resnet import ResNet18
from edged.stages.classify import Classify
from edged.stages.crop import Crop
from edged.vision.boxes import as_boxes
from edged.vision.results import Detections
from edged.vision.tracks import Track, Tracks
from harness import devices
from harness.models import resnet18_file
from harness.needs import data
from harness.scenes import frame_of, started

DOG, SMALL = (133, 207, 326, 543), (400, 400, 440, 440)


@pytest.fixture
def heads(tmp_path):
    """ResNet's features are never negative, so each of these has one answer."""
    resnet18_file()
    weights = np.float32([[0], [1]]).repeat(FEATURE_COUNT, axis=1)
    made = {}
    for name, labels in [("collar", ["dog"]), ("ours", ["dog", "car"]), ("vest", ["person"])]:
        path = tmp_path / f"{name}.head"
        path.write_bytes(
            encode_head(TrainedClassifier(["no", name], weights, np.zeros(2, np.float32)))
        )
        made[name] = ClassifierConfig(model=str(path), labels=labels)
    return made


def config(classifiers, **settings):
    return Config(cameras={"yard": Camera(source="a.mp4")}, classifiers=classifiers, **settings)


def opinions(classify, settings, boxes, tracks=None):
    frame, crop = frame_of(cv2.imread(str(data("data/dog.jpg")))), started(Crop(), settings)
    frame.spare_memory = np.empty(crop.shared_bytes, np.uint8)
    found = Detections(as_boxes(boxes), np.ones(len(boxes)), ["dog"] * len(boxes), as_boxes([]))
    crops = crop.process(frame, detections=found, tracks=tracks)
    items = classify.process(frame, crops=crops).items
    return [(item.detection, item.label) for item in items]


def test_three_attributes_take_one_pass_a_crop(heads, monkeypatch):
    settings = config({"type": ClassifierConfig(), **heads})
    stage, passes, run = started(Classify(), settings), [], OnnxSession.run
    monkeypatch.setattr(OnnxSession, "run", lambda *call: passes.append(1) or run(*call))
    too_small_for_imagenet = [(1, "collar"), (1, "ours")]
    big = [(0, "husky"), (0, "collar"), (0, "ours")]
    assert opinions(stage, settings, [DOG, SMALL]) == big + too_small_for_imagenet
    assert len(passes) == 2


def test_an_object_is_cropped_until_its_last_attribute_is_settled(heads):
    settings = config({"type": ClassifierConfig(), **heads})
    stage = started(Classify(), settings)
    for settled, expected in [(["type", "ours"], [(0, "collar")]), (["type", *heads], [])]:
        tracks = Tracks(0, (768, 576), [Track(1, 1, "dog", 1, DOG, (0, 0), settled=settled)])
        assert opinions(stage, settings, [DOG], tracks) == expected


def test_heads_add_no_process_and_other_networks_keep_their_nodes(heads):
    own = ClassifierConfig(model="/make.onnx", labels=["car"])
    graph = default_graph(config({"vest": heads["vest"], "make": own, "type": ClassifierConfig()}))
    served = {name: node.options["classifier"] for name, node in graph.items() if node.replicas}
    assert served == {"classify": ["vest", "type"], "classify-make": ["make"]}


def test_one_pass_cannot_run_in_two_places(heads):
    vest = ClassifierConfig(model=heads["vest"].model, labels=["person"], backend="cuda")
    with pytest.raises(ConfigError, match="cannot differ in `backend`"):
        Classify().configure(config({"type": ClassifierConfig(backend="cpu"), "vest": vest}))


@pytest.mark.slow
def test_replicas_take_npu_cores_of_their_own_and_fall_to_the_cpu(heads, tmp_path, monkeypatch):
    npu = devices.npu(monkeypatch, tmp_path)
    network = ResNet18(resnet.read_tensors(resnet18_file()))
    model = onnx.load_from_string(network.graph.finish((128, 128)))
    model.graph.output.insert(0, onnx.ValueInfoProto(name=network.features))
    (path := tmp_path / "resnet18.rknn").write_bytes(model.SerializeToString())
    shapes = {"size": (128, 128), "outputs": [[1, 512], [1, 1000]]}
    write_manifest(path, Manifest(family="classifier", colours="bgr", **shapes))
    on_npu = ClassifierConfig(backend="rknn", fallback=[Fallback(model="resnet18", backend="cpu")])
    settings = config({"collar": heads["collar"], "type": on_npu}, model_dir=str(tmp_path))

    stages, said = [Classify(), Classify()], []
    for replica, stage in enumerate(stages):
        stage.context = StageContext(replica)
        stage.context.announce = lambda kind, *_, **fields: said.append(fields["reason"])
        assert opinions(started(stage, settings), settings, [DOG]) == [(0, "collar"), (0, "husky")]
    assert [start["core_mask"] for start in npu.records("start")] == [2, 4]
    assert said == []
    npu.behave(call="none")
    assert opinions(stages[0], settings, [DOG]) == [(0, "collar"), (0, "husky")]
    assert said == ["fell_back"]
    for stage in stages:
        stage.teardown()
