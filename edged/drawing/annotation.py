"""Draws a camera's masks, rules, tracks and alarms on its pictures."""

import math
from collections import deque
from collections.abc import Mapping, Sequence
from itertools import pairwise

from edged.config.camera import Camera
from edged.config.rules import Rule
from edged.core.events import Event
from edged.core.picture import Pixels
from edged.drawing.pen import INK, PAPER, Colour, Pen, Point, corners_of
from edged.drawing.wording import headline
from edged.vision.tracks import Track, Tracks

FLASH_SECONDS = 0.8
CAPTION_SECONDS = 3.0
MAX_CAPTIONS = 4
TRAIL_SECONDS = 2.0

ALARM: Colour = (60, 60, 240)
LINE: Colour = (80, 215, 255)
AREA: Colour = (245, 205, 110)
PARKED: Colour = (190, 190, 190)
PALETTE: tuple[Colour, ...] = (
    (130, 230, 120),
    (250, 190, 130),
    (220, 160, 250),
    (110, 190, 255),
    (220, 235, 110),
    (255, 165, 195),
    (120, 240, 225),
    (175, 175, 255),
)


class Annotator:
    """Keeps one camera's trails, counts and recent alarms from frame to frame."""

    def __init__(self, camera: Camera) -> None:
        self._camera = camera
        self._time = 0.0
        self._tracks: list[Track] = []
        self._track_size = (1, 1)
        self._trails: dict[int, deque[tuple[float, Point]]] = {}
        self._alarms: deque[tuple[float, Event]] = deque(maxlen=256)
        self._counts: dict[str, Mapping[str, int]] = {}

    def follow(self, time: float, tracks: Tracks | None, events: Sequence[Event] = ()) -> None:
        """Take a frame's results. A line's counts are those of its latest alarm."""
        self._time = time
        while self._alarms and time - self._alarms[0][0] > CAPTION_SECONDS:
            self._alarms.popleft()
        for event in events:
            self._alarms.append((time, event))
            if "counts" in event and "rule" in event:
                self._counts[event["rule"]] = event["counts"]
        if tracks is not None:
            self._track_size = tracks.size
            self._tracks = [t for t in tracks.items if t.id is not None and not t.lost]
            self._trails = {track.key: self._extend_trail(track) for track in self._tracks}

    def annotate(self, image: Pixels) -> Pixels:
        """Draw on a BGR image of the whole picture, of any size, and return it."""
        pen = Pen(image)
        flashing = [event for time, event in self._alarms if self._time - time < FLASH_SECONDS]
        rules = {event.get("rule") for event in flashing}
        ids = {event.get("track_id") for event in flashing}
        for mask in self._camera.masks:
            pen.fill(_placed(mask, pen), INK, 0.55)
        for rule in sorted(self._camera.rules, key=lambda rule: rule.shape == "line"):
            draw_rule(pen, rule, self._counts.get(rule.name, {}), flashing=rule.name in rules)
        for track in self._tracks:
            self._draw_track(pen, track, track.id in ids)
        self._draw_captions(pen)
        return image

    def _extend_trail(self, track: Track) -> deque[tuple[float, Point]]:
        trail = self._trails.get(track.key) or deque(maxlen=256)
        left, _, right, bottom = track.box
        width, height = self._track_size
        trail.append((self._time, ((left + right) / 2 / width, bottom / height)))
        while self._time - trail[0][0] > TRAIL_SECONDS:
            trail.popleft()
        return trail

    def _draw_track(self, pen: Pen, track: Track, flashing: bool) -> None:
        colour = PARKED if track.resting else PALETTE[(track.id or 0) % len(PALETTE)]
        colour, ink = (ALARM, PAPER) if flashing else (colour, INK)
        trail = _placed([point for _, point in self._trails[track.key]], pen)
        pen.line(trail, colour, 1)
        pen.dot(trail[-1], colour, 2.5)
        across, down = pen.size[0] / self._track_size[0], pen.size[1] / self._track_size[1]
        left, right = track.box[0] * across, track.box[2] * across
        top, bottom = track.box[1] * down, track.box[3] * down
        pen.line(corners_of((left, top, right, bottom)), colour, 2 if flashing else 1, closed=True)
        words = [f"{track.label} {track.id}", *(a.label for a in track.attributes.values())]
        pen.tag(", ".join(words), (left, top), colour, ink)

    def _draw_captions(self, pen: Pen) -> None:
        gap = 4 * pen.unit
        minutes, seconds = divmod(round(self._time, 1), 60)
        bottom = pen.size[1] - gap
        bottom -= pen.tag(f"{minutes:.0f}:{seconds:04.1f}", (gap, bottom), INK, PAPER) + gap
        for time, event in list(self._alarms)[: -MAX_CAPTIONS - 1 : -1]:
            colour = ALARM if self._time - time < FLASH_SECONDS else INK
            bottom -= pen.tag(headline(event, numbered=True), (gap, bottom), colour, PAPER) + gap


def _placed(fractions: Sequence[Point], pen: Pen) -> list[Point]:
    return [(x * pen.size[0], y * pen.size[1]) for x, y in fractions]


def draw_rule(
    pen: Pen, rule: Rule, counts: Mapping[str, int] | None = None, *, flashing: bool = False
) -> None:
    if rule.shape == "line":
        _draw_line(pen, rule, counts, flashing)
    elif rule.shape == "polygon":
        _draw_area(pen, rule, flashing)


def _draw_area(pen: Pen, rule: Rule, flashing: bool) -> None:
    corners = _placed(rule.outline, pen)
    colour, ink = (ALARM, PAPER) if flashing else (AREA, INK)
    pen.fill(corners, colour, 0.35 if flashing else 0.14)
    pen.line(corners, colour, 1, closed=True)
    pen.tag(f"{rule.name} ({rule.kind})", min(corners, key=sum), colour, ink)


def _draw_line(pen: Pen, rule: Rule, counts: Mapping[str, int] | None, flashing: bool) -> None:
    points = _placed(rule.outline, pen)
    colour, ink = (ALARM, PAPER) if flashing else (LINE, INK)
    pen.line(points, colour, 3 if flashing else 1.5)
    pen.dot(points[0], colour, 3.5)
    pen.dot(points[-1], colour, 3.5)
    _draw_arrow(pen, *max(pairwise(points), key=lambda ends: math.dist(*ends)), colour)
    ways = [way for way in rule.directions if getattr(rule, "direction", way) in (way, "both")]
    tally = "" if counts is None else "".join(f"  {way} {counts.get(way, 0)}" for way in ways)
    text = rule.name + tally
    pen.tag(text, (points[0][0] - 4 * pen.unit, points[0][1] - 6 * pen.unit), colour, ink)


def _draw_arrow(pen: Pen, start: Point, end: Point, colour: Colour) -> None:
    """From the middle of a segment, pointing the way that is `in`."""
    length = max(math.dist(start, end), 1.0) / pen.unit
    run_x, run_y = (end[0] - start[0]) / length, (end[1] - start[1]) / length
    x, y = (start[0] + end[0]) / 2, (start[1] + end[1]) / 2

    def at(inwards: float, along: float = 0.0) -> Point:
        return x + inwards * run_y + along * run_x, y - inwards * run_x + along * run_y

    pen.line([at(0), at(14)], colour, 1.5)
    pen.fill([at(22), at(12, 5), at(12, -5)], colour)
