"""Corrects the model's scores by what it cannot see in a tile: motion, and the scene's scale."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from edged.vision.boxes import Boxes, iou
from edged.vision.detections import Detections
from edged.vision.tracking.kinds import PERSON, kind_of
from edged.vision.tracking.perspective import TOO_SHORT_SCORE, shorter_than_those_behind
from edged.vision.tracks import Tracks

SAME_AS_BLOB = 0.45  # intersection over union; a blob takes in the shadow too
MOVING_POWER = 0.65  # turns 0.1 into 0.22 and 0.3 into 0.46


def rescore(found: Detections, blobs: Boxes, tracks: Tracks) -> NDArray[np.float32]:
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
