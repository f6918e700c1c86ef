import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from edged.vision.boxes import as_boxes, iou, suppress

MAX_IOU = 0.5501  # no ratio of these whole areas
corners, sides = st.integers(-30, 30), st.integers(1, 30)
candidates = st.tuples(corners, corners, sides, sides, st.integers(1, 9), st.integers(0, 2))


@given(st.lists(candidates, max_size=40))
def test_a_box_is_kept_unless_a_better_kept_one_of_its_group_overlaps_it(rows):
    boxes = as_boxes([(x, y, x + width, y + height) for x, y, width, height, _, _ in rows])
    scores = np.array([row[4] / 10 for row in rows], np.float32)
    groups = np.array([row[5] for row in rows], np.intp)
    rivals = (iou(boxes, boxes) > MAX_IOU) & (groups[:, None] == groups)
    expected = []
    for index in np.argsort(-scores, kind="stable").tolist():
        if not rivals[index, expected].any():
            expected.append(index)
    assert suppress(boxes, scores, groups, MAX_IOU).tolist() == expected


def test_groups_stay_apart_beyond_the_top_left_corner():
    boxes = as_boxes([(0, 0, 10, 10), (-11, -11, -1, -1)])
    assert suppress(boxes, np.array([0.9, 0.8]), np.array([0, 1]), 0.5).tolist() == [0, 1]
