"""Fits a head to examples, and tests it on tracks that it has not seen."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from edged.core.errors import EdgedError
from edged.models.backends.session import Floats
from edged.models.classifying.imagenet import probabilities
from edged.models.classifying.scorer import Backbone
from edged.models.classifying.trained import TrainedClassifier
from edged.tools.train.examples import Example, Note, TrackJoiner, read_crop, require_classes
from edged.vision.tracking.votes import MAJORITY

FOLDS = 5
DECAY = 2.0  # over the number of tracks: the more there are, the more they are trusted
Z_95 = 1.96

STEPS = 400


@dataclass
class ClassScores:
    """How one class's held-out tracks were answered."""

    pictures: int = 0
    right: int = 0
    wrong: int = 0
    unsure: int = 0

    @property
    def tracks(self) -> int:
        return self.right + self.wrong + self.unsure

    def likely_range(self) -> tuple[float, float]:
        """Wilson's 95% interval for the share of tracks that get the right answer."""
        count, square = self.tracks, Z_95**2
        centre = (self.right + square / 2) / (count + square)
        half = Z_95 * math.sqrt(self.right * (1 - self.right / count) + square / 4)
        return max(centre - half / (count + square), 0), min(centre + half / (count + square), 1)


@dataclass(frozen=True)
class Misclassified:
    example: Example
    answer: str
    score: float


class TrainingSet:
    """Examples, with ResNet-18's features of each."""

    def __init__(self, examples: list[Example], features: Floats) -> None:
        self.examples = examples
        self.answers = sorted({example.answer for example in examples})
        self._features = features
        self._classes = np.array([self.answers.index(example.answer) for example in examples])
        self._rows: defaultdict[tuple[str, str], list[int]] = defaultdict(list)
        for row, example in enumerate(examples):
            self._rows[example.answer, example.track].append(row)
        for answer, tracks in Counter(answer for answer, _ in self._rows).items():
            if tracks < 2:
                raise EdgedError(
                    f"All the pictures of {answer!r} are of one track, so none can be held out "
                    "to test on. Add other tracks; a folder within a class's counts as one."
                )

    @classmethod
    def read(
        cls, examples: Iterable[Example], backbone: Backbone, folder: Path, note: Note
    ) -> TrainingSet:
        """A picture that cannot be read goes to `note`."""
        kept, features, joiner = [], [], TrackJoiner()
        for example in examples:
            try:
                crop = read_crop(example.path)
            except (OSError, ValueError) as error:
                note(f"{example.path} is left out: {getattr(error, 'strerror', error)}.")
                continue
            kept.append(example)
            features.append(backbone.run(crop).features.copy())
            joiner.add(example.track, crop)
        require_classes(kept, folder)
        joined = [replace(example, track=joiner.name_of(example.track)) for example in kept]
        return cls(joined, np.stack(features))

    def head(self) -> TrainedClassifier:
        """Fitted to every example."""
        return self._fit(np.ones(len(self.examples), bool))

    def examine(self, min_score: float) -> tuple[dict[str, ClassScores], list[Misclassified]]:
        """Each track is answered by a head fitted without it. The surest mistakes come first."""
        folds = self.folds()
        shares = np.empty((len(folds), len(self.answers)), np.float32)
        for fold in np.unique(folds):
            logits = self._fit(folds != fold).logits(self._features[folds == fold])
            shares[folds == fold] = probabilities(logits)
        given = [self.answers[index] for index in shares.argmax(axis=1)]
        scores = shares.max(axis=1).tolist()

        results = {answer: ClassScores() for answer in self.answers}
        for (answer, _), rows in self._rows.items():
            verdict = _vote([given[row] for row in rows if scores[row] >= min_score])
            results[answer].pictures += len(rows)
            results[answer].right += verdict == answer
            results[answer].wrong += verdict not in (answer, None)
            results[answer].unsure += verdict is None
        mistakes = [
            Misclassified(example, answer, score)
            for example, answer, score in zip(self.examples, given, scores, strict=True)
            if answer != example.answer and score >= min_score
        ]
        return results, sorted(mistakes, key=lambda mistake: -mistake.score)

    def folds(self) -> NDArray[np.intp]:
        """For each example, its track's fold. A class's tracks are dealt out evenly, rarest first.

        They are dealt in runs, since neighbours by name are often one object tracked twice.
        """
        tracks_of: defaultdict[str, list[str]] = defaultdict(list)
        for answer, track in sorted(self._rows):
            tracks_of[answer].append(track)
        fold_of: dict[str, int] = {}
        for tracks in sorted(tracks_of.values(), key=len):
            for position, track in enumerate(tracks):
                fold_of.setdefault(track, position * FOLDS // len(tracks))
        return np.array([fold_of[example.track] for example in self.examples])

    def _fit(self, chosen: NDArray[np.bool_]) -> TrainedClassifier:
        """Every class weighs the same, and within it every track."""
        tracks = {key: rows for key, rows in self._rows.items() if chosen[rows[0]]}
        counts = Counter(answer for answer, _ in tracks)
        importance = np.zeros(len(chosen), np.float32)
        for (answer, _), rows in tracks.items():
            importance[rows] = 1 / (counts[answer] * len(rows))
        decay = DECAY / max(len(tracks), 1)
        return TrainedClassifier(
            self.answers, *fit(self._features, self._classes, importance, decay)
        )


def _vote(sure_answers: list[str]) -> str | None:
    """The tracker's majority, but one picture is enough."""
    for answer, votes in Counter(sure_answers).most_common(1):
        if votes >= MAJORITY * len(sure_answers):
            return answer
    return None


def fit(
    features: Floats, classes: NDArray[np.intp], importance: Floats, decay: float
) -> tuple[Floats, Floats]:
    """Logistic regression in NumPy.

    Weights (classes x features) and biases that minimise the weighted cross-entropy.

    `decay` penalises the weights of the standardised features.
    """
    share = (importance / importance.sum()).astype(np.float32)[:, np.newaxis]
    centre = (share * features).sum(axis=0)
    spread = np.sqrt((share * (features - centre) ** 2).sum(axis=0))
    spread += spread.mean() + 1e-6  # or a feature that hardly varies would be blown up into noise
    inputs = np.column_stack([(features - centre) / spread, np.ones(len(features), np.float32)])
    wanted = np.eye(classes.max() + 1, dtype=np.float32)[classes]

    # Nesterov's method. The loss curves at most half as much as the inputs' second moments do.
    rate = np.float32(1 / (np.linalg.eigvalsh(inputs.T @ (share * inputs))[-1] / 2 + decay))
    weights = ahead = np.zeros((wanted.shape[1], inputs.shape[1]), np.float32)
    for step in range(STEPS):
        errors = share * (probabilities(inputs @ ahead.T) - wanted)
        improved = ahead - rate * (errors.T @ inputs + decay * ahead)
        weights, ahead = improved, improved + step / (step + 3) * (improved - weights)
    unscaled = weights[:, :-1] / spread
    return unscaled, weights[:, -1] - unscaled @ centre
