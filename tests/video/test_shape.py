"""Squeezed video comes out in its true shape. The scenes hold a disc, which must come out round."""

import subprocess
from fractions import Fraction
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edged.video.fitting import HALF_D1_SIZES, HALF_WIDTH_SCENES, Fitter, pixel_shape
from harness.cameras import Publisher, RtspServer
from harness.ingest import Viewer
from harness.needs import program
from harness.squeezed import squeezed_disc


def remuxed(source, path, *options):
    command = [program("ffmpeg"), "-v", "error", "-i", source, "-c", "copy", *options, path]
    subprocess.run(command, check=True)
    return path


def seen(source, *, live=False, **camera):
    """The picture's size and the source's, and the disc's width over its height."""
    with Viewer(source, live=live, **camera) as viewer:
        (capture,) = viewer.watch(1)
    _, _, width, height = cv2.boundingRect((viewer.picture.y > 128).astype(np.uint8))
    return capture.size, capture.source_size, pytest.approx(width / height, abs=0.03)


@pytest.mark.parametrize(
    ("stored", "scene", "declared", "size"),
    [
        ((704, 576), 16 / 9, "16/11", (1024, 576)),
        ((704, 480), 4 / 3, "10/11", (704, 528)),
        ((960, 1080), 16 / 9, None, (1920, 1080)),
        ((960, 1080), 16 / 9, "1", (1920, 1080)),
        ((960, 1080), 4 / 3, "3/2", (1440, 1080)),
        ((960, 1088), 16 / 9, None, (1918, 1080)),
        ((1296, 1944), 4 / 3, None, (1440, 1080)),
        ((704, 288), 4 / 3, None, (704, 528)),
        ((704, 288), 704 / 288, "1", (704, 288)),
        ((704, 576), 704 / 576, None, (704, 576)),
        ((320, 240), 4 / 3, "10", (320, 240)),
    ],
)
def test_declared_and_usual_shapes(tmp_path, stored, scene, declared, size):
    assert seen(squeezed_disc(tmp_path / "a.mp4", stored, scene, declared)) == (size, stored, 1)


@pytest.mark.parametrize("suffix", ["mp4", "mkv"])
@pytest.mark.parametrize("in_video", [None, "1", "12/11"])
def test_the_container_outranks_its_video(tmp_path, suffix, in_video):
    video = squeezed_disc(tmp_path / "a.mp4", (176, 144), 16 / 9, in_video)
    path = remuxed(video, tmp_path / f"b.{suffix}", "-aspect", "16:9")
    assert seen(path) == ((256, 144), (176, 144), 1)


def test_aspect_outranks_what_is_declared_and_what_is_usual(tmp_path):
    wrong = squeezed_disc(tmp_path / "a.mp4", (176, 144), 16 / 9, "12/11")
    assert seen(wrong, aspect=16 / 9) == ((256, 144), (176, 144), 1)
    square = squeezed_disc(tmp_path / "b.mp4", (640, 720), 640 / 720)
    assert seen(square, aspect=640 / 720) == ((640, 720), (640, 720), 1)


@pytest.mark.parametrize("camera", [{"aspect": 16 / 9}, {}])
@pytest.mark.parametrize(("rotate", "noted"), [(90, 0), (180, 0), (0, 90), (90, 90), (270, 180)])
def test_the_shape_is_that_before_any_rotation(tmp_path, camera, rotate, noted):
    declared = None if camera else "16/11"
    path = squeezed_disc(tmp_path / "a.mp4", (176, 144), 16 / 9, declared, rotation=noted)
    order = -1 if (rotate + noted) % 180 else 1
    assert seen(path, rotate=rotate, **camera) == ((256, 144)[::order], (176, 144)[::order], 1)


def test_the_shape_changes_in_mid_stream(tmp_path):
    streams = [((176, 144), "16/11"), ((320, 180), None), ((320, 180), "3/4")]
    with (tmp_path / "all.ts").open("wb") as whole:
        for index, (stored, declared) in enumerate(streams, 1):
            frames = range(10 * index, 10 * index + 10)
            part = squeezed_disc(tmp_path / "a.ts", stored, 1, declared, frames=frames, bf="2")
            whole.write(part.read_bytes())
    sizes = [capture.size for capture in Viewer(tmp_path / "all.ts", live=False).to_the_end()]
    assert sizes[:18] == [(256, 144)] * 10 + [(320, 180)] * 8
    assert sizes[20:] == [(320, 240)] * 10  # at the same size, it may come two B-frames early


@pytest.mark.parametrize("encoder", ["libx264", "libx265"])
def test_a_camera_declares_its_shape(tmp_path, encoder):
    path = squeezed_disc(
        tmp_path / "a.mp4",
        (176, 144),
        16 / 9,
        "16/11",
        encoder=encoder,
        frames=range(20),
        g="5",
        bf="0",
    )
    with RtspServer(program("mediamtx")) as server, Publisher(path, server.url()):
        assert seen(server.url(), live=True) == ((256, 144), (176, 144), 1)


@pytest.mark.parametrize("declared", [None, Fraction(1)])
def test_ordinary_sizes_are_left_alone_either_way_up(declared):
    sizes = "352x240 352x288 640x360 640x480 704x480 704x576 720x480 720x576 960x480 960x576 "
    sizes += "960x720 1080x1080 1280x720 1280x960 1280x1024 1440x1080 1536x1024 1920x1080 "
    sizes += "1920x1088 2048x1536 2560x1440 2560x1920 2592x1944 2688x1520 3840x2160"
    for width, height in (map(int, size.split("x")) for size in sizes.split()):
        assert pixel_shape((width, height), declared, "auto") == 1
        assert pixel_shape((height, width), declared, "auto") == 1


@pytest.mark.slow
@settings(derandomize=True, max_examples=500)
@given(
    stored=st.tuples(st.integers(16, 4608), st.integers(16, 4608))
    | st.sampled_from([*HALF_WIDTH_SCENES, *sorted(HALF_D1_SIZES)]),
    declared=st.none() | st.fractions(0, 10, max_denominator=100),
    aspect=st.just("auto") | st.floats(0.2, 5),
    box=st.tuples(st.integers(32, 8192), st.integers(32, 8192)),
    rotate=st.sampled_from([0, 90, 180, 270]),
)
def test_any_picture_fits_its_slot_in_its_true_shape(stored, declared, aspect, box, rotate):
    frame = SimpleNamespace(width=stored[0], height=stored[1], rotation=0)
    size, source = Fitter(rotate, box, aspect).sizes(frame, declared)
    order = -1 if rotate % 180 else 1
    width, height = size[::order]
    assert source[::order] == stored
    assert width % 2 == height % 2 == 0
    assert 2 <= min(size) <= min(box)
    assert max(size) <= max(box)
    assert width <= stored[0] or height <= stored[1]  # at most one side is enlarged
    scene = Fraction(*stored) * pixel_shape(stored, declared, aspect)
    if aspect != "auto":
        assert float(scene) == pytest.approx(aspect, rel=0.025)
    assert (width - 3) / (height + 3) < scene
    assert (height - 3) / (width + 3) < 1 / scene
