"""Times a model as a stage would use it: from a camera's picture to boxes or scores."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import msgspec
import numpy as np

from edged.config.models import DEFAULT_LABELS, DetectorConfig, ModelConfig
from edged.core.errors import EdgedError
from edged.core.picture import Picture
from edged.models.backends.session import InferenceError
from edged.models.classifying.scorer import load_backbone, load_scorer
from edged.models.detecting.detector import load_detector
from edged.models.detecting.layouts import detector_labels
from edged.models.fallback.choices import Choice
from edged.models.identity import is_backbone
from edged.models.manifest import Size
from edged.vision.mosaic.candidates import MIN_SCORE, Candidates, kinds_of, sift
from edged.vision.mosaic.packing import letterbox

WARM_UP_CALLS = 3
LEAST_CALLS = 5
SHOWN_SCORE = 0.3


class ModelAnswer(msgspec.Struct):
    label: str
    score: float
    box: list[int] | None = None
    """Left, top, right and bottom, in the picture's pixels."""


class ModelTiming(msgspec.Struct, omit_defaults=True):
    """Either an error, or all the rest."""

    model: str
    backend: str
    error: str | None = None
    size: Size | None = None
    load_s: float | None = None
    calls: int | None = None
    median_ms: float | None = None
    p95_ms: float | None = None
    cpu_ms: float | None = None
    """For a call, in all threads. An accelerator's own work is not in it."""
    found: list[ModelAnswer] | None = None


Look = Callable[[Picture], list[ModelAnswer]]


def time_choice(
    choice: Choice,
    section: ModelConfig,
    model_dir: Path | None,
    picture: Picture,
    canvas: Size,
    seconds: float,
) -> ModelTiming:
    """`canvas` is for a detector that takes any size."""
    timing = ModelTiming(choice.model, choice.placement.backend)
    loading = (
        _detecting(choice, model_dir, canvas)
        if isinstance(section, DetectorConfig)
        else _classifying(choice, model_dir)
    )
    start = time.perf_counter()
    try:
        with loading as (timing.size, look):
            timing.load_s = round(time.perf_counter() - start, 2)
            _measure(timing, lambda: look(picture), seconds)
    except (EdgedError, InferenceError, FloatingPointError) as error:
        return ModelTiming(timing.model, timing.backend, str(error))
    return timing


def _measure(timing: ModelTiming, call: Callable[[], list[ModelAnswer]], seconds: float) -> None:
    for _ in range(WARM_UP_CALLS):
        timing.found = call()
    cpu_start, marks = time.process_time(), [time.perf_counter()]
    while len(marks) <= LEAST_CALLS or marks[-1] - marks[0] < seconds:
        call()
        marks.append(time.perf_counter())
    timing.calls = len(marks) - 1
    timing.cpu_ms = round(1000 * (time.process_time() - cpu_start) / timing.calls, 3)
    spans = np.percentile(1000 * np.diff(marks), [50, 95])
    timing.median_ms, timing.p95_ms = spans.round(3).tolist()


@contextmanager
def _detecting(choice: Choice, model_dir: Path | None, canvas: Size) -> Iterator[tuple[Size, Look]]:
    config = DetectorConfig(model=choice.model)
    known = detector_labels(config) or ()
    # The built-in model is cut down to the labels that are tracked, so time it as most run it.
    labels = known if Path(choice.source).is_absolute() else DEFAULT_LABELS
    detector = load_detector(config, labels, model_dir, choice.placement, canvas)
    size, kinds = detector.fixed_size or canvas, kinds_of(detector.labels)

    def look(picture: Picture) -> list[ModelAnswer]:
        mosaic = letterbox(picture.size, size)
        raw = Candidates(*detector.detect(mosaic.render(picture, detector.padding), MIN_SCORE))
        found = sift(raw, mosaic, kinds).found
        return [
            ModelAnswer(
                detector.labels[index], round(float(score), 3), [round(side) for side in box]
            )
            for box, score, index in zip(*found.pick(found.scores >= SHOWN_SCORE), strict=True)
        ]

    with closing(detector):
        yield size, look


@contextmanager
def _classifying(choice: Choice, model_dir: Path | None) -> Iterator[tuple[Size, Look]]:
    scorer = (
        load_backbone(model_dir, choice.placement, choice.model)
        if is_backbone(choice.model)
        else load_scorer(choice.model, choice.placement)
    )

    def look(picture: Picture) -> list[ModelAnswer]:
        logits = scorer.run(picture.bgr(size=scorer.model.size)).logits
        index = int(logits.argmax())
        label = scorer.names[index] if scorer.names else f"ImageNet class {index}"
        return [ModelAnswer(label, round(1 / float(np.exp(logits - logits[index]).sum()), 3))]

    with closing(scorer):
        yield scorer.model.size, look
