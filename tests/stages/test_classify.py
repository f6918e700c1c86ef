import json

import cv2
import numpy as np
import pytest

from edged.config.camera import Camera
from edged.config.models import ClassifierConfig, DetectorConfig
from edged.config.schema import Config
from edged.core.errors import ConfigError
from edged.core.frame import Frame
from edged.core.picture import Picture
from edged.stages.classify import Classify
from edged.stages.merge import Merge
from edged.vision.crops import crop_region
from edged.vision.results import Crops
from harness.daemon import edged, write_config
from harness.models import colour_classifier, resnet18_file
from harness.needs import data


def config(**settings):
    return Config(cameras={"a": Camera(source="a.mp4")}, **settings)


def started(config, name=None):
    stage = Classify(name)
    stage.configure(config)
    stage.setup()
    return stage


def frame(share=slice(None)):
    return Frame("a", 1, 0, 0, (768, 576), None, share=share)


@pytest.fixture(scope="module")
def stage():
    resnet18_file()
    return started(config())


@pytest.fixture(scope="module")
def crops():
    """The dog, the dog taken for a car, and a bare wall taken for a dog."""
    picture = Picture.from_bgr(cv2.imread(str(data("data/dog.jpg"))))
    boxes = [(133, 207, 326, 543), (133, 207, 326, 543), (600, 420, 700, 520)]
    pixels = [picture.bgr(crop_region(box, picture.size), (128, 128)) for box in boxes]
    return Crops(np.stack(pixels), [4, 0, 2], ["dog", "car", "dog"])


def test_it_names_the_breed_and_is_silent_on_what_does_not_fit(stage, crops):
    opinions = stage.process(frame(), crops=crops).items
    assert [(item.detection, item.attribute, item.label) for item in opinions] == [
        (4, "type", "husky"),
        (0, "type", None),
        (2, "type", None),
    ]
    stage.self_test()


def test_the_merged_result_does_not_depend_on_the_replicas(stage, crops):
    def merged(*shares):
        parts = [stage.process(frame(share), crops=crops) for share in shares]
        return Merge().process(frame(), opinions=parts)

    alone = merged(slice(None))
    assert [item.detection for item in alone.items] == [0, 2, 4]
    assert merged(slice(1, None, 2), slice(0, None, 2)) == alone
    assert merged(*(slice(index, None, 4) for index in range(4))) == alone


def test_a_second_classifier_gives_its_own_attribute(tmp_path):
    shirts = ClassifierConfig(model=str(colour_classifier(tmp_path)), labels=["person"])
    stage = started(config(classifiers={"type": ClassifierConfig(), "shirt": shirts}), "shirt")
    green = np.full((2, 224, 224, 3), (0, 255, 0), np.uint8)
    (opinion,) = stage.process(frame(), crops=Crops(green, [0, 1], ["car", "person"])).items
    assert (opinion.detection, opinion.attribute, opinion.label) == (1, "shirt", "green")


def test_an_unknown_classifier_is_refused():
    with pytest.raises(ConfigError, match="No classifier is named 'shirt'"):
        Classify("shirt").configure(config())


@pytest.mark.parametrize("detector", [{"model": "motion"}, {"labels": ["person"]}])
def test_a_model_with_nothing_to_do_is_not_loaded(detector, crops):
    absent = {"make": ClassifierConfig(model="/absent.onnx", labels=["car"])}
    stage = started(config(detector=DetectorConfig(**detector), classifiers=absent))
    stage.self_test()
    assert stage.process(frame(), crops=crops) is None


def test_a_reload_that_brings_work_loads_the_model(crops):
    resnet18_file()
    stage = started(config(detector=DetectorConfig(labels=["person"])))
    stage.configure(config())
    assert stage.process(frame(), crops=crops).items[0].label == "husky"


def test_a_model_that_a_reload_cannot_load_shows_in_the_self_test(caplog):
    absent = {"make": ClassifierConfig(model="/absent.onnx", labels=["car"])}
    stage = started(config(detector=DetectorConfig(labels=["person"]), classifiers=absent))
    stage.configure(config(classifiers=absent))
    assert "/absent.onnx does not exist" in caplog.text
    with pytest.raises(RuntimeError, match="not loaded"):
        stage.self_test()


@pytest.mark.slow
def test_alarms_on_a_motorway_say_what_kind_of_car(tmp_path):
    resnet18_file()
    lines = {"near": [[0, 0.8], [1, 0.8]], "opposite": [[0.94, 0.1], [0.94, 0.5]]}
    rules = [{"name": name, "type": "line", "points": points} for name, points in lines.items()]
    cameras = {"road": {"source": data("data/clips/motorway.mp4"), "rules": rules}}
    events = tmp_path / "events.jsonl"
    result = edged(
        *("replay", write_config(tmp_path, {"cameras": cameras}), "--events", events),
        *("--executor", "sequential", "--model-dir", data("models")),
    )
    assert result.returncode == 0, result.stderr
    attributes = [json.loads(line).get("attributes") for line in events.read_text().splitlines()]
    kinds = [found["type"]["label"] for found in attributes if found]
    assert kinds.count("passenger car") >= max(1, 0.75 * len(kinds))
