import functools
import itertools

import cv2
import numpy as np
import pytest

from edged.stages.gate import Gate
from edged.vision.masks import watched_pixels
from edged.vision.tamper import ACCEPT_SECONDS
from harness import footage
from harness.footage import PETS, noisy, pictures
from harness.scenes import config_of, frame_of, started, street, with_person

ATTACKS = {
    "covered": lambda image: np.full_like(image, 25),
    "blinded": lambda image: cv2.convertScaleAbs(image, alpha=3, beta=170),
    "defocused": lambda image: cv2.blur(cv2.blur(image, (15, 15)), (15, 15)),
    "turned": lambda image: np.roll(image, (40, 150), axis=(0, 1)),
}


@functools.cache
def scene(name):
    """A picture for every second."""
    if name == "room":
        return list(itertools.islice(pictures("clips/one-by-one.mp4", 0, 400), 0, None, 10))
    busy = list(itertools.islice(pictures(PETS, 0, 400), 0, None, 10))
    return busy if name == "day" else list(footage.night(busy))


class Camera:
    def __init__(self, **settings):
        self.gate = started(Gate(), config_of(**settings))
        self.time = 0.0
        self.events, self.readings, self.checkpoint = [], [], None

    def show(self, images, interval=1.0, sigma=2):
        for image in noisy(images, sigma):
            frame = frame_of(image, self.time)
            self.gate.process(frame)
            self.events += [(event["state"], event["reason"]) for _, event in frame.effects.events]
            self.readings += frame.effects.readings.values()
            self.checkpoint = frame.effects.checkpoint or self.checkpoint
            self.time += interval
        return self

    def restart(self):
        self.gate = started(Gate(), config_of())
        self.gate.restore("yard", self.checkpoint)
        return self


@pytest.mark.slow
@pytest.mark.parametrize("name", ["day", "night", "room"])
@pytest.mark.parametrize("reason", ATTACKS)
def test_an_attack_gives_one_event_and_its_end_another(reason, name):
    images = scene(name)
    camera = Camera().show(images[:5]).show(map(ATTACKS[reason], images[5:15]))
    assert camera.events == [("tampered", reason)]
    camera.show(map(ATTACKS[reason], images[15:30])).show(images[30:35])
    assert camera.events == [("tampered", reason), ("restored", reason)]
    assert [reading for reading, _ in itertools.groupby(camera.readings)] == [None, reason, None]


def test_a_turn_along_a_wall_is_noticed():
    images = scene("room")
    turned = (np.roll(image, 100, axis=1) for image in images[5:15])
    assert Camera().show(images[:5]).show(turned).events == [("tampered", "turned")]


@pytest.mark.slow
def test_a_frozen_picture_is_noticed_through_a_real_encoder():
    def stuck():
        live = list(noisy(pictures(PETS, 0, 130), 3))
        return (
            cv2.resize(image, (384, 288)) for image in live[:80] + live[80:81] * 260 + live[81:]
        )

    camera = Camera().show(pictures(footage.video("frozen", stuck)), 1 / footage.RATE, sigma=0)
    assert camera.events == [("tampered", "frozen"), ("restored", "frozen")]


def test_a_still_scene_that_a_good_encoder_repeats_exactly_is_not_frozen():
    visit = [with_person(street(), x) for x in range(700, 100, -60)]
    assert Camera().show(visit + [street()] * 60, sigma=0).events == []


@pytest.mark.slow
def test_a_still_scene_is_not_frozen_when_only_keyframes_bring_new_noise():
    keyframes = list(noisy([street()] * 12, 2))
    camera = Camera().show(keyframes[:8], interval=30, sigma=0)
    assert camera.show((image for image in keyframes[8:] for _ in range(30)), sigma=0).events == []


@pytest.mark.slow
@pytest.mark.parametrize("seconds", [15, 120])
def test_dusk_and_dawn_are_no_tampering(seconds):
    dusk = [*np.geomspace(1, 0.005, seconds), *[0] * 30]
    images = (cv2.convertScaleAbs(street(), alpha=gain) for gain in [1] * 5 + dusk + dusk[::-1])
    assert Camera().show(images).show([street()] * 25).events == []


