import itertools

import av
import cv2
import numpy as np
import pytest

from edged.core.source import Capture
from edged.video import decoder
from harness.cameras import encode_clip
from harness.ingest import Viewer, number_in, numbered_images
from harness.needs import data


def still_then_moving(still, moving):
    images = list(numbered_images(moving + 1, (320, 192)))
    for index, image in enumerate(images[1:]):
        image[60:160, 7 * index : 7 * index + 40] = 255 * (index % 2)
    return [images[0]] * still + images[1:]


def sleeper(clip, **settings):
    viewer = Viewer(clip, sleep=True, patient=False, **settings)
    viewer.ingest.scene_active = False
    return viewer


def looks(viewer, after):
    return [c.time for c in viewer.captures if c.fill and c.time > after]


@pytest.mark.parametrize("keyframe_interval", [10, 20])
def test_a_still_scene_gives_ticks_and_a_keyframe_every_two_seconds(keyframe_interval):
    viewer = sleeper(encode_clip(still_then_moving(110, 0), keyframe_interval=keyframe_interval))
    captures = viewer.to_the_end()
    assert looks(viewer, after=2) == [4, 6, 8, 10]
    assert max(np.diff([capture.time for capture in captures])) < 1.2
    assert all(c.number == round(c.time * 10) + 1 and c.size == (320, 192) for c in captures)


def test_motion_wakes_it_between_keyframes_with_the_present_picture():
    viewer = sleeper(encode_clip(still_then_moving(65, 20), keyframe_interval=100))
    woken = next(capture for capture in viewer.pictures() if capture.time > 2)
    assert 65 < woken.number <= 69
    assert number_in(viewer.picture) == woken.number - 64
    assert viewer.watch(1)[0].number == woken.number + 1


@pytest.mark.parametrize("codec", ["h264", "h265", "mjpeg"])
def test_an_active_scene_wakes_it(codec):
    viewer = sleeper(encode_clip(still_then_moving(80, 0), codec=codec, keyframe_interval=20))
    last = next(item for item in viewer if isinstance(item, Capture) and item.time > 3)
    assert len(viewer.captures) < last.number
    viewer.ingest.scene_active = True
    assert [c.number - last.number for c in viewer.watch(3)] == [1, 2, 3]
    assert not viewer.discarded


def test_motion_jpeg_is_looked_at_every_second():
    viewer = sleeper(encode_clip(still_then_moving(60, 0), codec="mjpeg"))
    viewer.to_the_end()
    assert np.diff(looks(viewer, after=2)) == pytest.approx([1, 1, 1], abs=0.11)


def test_held_packets_are_capped_when_keyframes_are_rare(monkeypatch):
    monkeypatch.setattr(decoder, "MAX_HELD_PACKETS", 30)
    viewer = sleeper(encode_clip(still_then_moving(100, 0), keyframe_interval=600))
    viewer.to_the_end()
    assert looks(viewer, after=2) == [4.9, 7.9]


def moments_of_motion(clip, sleep):
    """Play the gate's part, by comparing each picture with the one before."""
    viewer, previous, moments = Viewer(clip, fps=5, sleep=sleep, patient=False), None, []
    for capture in viewer.pictures():
        small = cv2.resize(viewer.picture.y, (192, 108), interpolation=cv2.INTER_AREA)
        moves = previous is not None and (cv2.absdiff(small, previous) > 20).sum() > 3
        viewer.ingest.scene_active, previous = moves, small
        moments += [capture.time] * int(moves)
    return np.array(moments), [capture.time for capture in viewer.captures if not capture.fill]


def delays_of_waking(clip):
    """For each time that motion begins: how much later it is seen asleep. And the ticks."""
    awake, _ = moments_of_motion(clip, sleep=False)
    sleeping, ticks = moments_of_motion(clip, sleep=True)
    entries = awake[np.diff(awake, prepend=0) > 2.5]
    delays = sleeping[np.searchsorted(sleeping, entries)] - entries
    return delays, ticks


@pytest.mark.slow
@pytest.mark.parametrize("empty_frames", [98, 106, 114])
def test_a_person_who_walks_in_wakes_it_wherever_the_keyframe_falls(empty_frames):
    def footage():
        with av.open(str(data("data/clips/one-by-one.mp4"))) as container:
            frames = itertools.islice(container.decode(video=0), 100)
            images = [frame.to_ndarray(format="bgr24") for frame in frames]
        empty_room = (images[:50] + images[49::-1]) * 2
        yield from empty_room[-empty_frames:] + images

    clip = encode_clip(footage(), keyframe_interval=20, name=f"walk-in after {empty_frames}")
    (delay,), ticks = delays_of_waking(clip)
    assert len(ticks) >= 4
    assert delay <= 0.5


@pytest.mark.slow
def test_six_people_wake_it_on_footage_with_b_frames():
    delays, ticks = delays_of_waking(data("data/clips/one-by-one.mp4"))
    assert len(ticks) >= 6
    assert len(delays) == 6
    assert delays.max() <= 1.5
