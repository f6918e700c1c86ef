import av
import numpy as np
import pytest

from edged.config.camera import Camera
from edged.core.errors import EdgedError
from edged.core.picture import Picture
from edged.drawing.annotation import ALARM, LINE, Annotator
from edged.drawing.render import Renderer
from edged.vision.rules.line import LineRule
from edged.vision.rules.object import ObjectRule
from edged.vision.rules.zone import ZoneRule
from edged.vision.tracks import Attribute, Tracks
from harness.walks import SIZE, person

CAMERA = Camera(
    source="a.mp4",
    masks=[[(0.0, 0.0), (0.2, 0.0), (0.2, 0.2), (0.0, 0.2)]],
    rules=[
        LineRule(name="Einfahrt 前门", points=[(0.5, 0.2), (0.5, 0.8)]),
        ZoneRule(name="yard", points=[(0.7, 0.6), (1.0, 0.6), (1.0, 1.0)]),
        ObjectRule(name="any"),
    ],
)
CROSSING = {"type": "line", "rule": "Einfahrt 前门", "track_id": 1, "counts": {"in": 1, "out": 0}}


def grey(width=800, height=600):
    return np.full((height, width, 3), 128, np.uint8)


def test_masks_darken_and_the_arrow_points_in():
    image = Annotator(CAMERA).annotate(grey())
    assert image[50, 50].max() < 100
    assert tuple(image[300, 415]) == LINE
    assert tuple(image[300, 385]) == (128, 128, 128)


def test_a_rule_flashes_for_a_moment():
    annotator = Annotator(CAMERA)
    annotator.follow(1.0, None, [CROSSING, {"type": "tamper", "reason": "covered"}])
    assert tuple(annotator.annotate(grey())[400, 400]) == ALARM
    annotator.follow(2.0, None)
    assert tuple(annotator.annotate(grey())[400, 400]) == LINE


@pytest.mark.parametrize(
    ("fields", "drawn"), [({}, True), ({"id": None}, False), ({"lost": True}, False)]
)
def test_only_confirmed_tracks_are_drawn(fields, drawn):
    annotator = Annotator(CAMERA)
    annotator.follow(0.0, Tracks(0.0, SIZE, [person(300, 500, **fields)]))
    assert (annotator.annotate(grey())[240:300, 220:260] != 128).any() == drawn


def test_the_video_keeps_its_times_and_its_first_size(tmp_path):
    renderer = Renderer(tmp_path / "new" / "a.mp4", CAMERA, 10)
    car = person(990, 20, label="car", attributes={"type": Attribute("pickup", 0.7)})
    for time, image in ((5.0, grey()), (5.1, None), (5.2, grey(320, 180)), (5.7, grey())):
        picture = None if image is None else Picture.from_bgr(image)
        renderer.write(picture, time, Tracks(time, SIZE, [car]), [CROSSING])
    renderer.close()
    with av.open(str(tmp_path / "new" / "a.mp4")) as video:
        assert video.streams.video[0].codec_context.name == "h264"
        frames = list(video.decode(video=0))
    assert [frame.time for frame in frames] == pytest.approx([0.0, 0.2, 0.7])
    last = frames[-1].to_ndarray(format="bgr24")
    assert last.shape == (600, 800, 3)
    assert last[400, 400].tolist() == pytest.approx(ALARM, abs=40)


def test_a_file_that_cannot_be_written_is_a_clear_error(tmp_path):
    with pytest.raises(EdgedError, match="Cannot write"):
        Renderer(tmp_path, CAMERA, 10).write(Picture.from_bgr(grey()), 0.0, None, [])
