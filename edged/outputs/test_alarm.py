"""A test alarm and its picture."""

import time

import cv2
import numpy as np

from edged.core.events import Event, make_event
from edged.outputs.destination import EventPicture

CARD_SHAPE = (360, 640, 3)


def make_test_alarm(node: str, camera: str) -> tuple[Event, EventPicture]:
    message = "This is a test of the way from edged to you."
    event = make_event("test", node, camera, time.time(), test=True, message=message)
    card = np.full(CARD_SHAPE, (64, 44, 32), np.uint8)
    lines = (("TEST ALARM", 2.4, 160), (event["time"], 0.8, 230), (event["id"], 0.7, 270))
    for text, scale, baseline in lines:
        font, weight = cv2.FONT_HERSHEY_SIMPLEX, round(2 * scale)
        (width, _), _ = cv2.getTextSize(text, font, scale, weight)
        origin = (CARD_SHAPE[1] - width) // 2, baseline
        cv2.putText(card, text, origin, font, scale, (255, 255, 255), weight, cv2.LINE_AA)
    return event, EventPicture(camera, event["id"], cv2.imencode(".jpg", card)[1].tobytes())
