"""Classifiers as the stages use them: a group for crops, and one for the learned gate."""

from collections.abc import Collection, Mapping
from pathlib import Path

import numpy as np

from edged.config.models import ClassifierConfig
from edged.config.problems import suggest
from edged.core.errors import ConfigError, ModelError
from edged.core.picture import Picture, Pixels
from edged.models.backends.session import Placement
from edged.models.catalogue import RESNET18
from edged.models.classifying import imagenet
from edged.models.classifying.assignments import class_names, classifier_subjects
from edged.models.classifying.imagenet import Vocabulary, imagenet_vocabularies, probabilities
from edged.models.classifying.scorer import Backbone, Scorer, Scores, load_backbone, load_scorer
from edged.models.classifying.trained import is_head, read_head
from edged.models.description import plain_labels
from edged.models.fallback.choices import Choice
from edged.vision.results import LOOKALIKE

Answer = tuple[str, float]
"""The likeliest answer, and its probability."""

NOTHING = ("nothing", "background", "empty", "none")


class ClassifierGroup:
    """The classifiers that answer from one pass of one network."""

    def __init__(self, scorer: Scorer, classifiers: Mapping[str, ClassifierConfig]) -> None:
        self._scorer = scorer
        self._readers = {name: _Classifier(each, scorer) for name, each in classifiers.items()}
        self._lookalikes = Vocabulary(imagenet.LOOKALIKES, imagenet.CLASS_COUNT)

    def classify(self, crop: Pixels, label: str, attributes: Collection[str]) -> list[Answer]:
        """An answer for each attribute, about a BGR crop of a detection with this label."""
        scores = self._scorer.run(crop)
        return [
            self._lookalike(scores)
            if name == LOOKALIKE
            else self._readers[name].answer(scores, label)
            for name in attributes
        ]

    def self_test(self) -> None:
        self._scorer.self_test()

    def close(self) -> None:
        self._scorer.close()

    def _lookalike(self, scores: Scores) -> Answer:
        """After a fall, the network may know nothing of ImageNet."""
        known = isinstance(self._scorer, Backbone)
        return self._lookalikes.best(scores.logits) if known else ("", 0.0)


def load_group(
    choice: Choice, classifiers: Mapping[str, ClassifierConfig], model_dir: Path | None
) -> ClassifierGroup:
    scorer = (
        load_backbone(model_dir, choice.placement, choice.model)
        if choice.source == RESNET18
        else load_scorer(choice.model, choice.placement)
    )
    try:
        return ClassifierGroup(scorer, classifiers)
    except ModelError:
        scorer.close()
        raise


class _Classifier:
    """One classifier. After a fall, the network may be another than its config names first."""

    def __init__(self, config: ClassifierConfig, scorer: Scorer) -> None:
        subjects, is_backbone = classifier_subjects(config), isinstance(scorer, Backbone)
        self._head = read_head(Path(config.model)) if is_head(config.model) else None
        if self._head and not is_backbone:
            raise ModelError(f"{config.model} needs {RESNET18}, not {scorer.model.source}.")
        if is_backbone and not self._head:
            self._vocabularies = imagenet_vocabularies()
            if unknown := [label for label in subjects if label not in self._vocabularies]:
                raise ModelError(f"{RESNET18} has nothing to say about {unknown[0]!r}.")
        else:
            names = self._head.classes if self._head else scorer.names
            self._vocabularies = dict.fromkeys(subjects, Vocabulary.of(names))

    def answer(self, scores: Scores, label: str) -> Answer:
        logits = self._head.logits(scores.features) if self._head else scores.logits
        return self._vocabularies[label].best(logits)


class GateClassifier:
    """The learned gate's model: any classifier, asked whether a whole frame is worth a look."""

    def __init__(self, model: str, wake_on: list[str], placement: Placement) -> None:
        self._waking = waking_classes(model, wake_on)
        self._scorer = load_scorer(model, placement)

    def score(self, picture: Picture) -> float:
        """The summed probability of the classes that wake the detector."""
        logits = self._scorer.run(picture.bgr(size=self._scorer.model.size)).logits
        return float(np.sum(probabilities(logits)[self._waking]))

    def self_test(self) -> None:
        self._scorer.self_test()

    def close(self) -> None:
        self._scorer.close()


def waking_classes(model: str, wake_on: list[str]) -> list[int]:
    """It needs no runtime, so that `edged check` finds a mistake."""
    names, wanted = plain_labels(class_names(model)), plain_labels(wake_on)
    if unknown := [name for name in wanted if name not in names]:
        hint = suggest(unknown[0], names) or ""
        raise ConfigError(f"The gate {Path(model).name} has no class {unknown[0]!r}. {hint}")
    waking = [
        index
        for index, name in enumerate(names)
        if (name in wanted if wanted else name not in NOTHING)
    ]
    if len(waking) in (0, len(names)):
        raise ConfigError(
            f"The gate {Path(model).name} needs `wake_on` to name some, but not all, of its "
            f"classes: {', '.join(names[:10])}."
        )
    return waking
