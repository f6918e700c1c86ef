import numpy as np
import pytest

from edged.config.camera import Camera
from edged.config.models import ClassifierConfig, DetectorConfig
from edged.config.schema import Config
from edged.core.errors import ConfigError, ModelError
from edged.models import catalogue
from edged.models.classifying import imagenet
from edged.models.classifying.assignments import classifier_answers, classifier_subjects
from edged.models.classifying.imagenet import imagenet_vocabularies
from edged.models.description import read_labels
from edged.models.memory import estimate_bytes

AMBULANCE, MINIVAN, PICKUP, SPORTS_CAR, TOASTER = 407, 656, 717, 817, 859


def answer(label, probabilities):
    logits = np.full(1000, -50, np.float32)
    logits[list(probabilities)] = np.log(list(probabilities.values()))
    name, score = imagenet_vocabularies()[label].best(logits)
    return name, round(score, 2)


def test_related_classes_are_pooled():
    assert answer("car", {MINIVAN: 0.3, SPORTS_CAR: 0.3, PICKUP: 0.4}) == ("passenger car", 0.6)


def test_an_answer_that_does_not_fit_the_label_only_lowers_the_score():
    assert answer("truck", {SPORTS_CAR: 0.5, TOASTER: 0.4, PICKUP: 0.1}) == ("pickup", 0.1)


def test_a_rare_answer_needs_more_evidence():
    assert answer("car", {AMBULANCE: 0.8, MINIVAN: 0.2})[0] == "passenger car"
    assert answer("car", {AMBULANCE: 0.99, MINIVAN: 0.01})[0] == "ambulance"


def test_the_table_of_answers_is_consistent():
    assert set(imagenet.ANSWERS) <= set(catalogue.COCO_LABELS) - {"person"}
    assert set(classifier_answers(ClassifierConfig())) >= imagenet.RARE
    for answers in imagenet.ANSWERS.values():
        classes = [index for pool in answers.values() for index in pool]
        assert len(classes) == len(set(classes))


def test_labels_narrow_the_subjects_and_the_answers():
    buses = ClassifierConfig(labels=["bus"])
    assert classifier_subjects(buses) == ["bus"]
    assert classifier_answers(buses) == ["city bus", "minibus", "school bus"]


@pytest.mark.parametrize(
    ("settings", "cause"),
    [({"labels": ["person"]}, "nothing to say about 'person'"), ({"model": "a.onnx"}, "`labels`")],
)
def test_a_classifier_without_fit_subjects_is_refused(settings, cause):
    with pytest.raises(ConfigError, match=cause):
        classifier_subjects(ClassifierConfig(**settings))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_labels_load_as_editors_save_them(tmp_path, encoding):
    (tmp_path / "labels.txt").write_bytes("hard hat \r\n安全帽\r\n\r\n".encode(encoding))
    assert read_labels(tmp_path / "labels.txt") == ["hard hat", "安全帽"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "one a line"),
        (b"a\n\nb", "empty lines"),
        (b"a\n\xe9", "Line 2 .* as UTF-8"),
        (b"a" * 2**21, "1 MB"),
    ],
    ids=["empty", "gap", "latin-1", "huge"],
)
def test_unfit_labels_are_refused(tmp_path, content, cause):
    (tmp_path / "labels.txt").write_bytes(content)
    with pytest.raises(ModelError, match=cause):
        read_labels(tmp_path / "labels.txt")


def test_the_memory_estimate_counts_only_models_that_will_load():
    def loading(**detector):
        config = Config(cameras={"a": Camera(source="a.mp4")}, detector=DetectorConfig(**detector))
        return {stage for stage, size in estimate_bytes(config).items() if size}

    assert loading() == {"detect", "classify"}
    assert loading(labels=["person"]) == {"detect"}
    assert loading(model="motion") == set()
