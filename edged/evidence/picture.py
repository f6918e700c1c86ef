"""An alarm's picture, drawn to be read at a glance on a phone."""

import itertools

import cv2
import numpy as np

from edged.config.camera import Camera
from edged.config.scalars import zone_of
from edged.core.events import Event, moment_of
from edged.core.picture import Picture, Pixels
from edged.drawing.annotation import ALARM, draw_rule
from edged.drawing.pen import INK, PAPER, Pen, corners_of
from edged.drawing.wording import headline, subject
from edged.evidence.caption import with_event
from edged.outputs.pictures import MAX_JPEG_BYTES
from edged.vision.masks import Polygons, private_pixels
from edged.vision.tracks import Box, Still

SIDES = (704, 1280)
"""The least and the most pixels of the longer side."""
PHONE_WIDTH = 480  # units across the picture, so that its text is a phone's usual size
QUALITY = 80
SHARES = {70: 0.82, 60: 0.7, 50: 0.62}
"""By quality: a busy picture's size, as a share of that at QUALITY."""
SMALL_OBJECT = 0.22
"""Of the picture's shorter side. Below this, a close-up is added."""
CLOSE_UP = 0.4  # of the same
MAX_ZOOM = 5.0
TAG_HEIGHT = 17  # units, about


def draw_alarm(
    picture: Picture, still: Still, event: Event, camera: Camera | None, timezone: str | None
) -> bytes:
    """A JPEG. The event may come from a user's stage, so none of its fields is relied on."""
    longer = max(picture.size)
    scale = min(max(longer, SIDES[0]), SIDES[1]) / longer
    width, height = (max(2 * round(side * scale / 2), 2) for side in picture.size)
    unmarked = picture.bgr(size=(width, height))
    pen = Pen(unmarked.copy(), PHONE_WIDTH)
    for rule in camera.rules if camera else ():
        if rule.name == event.get("rule"):
            draw_rule(pen, rule)
    _draw_tracks(pen, still, event, scale)
    box = _box_of(event, pen.size)
    if event.get("picture_time", round(still.time, 3)) != round(still.time, 3):
        # There was no room to keep the frame that the box belongs to.
        own = (t.box for t in still.tracks if t.id == event.get("track_id") and not t.lost)
        box = _box_of({"box": np.divide(next(own, (0, 0, 0, 0)), picture.size * 2)}, pen.size)
    at_top = bool(box and box[3] > 0.8 * height and box[1] > height - box[3])
    band = pen.band(headline(event), _place_and_time(event, timezone), at_top=at_top)
    if box:
        if box[3] - box[1] < height / 2:  # a larger one would hide the rule, and the band
            inside = np.s_[round(box[1]) : round(box[3]), round(box[0]) : round(box[2])]
            pen.image[inside] = unmarked[inside]
        pen.line(corners_of(box), ALARM, 1.2, closed=True)
        if who := subject(event):
            room_above = box[1] - (band if at_top else 0) >= TAG_HEIGHT * pen.unit
            foot = box[1] if room_above else box[3] + TAG_HEIGHT * pen.unit  # never on the object
            if room_above or foot <= height - (0 if at_top else band):
                pen.tag(who, (box[0] - pen.unit / 2, foot), ALARM, PAPER)
        rows = (round(band), height) if at_top else (0, height - round(band))
        _draw_close_up(pen, picture, box, unmarked, rows, camera.privacy if camera else [])
    jpeg = _encoded(pen.image, QUALITY, event)
    if len(jpeg) > MAX_JPEG_BYTES:  # or the publisher would decode and shrink it, at far more cost
        fitting = (
            quality for quality, share in SHARES.items() if share * len(jpeg) < MAX_JPEG_BYTES
        )
        jpeg = _encoded(pen.image, next(fitting, min(SHARES)), event)
    return jpeg


def _encoded(image: Pixels, quality: int, event: Event) -> bytes:
    jpeg = cv2.imencode(".jpg", image, (cv2.IMWRITE_JPEG_QUALITY, quality))[1]
    return with_event(jpeg.tobytes(), event)


def _place_and_time(event: Event, timezone: str | None) -> str:
    """A picture travels, so it always names its zone."""
    moment, camera = moment_of(event), str(event.get("camera"))
    local = moment and moment.astimezone(zone_of(timezone))
    return f"{local:%Y-%m-%d %H:%M:%S %Z}   {camera}" if local else camera


def _box_of(event: Event, size: tuple[int, int]) -> Box | None:
    try:
        left, top, right, bottom = (min(max(float(side), 0.0), 1.0) for side in event["box"])
    except (KeyError, TypeError, ValueError):
        return None
    box = left * size[0], top * size[1], right * size[0], bottom * size[1]
    return box if left < right and top < bottom else None


def _draw_tracks(pen: Pen, still: Still, event: Event, scale: float) -> None:
    """The trail of the alarm's own object, and a faint box round any other."""
    for track in still.tracks:
        if track.id is None or track.lost:
            continue
        if track.id != event.get("track_id"):
            corners = [(x * scale, y * scale) for x, y in corners_of(track.box)]
            pen.line(corners, PAPER, 0.4, closed=True)
        elif trail := [(x * scale, y * scale) for x, y in still.trails.get(track.key, ())]:
            pen.line(trail, PAPER, 2.2)
            pen.line(trail, ALARM, 1.2)
            pen.dot(trail[0], PAPER, 2.5)


def _draw_close_up(
    pen: Pen, picture: Picture, box: Box, unmarked: Pixels, rows: tuple[int, int], privacy: Polygons
) -> None:
    """From the frame's own pixels, in the corner of these rows where it hides least."""
    extent, shorter = max(box[2] - box[0], box[3] - box[1]), min(pen.size)
    side, margin = round(CLOSE_UP * shorter), round(5 * pen.unit)
    if extent > SMALL_OBJECT * shorter or side + 2 * margin > min(rows[1] - rows[0], pen.size[0]):
        return

    def cost(corner: tuple[int, int]) -> tuple[bool, float]:
        x, y = corner
        area = np.s_[y : y + side, x : x + side]
        hides_object = x < box[2] and box[0] < x + side and y < box[3] and box[1] < y + side
        return hides_object, cv2.norm(pen.image[area], unmarked[area], cv2.NORM_L1)

    across, down = (
        (margin, pen.size[0] - side - margin),
        (rows[0] + margin, rows[1] - side - margin),
    )
    corners = list(itertools.product(across, down))
    if privacy:  # which must be seen to be blank
        private = private_pixels(privacy, pen.size, margin)
        corners = [(x, y) for x, y in corners if not private[y : y + side, x : x + side].any()]
    if not corners:
        return
    x, y = min(corners, key=cost)
    scale = pen.size[0] / picture.size[0]
    region = _square_round(box, max(1.2 * extent, side / MAX_ZOOM), scale, picture.size)
    pen.image[y : y + side, x : x + side] = picture.bgr(region, (side, side))
    frame = corners_of((x, y, x + side, y + side))
    pen.line(frame, INK, 2, closed=True)
    pen.line(frame, PAPER, 1, closed=True)


def _square_round(
    box: Box, side: float, scale: float, size: tuple[int, int]
) -> tuple[int, int, int, int]:
    """In even pixels of the frame, which the drawing is `scale` times the size of."""
    reach = 2 * max(round(side / scale / 2), 1)
    left, top = (
        max(min(round((near + far) / 2 / scale - reach / 2), limit - reach), 0) & ~1
        for near, far, limit in zip(box[:2], box[2:], size, strict=True)
    )
    return left, top, left + reach, top + reach
