import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edged.config.camera import Camera
from edged.core.events import make_event
from edged.core.picture import Picture
from edged.drawing.annotation import ALARM, LINE
from edged.drawing.wording import headline
from edged.evidence.caption import event_in
from edged.evidence.picture import draw_alarm
from edged.vision.rules.line import LineRule
from edged.vision.tracks import Still, Track

GREEN = (0, 200, 0)
CAMERA = Camera(
    source="a",
    rules=[
        LineRule(name="gate", points=[(0.5, 0.1), (0.5, 0.8)]),
        LineRule(name="other", points=[(0.6, 0.1), (0.6, 0.8)]),
    ],
)


def draw(image, event, tracks=(), trails=None):
    picture = Picture.from_bgr(image)
    still = Still("yard", 1, 0.0, 0.0, picture.size, list(tracks), trails or {}, [], [])
    jpeg = draw_alarm(picture, still, event, CAMERA, "Europe/Berlin")
    return jpeg, cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_COLOR)


def test_it_shows_the_rule_the_box_the_trail_and_a_close_up():
    image = np.full((1080, 1920, 3), 128, np.uint8)
    image[540:648, 930:990] = GREEN
    box = [930 / 1920, 0.5, 990 / 1920, 0.6]
    event = make_event("line", "box", "yard", 0, rule="gate", label="person", track_id=3, box=box)
    track = Track(9, 3, "person", 0.9, (930, 540, 990, 648), (0, 0))
    jpeg, drawn = draw(image, event, [track], {9: [(750, 648), (960, 648)]})

    def is_near(x, y, colour):
        return drawn[y, x].tolist() == pytest.approx(colour, abs=50)

    assert drawn.shape == (720, 1280, 3)
    assert is_near(640, 150, LINE)
    assert is_near(768, 150, (128, 128, 128))
    assert is_near(620, 400, ALARM)
    assert is_near(560, 432, ALARM)
    assert is_near(640, 400, GREEN)  # the line does not hide the object
    assert is_near(157, 157, GREEN)
    assert event_in(jpeg) == event


def test_a_busy_picture_keeps_its_size_and_fits_a_hosted_broker():
    image = cv2.resize(
        np.random.default_rng(0).integers(0, 255, (54, 96, 3), np.uint8), (1280, 720)
    )
    assert len(cv2.imencode(".jpg", image, (cv2.IMWRITE_JPEG_QUALITY, 80))[1]) > 128_000
    jpeg, drawn = draw(image, event := make_event("line", "box", "yard", 0))
    assert (len(jpeg) <= 128_000, drawn.shape, event_in(jpeg)) == (True, image.shape, event)


def test_the_label_of_an_object_at_the_top_does_not_hide_it():
    image = np.full((450, 800, 3), 128, np.uint8)
    image[:27, 200:240] = GREEN
    _, drawn = draw(
        image, make_event("line", "box", "yard", 0, label="car", box=[0.25, 0, 0.3, 0.06])
    )
    assert drawn[6:21, 206:234].mean(axis=(0, 1)).tolist() == pytest.approx(GREEN, abs=20)
    assert drawn[32, 203].tolist() == pytest.approx(ALARM, abs=50)


@pytest.mark.parametrize(
    ("fields", "text"),
    [
        (
            {"type": "line", "direction": "in", "attributes": {"type": {"label": "van"}}},
            "Car (van) crossed yard, in",
        ),
        ({"type": "zone", "direction": "out"}, "Car left yard"),
        ({"type": "loiter", "seconds": 20.1}, "Car loitered at yard for 20 s"),
        ({"type": "occupancy", "count": 3, "limit": 2}, "3 in yard, limit 2"),
        ({"type": "tamper", "label": None, "rule": None, "reason": "covered"}, "Tamper: covered"),
    ],
)
def test_the_headline_says_what_happened(fields, text):
    assert headline({"label": "car", "rule": "yard", **fields}) == text


ANYTHING = st.recursive(
    st.none() | st.floats(-1, 2) | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.just("label"), inner),
    max_leaves=4,
)
FIELDS = st.sampled_from(["type", "rule", "label", "box", "attributes", "seconds", "track_id"])


@settings(max_examples=30)
@given(
    size=st.sampled_from([(2, 2), (2000, 32), (32, 2000), (160, 120)]),
    box=st.tuples(*[st.floats(0, 1)] * 2).map(lambda at: [*at, at[0] + 0.01, at[1] + 0.01]),
    fields=st.dictionaries(FIELDS, ANYTHING, max_size=3),
)
def test_any_event_on_any_frame_gives_a_picture(size, box, fields):
    event = make_event("line", "box", "yard", 0, rule="gate", box=box) | fields
    jpeg, drawn = draw(np.zeros((size[1], size[0], 3), np.uint8), event)
    assert 704 <= max(drawn.shape) <= 1280
    assert event_in(jpeg) == event
