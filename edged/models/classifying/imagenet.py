"""What ImageNet's 1000 classes can say about each kind of detection, in plain words.

Related classes are pooled, because a camera cannot tell them apart and because ImageNet lacks the
ordinary ones: it calls a saloon a sports car, a minivan or a limousine by turns.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from edged.models.backends.session import Floats

RARE_PRIOR = 0.05  # how often a rare answer is true, against an ordinary one

CLASS_COUNT = 1000

Answers = Mapping[str, tuple[int, ...]]
"""The ImageNet classes that stand for each answer."""

_VANS: Answers = {"pickup": (717,), "van": (654, 675, 734), "ambulance": (407,)}

_CAR: Answers = {"passenger car": (436, 511, 609, 627, 656, 751, 817), "taxi": (468,), **_VANS}

_TRUCK: Answers = {
    **_VANS,
    "camper": (757,),
    "fire engine": (555,),
    "forklift": (561,),
    "garbage truck": (569,),
    "semi-trailer": (867,),
    "tow truck": (864,),
    "tractor": (595, 866),
}

_BUS: Answers = {"city bus": (829, 874), "minibus": (654,), "school bus": (779,)}

_WILDLIFE: Answers = {"fox": (277, 278, 279, 280), "skunk": (361,), "wild boar": (342, 343)}

_DOG: Answers = {
    "Afghan hound": (160,),
    "basset hound": (161,),
    "beagle or foxhound": (162, 166, 167),
    "Belgian shepherd": (224, 225),
    "Boston terrier": (195,),
    "boxer": (242,),
    "bull terrier": (179, 180),
    "Chihuahua": (151,),
    "chow chow": (260,),
    "collie": (230, 231, 232),
    "coonhound or bloodhound": (163, 164, 165, 168),
    "corgi": (263, 264),
    "coyote or wolf": (269, 270, 271, 272),
    "Dalmatian": (251,),
    "Doberman or pinscher": (236, 237),
    "French bulldog": (245,),
    "German shepherd": (235,),
    "golden retriever": (207,),
    "Great Dane": (246,),
    "greyhound": (169, 171, 172, 173, 176),
    "husky": (248, 249, 250),
    "Labrador": (208,),
    "Maltese": (153,),
    "mastiff": (243, 244),
    "mountain dog": (222, 238, 239, 240, 241, 247, 255, 256, 257),
    "Old English sheepdog": (229,),
    "Pekingese": (154,),
    "pointer": (178, 210, 211),
    "Pomeranian": (259,),
    "poodle": (265, 266, 267),
    "pug": (254,),
    "ridgeback": (159,),
    "Rottweiler": (234,),
    "Samoyed": (258,),
    "schnauzer": (196, 197, 198),
    "setter": (212, 213, 214),
    "Shih Tzu": (155, 204),
    "spaniel": (152, 156, 157, *range(215, 222)),
    "terrier": (158, *range(181, 195), *range(199, 204)),
    "wolfhound": (170, 177),
    **_WILDLIFE,
}

_CAT: Answers = {"tabby": (281, 282, 285), "Persian": (283,), "Siamese": (284,), **_WILDLIFE}

_BIRD: Answers = {
    "bird of prey": (21, 22, 23, 24),
    "chicken": (7, 8),
    "duck or goose": (97, 98, 99),
    "heron or stork": (127, 128, 129, 131, 132, 133, 134),
    "parrot": (87, 88, 89, 90),
    "peacock": (84,),
    "pelican": (144,),
    "songbird": tuple(range(10, 21)),
}

ANSWERS: Mapping[str, Answers] = {
    "car": _CAR,
    "truck": _TRUCK,
    "bus": _BUS,
    "boat": {
        "canoe": (472,),
        "motorboat": (554, 625, 814),
        "sailing boat": (484, 780, 871, 914),
        "ship": (403, 510, 628),
    },
    "dog": _DOG,
    "cat": _CAT,
    "bird": _BIRD,
    "bear": {"black bear": (295, 297), "brown bear": (294,), "polar bear": (296,)},
}
"""By the detector's label. ImageNet has no class for a person or a motorcycle: they get none."""

LOOKALIKES: Answers = {
    "animal": tuple(range(398)),
    # A bin, a mailbox, a parking meter, a pedestal, poles, a sign and a traffic light.
    "street furniture": (412, 557, 637, 645, 704, 708, 733, 919, 920),
}
"""What a detector takes for a person. Blurred people pass for animals too, but they walk."""
LOOKALIKE_SCORE = 0.7

RARE = frozenset(
    {
        "ambulance",
        "camper",
        "coyote or wolf",
        "fire engine",
        "forklift",
        "garbage truck",
        "school bus",
        "taxi",
        "tow truck",
        *_WILDLIFE,
    }
)
"""ImageNet has as many ambulances as cars and a street does not, so these need more evidence."""


class Vocabulary:
    """How a classifier's logits become an answer.

    The answers open to one kind of detection.

    The classes that stand for no answer still take their share of the probability, so a crop
    that looks like something else gets a low score, not the best of the wrong answers.
    """

    def __init__(
        self, answers: Answers, class_count: int, rare: frozenset[str] = frozenset()
    ) -> None:
        self._names = list(answers)
        self._answer_of = np.full(class_count, len(answers))
        self._prior = np.ones(class_count, np.float32)
        for index, (name, classes) in enumerate(answers.items()):
            self._answer_of[list(classes)] = index
            self._prior[list(classes)] = RARE_PRIOR if name in rare else 1

    @classmethod
    def of(cls, names: Sequence[str]) -> "Vocabulary":
        """From each class's name. Classes of one name are pooled."""
        answers: dict[str, tuple[int, ...]] = {}
        for index, name in enumerate(names):
            answers[name] = (*answers.get(name, ()), index)
        return cls(answers, len(names))

    def best(self, logits: Floats) -> tuple[str, float]:
        """The likeliest answer, and its probability."""
        weights = probabilities(logits) * self._prior
        pooled = np.bincount(self._answer_of, weights)
        index = int(pooled[: len(self._names)].argmax())
        return self._names[index], float(pooled[index] / pooled.sum())


def probabilities(logits: Floats) -> Floats:
    """Softmax along the last axis."""
    weights = np.exp(logits - logits.max(axis=-1, keepdims=True))
    shares: Floats = weights / weights.sum(axis=-1, keepdims=True)
    return shares


def imagenet_vocabularies() -> dict[str, Vocabulary]:
    return {label: Vocabulary(answers, CLASS_COUNT, RARE) for label, answers in ANSWERS.items()}
