"""A staged street on which something that is no object moves all the time."""

import math

import cv2

from harness import footage
from harness.scenes import path, street, with_person


def windy_street(walks=10, pause=11):
    """A white bag blows about. After each pause, in seconds, someone crosses in 3 s."""

    def places():
        for walk in range(walks):
            ends = (480, 740) if walk % 2 else (740, 480)
            yield from [None] * pause * footage.RATE
            yield from ((x, 300 + walk * 37 % 150) for x in path((0, ends[0]), (3, ends[1])))

    def pictures():
        for number, place in enumerate(places()):
            centre = (
                round(230 + 180 * math.sin(number / 13)),
                round(420 + 90 * math.sin(number / 8)),
            )
            image = cv2.ellipse(
                street().copy(), centre, (22, 14), number * 9, 0, 360, (235,) * 3, -1
            )
            yield with_person(image, *place) if place else image

    return footage.video(f"windy-bag-{walks}-{pause}", lambda: footage.noisy(pictures(), 2))
