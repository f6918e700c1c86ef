import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from edged.core.picture import Picture
from edged.vision.boxes import as_boxes, coverage, intersections, iou, suppress
from edged.vision.mosaic.packing import Tile, merge, pack

SIZE = 640, 480


@st.composite
def tiles(draw):
    left, top = draw(st.integers(0, 600)), draw(st.integers(0, 440))
    right, bottom = draw(st.integers(left + 20, 640)), draw(st.integers(top + 20, 480))
    return Tile(left, top, right, bottom, draw(st.floats(0.4, 2)))


@given(st.lists(tiles(), min_size=1, max_size=12), st.sampled_from([None, (416, 416)]))
def test_every_tile_is_shown_and_no_two_share_the_canvas(wanted, fixed):
    mosaic = pack(merge(wanted), SIZE, fixed)
    cells, regions = as_boxes(mosaic.cells), as_boxes(mosaic.regions)
    assert mosaic.canvas_size == (fixed or mosaic.canvas_size)
    assert [side % 32 for side in mosaic.canvas_size] == [0, 0]
    assert (coverage(cells, as_boxes([0, 0, *mosaic.canvas_size])) == 1).all()
    assert (coverage(regions, as_boxes([0, 0, *SIZE])) == 1).all()
    assert np.count_nonzero(intersections(cells, cells)) == len(cells)
    assert (coverage(as_boxes([tile[:4] for tile in wanted]), regions).max(axis=1) > 0.8).all()


def test_a_box_on_the_canvas_maps_back_to_the_pixels_that_it_shows():
    image = np.zeros((480, 640, 3), np.uint8)
    image[300:380, 400:430] = 255
    mosaic = pack([Tile(0, 0, 100, 200, 0.7), Tile(380, 280, 450, 400, 1.6)], SIZE)
    rows, columns = np.nonzero(mosaic.render(Picture.from_bgr(image))[..., 0] > 200)
    placed = mosaic.place(as_boxes([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]))
    assert np.abs(placed.boxes - (400, 300, 430, 380)).max() < 1
    assert not placed.cut.any()


def test_only_an_edge_beyond_which_the_picture_goes_on_cuts_a_box():
    mosaic = pack([Tile(0, 100, 96, 196, 1)], SIZE)
    at_picture_edge, at_tile_edge = (-3, 20, 30, 70), (60, 20, 99, 70)
    assert mosaic.place(as_boxes([at_picture_edge, at_tile_edge])).cut.tolist() == [False, True]


def test_neighbours_share_a_tile_and_distant_objects_do_not():
    near, beside, far = (Tile(left, 0, left + 50, 100, 1) for left in (0, 30, 400))
    assert merge([near, far, beside]) == [Tile(0, 0, 80, 100, 1), far]


@given(st.lists(tiles(), max_size=20))
def test_suppression_leaves_no_overlap_and_drops_only_what_a_better_box_overlaps(found):
    boxes = as_boxes([tile[:4] for tile in found])
    scores = np.array([tile.scale for tile in found])
    kept = suppress(boxes, scores, np.zeros(len(found), int), 0.5)
    assert np.count_nonzero(iou(boxes[kept], boxes[kept]) > 0.5) == len(kept)
    assert ((iou(boxes, boxes[kept]) > 0.5) & (scores[:, None] <= scores[kept])).any(axis=1).all()
