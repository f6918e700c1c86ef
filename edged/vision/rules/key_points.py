"""The points of stored paths that can matter to a rule, found for many paths at a time.

They are those at which a track passes an edge or its dead band, or changes in something that the
rule asks about. The rule engine makes the same of these alone as it does of them all.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from edged.config.rules import Rule
from edged.config.values import Polygon
from edged.vision.observations import Mark, Paths
from edged.vision.rules.area import EDGE

Floats = NDArray[np.floating[Any]]
Flags = NDArray[np.bool_]

TIMED_STEP = 1.0  # seconds between points, for a rule that depends on when its alarms come
LONGEST_WAIT = 5.0  # seconds past a line in which a track may yet come to pass the filters


class ShownPoints(NamedTuple):
    shown: Flags
    ends: Flags
    """Those of them after which their track ends."""


class _Edges(NamedTuple):
    near: Flags
    at_corner: Flags
    passes: Flags
    """It is on the other side of an edge's straight line from the point before."""
    crosses: Flags
    """That may have been the edge itself."""


def points_for(
    rule: Rule, paths: Paths, size: tuple[int, int], wanted: Flags, masks: Sequence[Polygon]
) -> ShownPoints:
    """`wanted` has a flag for each path. A track that goes into one of the `masks` ends there."""
    left, top, right, bottom = paths.boxes
    x, feet = ((left + right) / 2).clip(1e-4, 1 - 1e-4), bottom.clip(1e-4, 1 - 1e-4)
    y = feet if rule.anchor == "feet" else ((top + bottom) / 2).clip(1e-4, 1 - 1e-4)
    turns = np.logical_or.reduce([_changes(values) for values in _asked_about(rule, paths)])
    turns[paths.starts] = True
    chosen, alive = _with_previous(turns), wanted[paths.owners]
    if rule.shape and rule.coarsest_step:
        edges = _edges(rule, paths, size, x * size[0], y * size[1])
        if rule.shape == "line":
            chosen |= _at_line(edges, chosen)
            alive &= _around(edges.crosses, edges.near, paths, turns)
        else:
            inside = _inside(rule.outline, x, y)
            chosen |= _with_previous(_changes(inside)) | _changes(edges.near)
            alive &= _around(inside, edges.near, paths, turns)
            if rule.shortest_stay:
                alive &= _may_stay(rule.shortest_stay, inside | edges.near, paths)[paths.owners]
    step = min(rule.coarsest_step, TIMED_STEP if rule.cooldown or rule.schedule else math.inf)
    if step < math.inf:
        chosen |= _changes(paths.times // step) if step else True
    for mask in masks:
        alive &= ~_inside(mask, x, feet)
    begins = _changes(alive)
    begins[paths.starts] = True
    ends = alive & np.roll(begins, -1)
    return ShownPoints(alive & (chosen | begins | ends), ends)


def _edges(rule: Rule, paths: Paths, size: tuple[int, int], x: Floats, y: Floats) -> _Edges:
    near, at_corner, passes, crosses = np.zeros((4, len(x)), bool)
    band = (paths.boxes[3] - paths.boxes[1]) * (getattr(rule, "dead_band", EDGE) * size[1])
    step = np.abs(x - np.roll(x, 1)) + np.abs(y - np.roll(y, 1))
    corners = (np.array(rule.outline) * size).tolist()
    for (x0, y0), (x1, y1) in pairwise(corners + corners[: rule.shape == "polygon"]):
        if length := math.hypot(x1 - x0, y1 - y0):
            run, rise = (x1 - x0) / length, (y1 - y0) / length
            across = x * rise - y * run - (x0 * rise - y0 * run)
            beyond = np.abs(x * run + y * rise - (x0 * run + y0 * rise + length / 2)) - length / 2
            near |= (close := (np.abs(across) <= band) & (beyond <= band))
            if rule.shape == "line":
                at_corner |= close & (beyond > -band)
                passes |= (changes_side := _changes(across > 0))
                crosses |= changes_side & (beyond <= step)
    passes[paths.starts] = crosses[paths.starts] = False
    return _Edges(near, at_corner, passes, crosses)


def _at_line(edges: _Edges, unusual: Flags) -> Flags:
    """Of a plain walk through the dead band, the points before and after it are enough."""
    near, passes = edges.near, edges.passes
    runs = np.flatnonzero(_changes(near))
    doubts = passes + 2 * (unusual | edges.at_corner) + np.roll(passes & ~near, -1)
    doubtful = np.repeat(np.add.reduceat(doubts, runs) > 1, np.diff(runs, append=len(near)))
    beside = np.roll(near, 1) | np.roll(near, -1)
    return np.where(near, doubtful, beside | _with_previous(passes))


def _around(touches: Flags, near: Flags, paths: Paths, turns: Flags) -> Flags:
    """Of each path that touches the rule, the part from just before it is near until after."""
    index, owners = np.arange(len(near)), paths.owners
    involved = touches | near
    first = np.minimum.reduceat(np.where(involved, index, len(index)), paths.starts) - 1
    last = np.maximum.reduceat(np.where(involved, index, 0), paths.starts)
    awaited = turns & (paths.times <= (paths.times[last] + LONGEST_WAIT)[owners])
    last = np.maximum(last + 1, np.maximum.reduceat(np.where(awaited, index, 0), paths.starts))
    first[~np.logical_or.reduceat(touches, paths.starts)] = len(index)
    return np.asarray((first[owners] <= index) & (index <= last[owners]))


def _may_stay(seconds: float, inside: Flags, paths: Paths) -> Flags:
    """By path. One that begins or ends inside may be part of another's visit."""
    first = np.minimum.reduceat(np.where(inside, paths.times, np.inf), paths.starts)
    last = np.maximum.reduceat(np.where(inside, paths.times, 0), paths.starts)
    return np.asarray(
        (last - first > seconds - 1) | inside[paths.starts] | inside[np.roll(paths.starts, -1) - 1]
    )


def _asked_about(rule: Rule, paths: Paths) -> Iterator[NDArray[Any]]:
    left, top, right, bottom = paths.boxes
    yield paths.marks & ~int(Mark.SEEN if rule.moving is False else Mark.SEEN | Mark.STANDS)
    yield paths.identities
    if rule.min_score:
        yield paths.scores >= rule.min_score
    sides = (
        (left, right, rule.min_width, rule.max_width),
        (top, bottom, rule.min_height, rule.max_height),
    )
    for start, end, least, most in sides:
        if (least, most) != (0, 1):
            extent = end.clip(0, 1) - start.clip(0, 1)
            yield (least <= extent) & (extent <= most)


def _with_previous(flags: Flags) -> Flags:
    return flags | np.roll(flags, -1)


def _changes(values: NDArray[Any]) -> Flags:
    changed = np.ones(len(values), bool)
    np.not_equal(values[1:], values[:-1], out=changed[1:])
    return changed


def _inside(polygon: Polygon, x: Floats, y: Floats) -> Flags:
    inside = np.zeros(len(x), bool)
    for (x0, y0), (x1, y1) in pairwise([*polygon, polygon[0]]):
        if y0 != y1:
            inside ^= ((y0 > y) != (y1 > y)) & (x < x0 + (y - y0) * ((x1 - x0) / (y1 - y0)))
    return inside
