"""What each of a config's classifiers looks at and can answer, known without loading a network."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from edged.config.models import MOTION_DETECTOR, ClassifierConfig
from edged.config.schema import Config
from edged.core.errors import ConfigError, ModelError
from edged.models.catalogue import RESNET18
from edged.models.classifying import imagenet
from edged.models.classifying.trained import is_head, read_head
from edged.models.description import describe, labels_file, read_labels
from edged.models.fallback.choices import model_file


@dataclass(frozen=True)
class CropShape:
    side: int
    """Of the square that a crop is scaled to, in pixels."""
    min_span: float
    """The smallest object worth a look: the side of a square as large as its box."""


# On camera crops ResNet-18 is right as often at 128 as at 224, for a third of the work. Below a
# span of 56 it answers to the blur, and calls most things vans.
RESNET18_CROPS = CropShape(side=128, min_span=56)
# A head is taught on the camera's own blur.
HEAD_CROPS = CropShape(side=RESNET18_CROPS.side, min_span=24)
OTHER_CROPS = CropShape(side=224, min_span=24)

Names = str | Sequence[str] | None
"""A stage's `classifier` option: one, several that share a network, or None for the first such."""


@dataclass(frozen=True)
class Assignment:
    """A classifier that has work to do."""

    attribute: str
    config: ClassifierConfig
    subjects: frozenset[str]


def classifier_subjects(config: ClassifierConfig) -> Sequence[str]:
    """The detector's labels that the classifier refines."""
    if config.model != RESNET18:
        if not config.labels:
            raise ConfigError(
                f"The classifier {config.model} needs `labels`: the detections to show it, "
                "such as [person]."
            )
        return config.labels
    if unknown := [label for label in config.labels if label not in imagenet.ANSWERS]:
        raise ConfigError(
            f"The classifier {RESNET18} has nothing to say about {unknown[0]!r}. "
            f"It refines {', '.join(imagenet.ANSWERS)}."
        )
    return config.labels or list(imagenet.ANSWERS)


def classifier_answers(config: ClassifierConfig) -> Sequence[str]:
    """Every value that the classifier's attribute can take."""
    if config.model != RESNET18:
        return list(dict.fromkeys(class_names(model_file(config))))
    subjects = classifier_subjects(config)
    return list(dict.fromkeys(name for label in subjects for name in imagenet.ANSWERS[label]))


def class_names(model: str) -> list[str]:
    """Those of a user's classifier, in the order of its scores."""
    if is_head(model):
        return read_head(Path(model)).classes
    if not os.path.isfile(model):  # noqa: PTH113  (Path's raises for a closed folder)
        raise ModelError(f"The model {model} does not exist or cannot be reached.")
    # With no labels anywhere, reading the file that should hold them says what to do.
    return describe(Path(model)).labels or read_labels(labels_file(model))


def crop_shape(config: ClassifierConfig) -> CropShape:
    if is_head(config.model):
        return HEAD_CROPS
    return RESNET18_CROPS if config.model == RESNET18 else OTHER_CROPS


def network_of(model: str) -> str:
    return RESNET18 if is_head(model) else model


def passes(config: Config) -> list[list[str]]:
    """The classifiers' names, grouped by the pass of a network that serves them.

    Every head rides on one pass of ResNet-18, which is the built-in classifier's if there is one.
    """
    classifiers = config.classifiers
    built_in = [name for name, each in classifiers.items() if each.model == RESNET18]
    shared = [name for name, each in classifiers.items() if is_head(each.model)] + built_in[:1]
    groups: dict[str, list[str]] = {}
    for name in classifiers:
        groups.setdefault(shared[0] if name in shared else name, []).append(name)
    return list(groups.values())


def named_classifiers(config: Config, names: Names) -> dict[str, ClassifierConfig]:
    if names is None:
        names = next(iter(passes(config)), [])
    listed = [names] if isinstance(names, str) else names
    if unknown := [name for name in listed if name not in config.classifiers]:
        known = ", ".join(config.classifiers) or "none"
        raise ConfigError(f"No classifier is named {unknown[0]!r}; `classifiers` has {known}.")
    named = {name: config.classifiers[name] for name in listed}
    if len({network_of(each.model) for each in named.values()}) > 1:
        raise ConfigError(
            f"The classifiers {', '.join(named)} do not run on one network. "
            "Give each a `crop` and a `classify` node of its own."
        )
    return named


def shared_settings(classifiers: Iterable[ClassifierConfig]) -> ClassifierConfig:
    """Where and how their one network runs. Any one of them may say, for all."""
    default = ClassifierConfig()
    settings = [
        replace(
            each,
            model=network_of(each.model),
            fallback=[replace(step, model=network_of(step.model)) for step in each.fallback],
            labels=default.labels,
            min_score=default.min_score,
        )
        for each in classifiers
    ]
    stated = [each for each in settings if each != default] or [default]
    if any(each != stated[0] for each in stated):
        raise ConfigError(
            f"Heads share one pass of {RESNET18}, so they cannot differ in `backend`, `fallback` "
            "or `threads`. Set those on one of the classifiers, and they hold for all."
        )
    return stated[0]


def assign(config: Config, names: Names) -> list[Assignment]:
    """The classifiers of these names, but for those that would never be shown anything."""
    named = named_classifiers(config, names)
    if config.detector.model == MOTION_DETECTOR:
        return []
    tracked = frozenset(config.tracked_labels)
    return [
        Assignment(name, settings, subjects)
        for name, settings in named.items()
        if (subjects := tracked.intersection(classifier_subjects(settings)))
    ]


def checks_people(jobs: Iterable[Assignment]) -> bool:
    """ResNet-18 also looks at doubted people, where it is loaded anyway."""
    return any(network_of(job.config.model) == RESNET18 for job in jobs)


def assign_all(config: Config) -> list[Assignment]:
    return [job for name in config.classifiers for job in assign(config, name)]
