"""The classifiers that answer from one pass of one network."""

from collections.abc import Collection, Mapping
from pathlib import Path

from edged.config.perception import ClassifierConfig
from edged.errors import ModelError
from edged.graph.picture import Pixels
from edged.models.catalogue import RESNET18
from edged.models.classifying import imagenet
from edged.models.classifying.assignments import classifier_subjects
from edged.models.classifying.head import is_head, read_head
from edged.models.classifying.scorer import Backbone, Scorer, Scores, load_backbone, load_scorer
from edged.models.classifying.vocabulary import Vocabulary, imagenet_vocabularies
from edged.models.fallback.choices import Choice
from edged.vision.attributes import LOOKALIKE

Answer = tuple[str, float]
"""The likeliest answer, and its probability."""


class Panel:
    def __init__(self, scorer: Scorer, classifiers: Mapping[str, ClassifierConfig]) -> None:
        self._scorer = scorer
        self._readers = {name: _Reader(each, scorer) for name, each in classifiers.items()}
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


def load_panel(
    choice: Choice, classifiers: Mapping[str, ClassifierConfig], model_dir: Path | None
) -> Panel:
    scorer = (
        load_backbone(model_dir, choice.placement, choice.model)
        if choice.source == RESNET18
        else load_scorer(choice.model, choice.placement)
    )
    try:
        return Panel(scorer, classifiers)
    except ModelError:
        scorer.close()
        raise


class _Reader:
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
