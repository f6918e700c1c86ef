import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from edged.core.picture import Picture

COLOUR = (200, 90, 40)


@given(st.data())
def test_any_region_at_any_size_keeps_its_colour(data):
    picture = Picture.from_bgr(np.full((48, 64, 3), COLOUR, np.uint8))
    left, top = data.draw(st.integers(0, 63)), data.draw(st.integers(0, 47))
    right, bottom = data.draw(st.integers(left + 1, 64)), data.draw(st.integers(top + 1, 48))
    width, height = data.draw(st.integers(1, 99)), data.draw(st.integers(1, 99))
    image = picture.bgr((left, top, right, bottom), (width, height))
    assert image.shape == (height, width, 3)
    assert np.abs(image.astype(int) - COLOUR).max() <= 2


def test_a_region_is_cut_where_it_was_asked_for():
    image = np.zeros((48, 64, 3), np.uint8)
    image[11:20, 31:40] = 255
    bright = Picture.from_bgr(image).bgr((30, 10, 41, 21))[..., 0] > 128
    assert bright[1:-1, 1:-1].all()
    assert bright.sum() == 81