@pytest.mark.parametrize("name", ["day", "room"])
def test_the_infrared_switch_is_no_tampering(name):
    images = scene(name)
    camera = Camera().show(images[:8]).show(map(footage.infrared, images[8:32]), sigma=6)
    assert camera.show(images[32:]).events == []


def test_a_lorry_that_fills_the_picture_for_a_while_is_no_tampering():
    side = cv2.resize(np.random.default_rng(0).integers(0, 255, (3, 30, 3), np.uint8), (4000, 576))
    lorry = [side[:, left : left + 768] for left in range(0, 3000, 250)]
    assert Camera().show(scene("day")[:8] + lorry + scene("day")[20:]).events == []


def test_someone_standing_close_is_no_tampering():
    close = with_person(street(), 384, 1100, height=1200)
    assert Camera().show([street()] * 8 + [close] * 40 + [street()] * 25).events == []


@pytest.mark.slow
@pytest.mark.parametrize(
    ("clip", "rate"),
    [("tree.avi", 2), ("junction.mp4", 25), ("motorway.mp4", 30), ("overhead-cars.mp4", 12)],
)
def test_ordinary_footage_is_no_tampering(clip, rate):
    images = itertools.islice(pictures(f"clips/{clip}"), 0, None, rate)
    assert Camera().show(images, sigma=0).events == []


def test_a_sleeping_decoder_s_few_pictures_are_enough():
    covered = ATTACKS["covered"](street())
    camera = Camera().show([street()] * 3 + [covered] * 3 + [street()] * 2, interval=10)
    assert camera.events == [("tampered", "covered"), ("restored", "covered")]


def test_a_restart_neither_repeats_the_event_nor_forgets_the_view():
    turned = ATTACKS["turned"](street())
    camera = Camera().show([street()] * 5 + [turned] * 10).restart().show([turned] * 30)
    assert (camera.events, camera.readings[-1]) == ([("tampered", "turned")], "turned")
    assert camera.show([street()] * 4).events[1:] == [("restored", "turned")]


@pytest.mark.parametrize(("reason", "accepted"), [("turned", True), ("covered", False)])
def test_only_a_turned_view_is_accepted_in_the_end(reason, accepted):
    camera = Camera().show([street()] * 5)
    camera.show([ATTACKS[reason](street())] * 24, interval=ACCEPT_SECONDS / 20)
    assert camera.events == [("tampered", reason)] + [("restored", reason)] * accepted


def test_turning_the_watch_off_ends_the_alarm_and_raises_no_more():
    covered = [ATTACKS["covered"](street())] * 10
    camera = Camera().show([street()] * 5 + covered)
    camera.gate.configure(config_of(tamper=False))
    camera.show([street()] * 5 + covered)
    assert camera.events == [("tampered", "covered"), ("restored", "covered")]


@pytest.mark.slow
def test_a_turned_view_is_accepted_though_headlights_blind_it_now_and_then():
    camera = Camera().show(scene("day"))
    turned = ATTACKS["turned"](scene("day")[0])
    for _ in range(3):
        camera.show([turned] * round(ACCEPT_SECONDS / 10), interval=4)
        camera.show([ATTACKS["blinded"](turned)])
    assert camera.events == [("tampered", "turned"), ("restored", "turned")]


@pytest.mark.slow
@pytest.mark.parametrize("reason", ["covered", "blinded", "defocused"])
def test_the_edges_of_privacy_zones_hide_no_attack(reason):
    zones = [
        [(x, y), (x + 0.25, y), (x + 0.25, y + 0.3), (x, y + 0.3)]
        for x in (0.1, 0.6)
        for y in (0.1, 0.6)
    ]
    watched = watched_pixels(zones, (768, 576))[..., None] > 0
    images = scene("day")
    camera = Camera(privacy=zones).show(image * watched for image in images[:10])
    assert camera.events == []
    camera.show(ATTACKS[reason](image) * watched for image in images[10:20])
    assert [state for state, _ in camera.events] == ["tampered"]
