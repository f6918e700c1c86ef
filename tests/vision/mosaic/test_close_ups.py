"""Which close-ups are tried, and that what they show comes back to the right place."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edged.core.picture import Picture
from edged.vision.boxes import as_boxes
from edged.vision.mosaic import close_ups as warps
from edged.vision.mosaic.candidates import Candidates
from edged.vision.mosaic.close_ups import WARPS, CloseUp, CloseUpPlanner, Warp
from edged.vision.tracks import Track, Tracks

SIZE = 640, 480
LEFT, RIGHT = (40, 200, 100, 260), (540, 200, 600, 260)


def tried_until_named(naming, key, box, works):
    """The warps that are tried on a blob which only `works` shows, until that has, twice."""
    blob = Track(key, None, "object", 0.5, box, (0, 0), by_motion=True)
    person = Candidates(as_boxes(box), np.float32([0.7]), np.array([0]))
    tried = []
    for step in range(40):
        time = 10 * key + step / 10
        close_ups = naming.plan(time, SIZE, Tracks(time, SIZE, [blob]), 4, as_boxes([]))
        assert len(close_ups) <= 4
        shown = {index: person for index, each in enumerate(close_ups) if each.warp == works}
        naming.judge(close_ups, shown, ["person"])
        tried += [each.warp for each in close_ups]
        if tried.count(works) == 2:
            return tried
    raise AssertionError(f"{works} was not among {tried}")


@pytest.mark.parametrize("works", WARPS)
def test_every_warp_gets_its_turn(works):
    assert tried_until_named(CloseUpPlanner(), 1, LEFT, works)[-1] == works


def test_what_has_worked_at_a_place_is_tried_first_there_even_after_a_restart():
    naming = CloseUpPlanner()
    assert tried_until_named(naming, 1, LEFT, Warp(90))[0] == Warp()
    assert tried_until_named(naming, 2, RIGHT, Warp(-60))[0] == Warp(90)
    restarted = CloseUpPlanner()
    restarted.restore(naming.snapshot())
    assert tried_until_named(restarted, 3, LEFT, Warp(90))[0] == Warp(90)
    assert tried_until_named(restarted, 4, RIGHT, Warp(-60))[0] == Warp(-60)


@pytest.mark.slow
@given(st.sampled_from(WARPS), st.integers(40, 600), st.integers(40, 440), st.integers(0, 3))
def test_what_a_close_up_shows_is_placed_where_it_is_in_the_picture(warp, x, y, cell):
    rows, columns = np.ogrid[:480, :640]
    disc = ((columns - x) ** 2 + (rows - y) ** 2 < 30**2).astype(np.uint8) * 255
    picture = Picture.from_bgr(np.dstack([disc] * 3))
    close_ups = [CloseUp(1, (x - 26, y - 33, x + 34, y + 27), warp)] * 4
    top, left = (warps.CELL * step for step in divmod(cell, warps.COLUMNS))
    shown = warps.render(close_ups, picture)[top : top + warps.CELL, left : left + warps.CELL]
    down, across = np.nonzero(shown[..., 1] > 200)
    box = left + across.min(), top + down.min(), left + across.max() + 1, top + down.max() + 1
    raw = Candidates(as_boxes(box), np.float32([0.7]), np.array([0]))
    ((index, found),) = warps.place(raw, close_ups, SIZE).items()
    assert index == cell
    assert found.boxes[0] == pytest.approx([x - 30, y - 30, x + 30, y + 30], abs=4)
