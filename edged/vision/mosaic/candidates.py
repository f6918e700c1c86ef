"""Turns the model's raw candidates on a mosaic into one box per object."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from edged.vision.boxes import Boxes, as_boxes, coverage, iou, suppress
from edged.vision.mosaic.packing import Mosaic
from edged.vision.results import Detections
from edged.vision.tracking.kinds import PERSON, kind_of
from edged.vision.tracking.perspective import TOO_SHORT_SCORE, shorter_than_those_behind
from edged.vision.tracks import Tracks

MIN_SCORE = 0.1  # weak candidates carry a track through an occlusion
MAX_IOU = 0.55  # boxes of one kind that overlap more are one object
MAX_CANDIDATES = 1500  # bounds the time and memory of suppression
MAX_DETECTIONS = 400
MIN_SIDE = 1.0  # picture pixels
SAME_BOX_IOU = 0.7  # candidates this like the best one are averaged into it
LEAD_SCORE = 0.3  # an object cut by a tile's edge earns a wider look if it scores this

SAME_AS_BLOB = 0.45  # intersection over union; a blob takes in the shadow too
MOVING_POWER = 0.65  # turns 0.1 into 0.22 and 0.3 into 0.46


class Candidates(NamedTuple):
    boxes: Boxes
    scores: NDArray[np.float32]
    classes: NDArray[np.intp]

    def pick(self, which: NDArray[np.bool_] | NDArray[np.intp]) -> Candidates:
        return Candidates(self.boxes[which], self.scores[which], self.classes[which])


class Sifted(NamedTuple):
    found: Candidates
    leads: Boxes
    """Objects that were seen only cut by the edge of a tile."""
    bad: int
    """Candidates that were not numbers, empty or outside the picture."""
    excess: int
    """Candidates beyond the limits."""


def kinds_of(labels: Sequence[str]) -> NDArray[np.intp]:
    """A number for each class, the same for labels that the model confuses."""
    names = [kind_of(label) for label in labels]
    return np.array([names.index(name) for name in names], np.intp)


def sift(raw: Candidates, mosaic: Mosaic, kinds: NDArray[np.intp]) -> Sifted:
    sound = raw.pick(np.isfinite(raw.boxes).all(axis=1) & np.isfinite(raw.scores))
    best = sound.pick(np.argsort(-sound.scores, kind="stable")[:MAX_CANDIDATES])
    placed = mosaic.place(best.boxes)
    boxes = np.minimum(np.maximum(placed.boxes, 0), np.array(mosaic.picture_size * 2, np.float32))
    best = best._replace(boxes=boxes)
    visible = (boxes[:, 2:] - boxes[:, :2] >= MIN_SIDE).all(axis=1)
    found = _one_per_object(best.pick(visible & ~placed.cut), kinds)
    leads = as_boxes([])
    if (cut := visible & placed.cut & (best.scores >= LEAD_SCORE)).any():
        leads = _one_per_object(best.pick(cut), kinds).boxes
        leads = leads[~(coverage(leads, found.boxes) > 0.5).any(axis=1)]
    return Sifted(
        found.pick(np.arange(min(len(found.scores), MAX_DETECTIONS))),
        leads,
        bad=len(raw.scores) - len(sound.scores) + int((~visible).sum()),
        excess=len(sound.scores) - len(boxes) + max(len(found.scores) - MAX_DETECTIONS, 0),
    )


def _one_per_object(candidates: Candidates, kinds: NDArray[np.intp]) -> Candidates:
    groups = kinds[candidates.classes]
    kept = suppress(candidates.boxes, candidates.scores, groups, MAX_IOU)
    best = candidates.pick(kept)
    alike = (iou(best.boxes, candidates.boxes) > SAME_BOX_IOU) & (groups[kept, None] == groups)
    weights = alike * candidates.scores**2
    return best._replace(boxes=weights @ candidates.boxes / weights.sum(axis=1, keepdims=True))


def rescore(found: Detections, blobs: Boxes, tracks: Tracks) -> NDArray[np.float32]:
    """Corrects scores by what the model cannot see in a tile: motion, and the scene's scale."""
    boxes, scores, labels = found.boxes, found.scores.copy(), found.labels
    # The model is shy of vehicles seen from above, but little else of that shape moves as one.
    vehicles = [index for index, label in enumerate(labels) if kind_of(label) == "vehicle"]
    if vehicles and len(blobs):
        moving = iou(boxes[vehicles], blobs).max(axis=1) > SAME_AS_BLOB
        scores[vehicles] **= np.where(moving, MOVING_POWER, 1)
    for index in shorter_than_those_behind(boxes, tracks):
        if labels[index] == PERSON:
            scores[index] *= TOO_SHORT_SCORE
    return scores
