"""A drawn clip of a street, for the demo on a machine that has no footage."""

import math
from pathlib import Path
from typing import NamedTuple

import av
import cv2
import numpy as np

from edged.config.rules import Rule
from edged.core.picture import Pixels
from edged.vision.rules.line import LineRule
from edged.vision.rules.loiter import LoiterRule

Colour = tuple[int, int, int]
Point = tuple[float, float]

WIDTH, HEIGHT = 768, 432
RATE = 10  # frames per second
SECONDS = 20
SUBPIXEL_BITS = 4  # so that slow movement is smooth

SKIN: Colour = (120, 160, 215)
DARK: Colour = (48, 42, 40)
GLASS: Colour = (205, 170, 120)
WHITE: Colour = (238, 242, 244)


class Actor(NamedTuple):
    colour: Colour
    route: list[tuple[float, float, float]]
    """Seconds, and where its feet or wheels are then."""

    def position(self, time: float) -> Point:
        times, xs, ys = zip(*self.route, strict=True)
        return float(np.interp(time, times, xs)), float(np.interp(time, times, ys))


CALLER = [(7, 800, 296), (9.5, 650, 290), (10.5, 600, 236), (12, 548, 232), (13.5, 612, 234)]
WALKERS = [
    Actor((50, 55, 200), [(0.5, 800, 296), (9.5, -30, 296)]),
    Actor((150, 70, 30), [*CALLER, (15, 552, 232), (16.5, 610, 236), (19.3, 800, 262)]),
    Actor((120, 40, 110), [(10.5, -30, 300), (19.8, 800, 300)]),
]
CARS = [
    Actor((30, 170, 240), [(3, -100, 406), (7.5, 870, 406)]),
    Actor((225, 215, 200), [(12.5, 870, 386), (17, -100, 386)]),
]


def draw_demo_scene(path: Path) -> list[Rule]:
    """Write the clip as an MP4, and return rules that its walkers and cars set off."""
    street = _draw_street()
    with av.open(str(Path(path).absolute()), "w", format="mp4") as container:
        stream = container.add_stream("h264", RATE, {"preset": "ultrafast", "crf": "20"})
        encoder = stream.codec_context
        encoder.width, encoder.height = WIDTH, HEIGHT
        encoder.pix_fmt, encoder.thread_count = "yuv420p", 1
        for number in range(SECONDS * RATE):
            image = street.copy()
            for walker in WALKERS:
                _draw_walker(image, walker, number / RATE)
            for car in CARS:
                _draw_car(image, car, number / RATE)
            planes = np.asarray(cv2.cvtColor(image, cv2.COLOR_BGR2YUV_I420), np.uint8)
            container.mux(stream.encode(av.VideoFrame.from_ndarray(planes, format="yuv420p")))
        container.mux(stream.encode())
    porch = [(0.66, 0.46), (0.85, 0.46), (0.87, 0.6), (0.64, 0.6)]
    return [
        LineRule(name="pavement", points=[(0.3, 0.58), (0.3, 0.75)]),
        LineRule(name="road", points=[(0.5, 0.82), (0.5, 1.0)]),
        LoiterRule(name="porch", points=porch, seconds=4),
    ]


def _draw_street() -> Pixels:
    sky = np.linspace((235, 190, 130), (245, 232, 215), 190)
    image = np.zeros((HEIGHT, WIDTH, 3), np.uint8)
    image[:190] = sky[:, None]
    for x, y in ((90, 42), (125, 34), (160, 44), (345, 66), (378, 58)):
        _oval(image, (x, y), (36, 13), WHITE)
    _oval(image, (120, 200), (260, 70), (150, 195, 160))
    _oval(image, (430, 205), (280, 55), (130, 185, 140))
    _block(image, 0, 186, WIDTH, 270, (105, 185, 135))
    _block(image, 0, 270, WIDTH, 314, (196, 204, 208))
    _block(image, 0, 314, WIDTH, 320, (160, 166, 170))
    _block(image, 0, 320, WIDTH, HEIGHT, (104, 98, 96))
    for x in range(0, WIDTH, 48):
        _stroke(image, (x + 8, 271), (x, 313), (178, 186, 190), 1)
        _block(image, 2 * x + 10, 374, 2 * x + 58, 378, WHITE)
    for x in range(4, 440, 14):
        _shape(image, [(x, 196), (x, 172), (x + 4, 167), (x + 8, 172), (x + 8, 196)], WHITE)
    _block(image, 0, 180, 450, 183, WHITE)
    for x, y in ((70, 204), (320, 200)):
        _block(image, x - 6, y - 60, x + 6, y, (70, 100, 135))
        for right, up, shade in ((-24, 70, 0), (24, 72, 8), (0, 98, 18)):
            _oval(image, (x + right, y - up), (33, 30), (70 + shade, 140 + shade, 75 + shade))
    _draw_house(image)
    return image


