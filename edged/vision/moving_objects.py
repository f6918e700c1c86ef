"""The `motion` detector: every blob of a fair size is an object."""

from __future__ import annotations

import numpy as np

from edged.config.perception import MOTION_LABEL
from edged.vision.boxes import Boxes, areas, as_boxes, coverage
from edged.vision.detections import Detections

SCORE = 0.9
MIN_AREA = 0.0004  # of the picture: 20 x 40 pixels in 1080p
PART_REACH = 0.1  # of a blob's size; a smaller blob this near it is a part of the same object
PART_COVERAGE = 0.3  # of the smaller blob


def moving_objects(blobs: Boxes, size: tuple[int, int]) -> Detections:
    objects = join_parts(blobs)
    objects = objects[areas(objects) >= MIN_AREA * size[0] * size[1]]
    scores = np.full(len(objects), SCORE, np.float32)
    return Detections(objects, scores, [MOTION_LABEL] * len(objects), as_boxes((0, 0, *size)))


def join_parts(blobs: Boxes) -> Boxes:
    """An object falls apart where it is as bright as the ground. Put it together again."""
    rest = blobs[np.argsort(-areas(blobs), kind="stable")]
    objects = []
    while len(rest):
        whole, rest = rest[0], rest[1:]
        reach = PART_REACH * (whole[2:] - whole[:2])
        near = as_boxes([*(whole[:2] - reach), *(whole[2:] + reach)])
        is_part = coverage(rest, near)[:, 0] >= PART_COVERAGE
        parts, rest = np.vstack([whole, rest[is_part]]), rest[~is_part]
        objects.append([*parts[:, :2].min(axis=0), *parts[:, 2:].max(axis=0)])
    return as_boxes(objects)