def _draw_house(image: Pixels) -> None:
    _shape(image, [(510, 200), (650, 200), (668, 270), (492, 270)], (175, 200, 218))
    _block(image, 450, 92, 720, 200, (195, 225, 242))
    _block(image, 660, 28, 682, 70, (90, 105, 160))
    _shape(image, [(432, 94), (490, 44), (680, 44), (738, 94)], (80, 100, 185))
    _block(image, 558, 122, 602, 200, WHITE)
    _block(image, 562, 126, 598, 200, (140, 165, 110))
    _oval(image, (591, 166), (2, 2), WHITE)
    for left in (476, 638):
        _block(image, left, 118, left + 56, 168, WHITE)
        for x, y in ((3, 121), (30, 121), (3, 145), (30, 145)):
            _block(image, left + x, y, left + x + 23, y + 20, GLASS)


def _draw_walker(image: Pixels, walker: Actor, time: float) -> None:
    x, y = walker.position(time)
    swing = 11 * math.sin(time * 8)
    for side in (-1, 1):
        _stroke(image, (x, y - 30), (x + side * swing, y - 3), DARK, 6)
    _stroke(image, (x, y - 50), (x, y - 34), walker.colour, 16)
    _stroke(image, (x, y - 52), (x + swing, y - 33), _shaded(walker.colour), 4)
    _oval(image, (x, y - 67), (8, 8), DARK)
    _oval(image, (x, y - 64), (6.5, 6.5), SKIN)


def _draw_car(image: Pixels, car: Actor, time: float) -> None:
    x, y = car.position(time)
    ahead = math.copysign(1, car.route[-1][1] - car.route[0][1])

    def outline(*points: Point) -> list[Point]:
        return [(x + ahead * forward, y - up) for forward, up in points]

    roof = (-68, 30), (-50, 33), (-36, 53), (18, 53), (38, 33), (66, 28)
    _shape(image, outline((-70, 10), *roof, (70, 10)), car.colour)
    _shape(image, outline((-43, 34), (-33, 49), (-11, 49), (-11, 34)), GLASS)
    _shape(image, outline((-7, 34), (-7, 49), (16, 49), (31, 34)), GLASS)
    _shape(image, outline((-70, 10), (-70, 15), (70, 15), (70, 10)), _shaded(car.colour))
    for wheel in outline((-42, 11), (42, 11)):
        _oval(image, wheel, (11, 11), DARK)
        _oval(image, wheel, (5, 5), WHITE)


def _shaded(colour: Colour) -> Colour:
    blue, green, red = (channel * 2 // 3 for channel in colour)
    return blue, green, red


def _fine(point: Point) -> tuple[int, int]:
    return round(point[0] * 2**SUBPIXEL_BITS), round(point[1] * 2**SUBPIXEL_BITS)


def _block(image: Pixels, left: int, top: int, right: int, bottom: int, colour: Colour) -> None:
    image[top:bottom, left:right] = colour


def _shape(image: Pixels, corners: list[Point], colour: Colour) -> None:
    outline = np.array([_fine(corner) for corner in corners], np.int32)
    cv2.fillPoly(image, [outline], colour, cv2.LINE_AA, SUBPIXEL_BITS)


def _oval(image: Pixels, centre: Point, radii: Point, colour: Colour) -> None:
    cv2.ellipse(
        image, _fine(centre), _fine(radii), 0, 0, 360, colour, -1, cv2.LINE_AA, SUBPIXEL_BITS
    )


def _stroke(image: Pixels, start: Point, end: Point, colour: Colour, width: int) -> None:
    cv2.line(image, _fine(start), _fine(end), colour, width, cv2.LINE_AA, SUBPIXEL_BITS)
