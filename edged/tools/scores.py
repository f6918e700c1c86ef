"""Scores a replay's tracks and alarms against labelled tracks."""

import contextlib
import io
from collections.abc import Iterator, Mapping, Sequence
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from edged.config.models import MOTION_LABEL
from edged.config.rules import Rule
from edged.core.errors import EdgedError
from edged.core.events import Event
from edged.tools.mot import Labels
from edged.vision.boxes import iou
from edged.vision.rules.engine import RuleEngine
from edged.vision.rules.line import LineRule
from edged.vision.rules.loiter import LoiterRule
from edged.vision.tracks import Track, Tracks

MATCHING_OVERLAP = 0.5  # MOTChallenge's

BAND_MARGIN = 0.05  # box heights added to the dead band for a crossing that must be reported
END_MARGIN = 0.05  # share of a line's first and last segment in which a crossing is a near thing
STAY_MARGIN = 1.5  # seconds either side of a loiter limit in which a stay is a near thing
ON_TIME = 2.0  # seconds by which an alarm may differ from that of the rule as configured


# HOTA, MOTA and IDF1, computed by TrackEval.


class FrameTracks(NamedTuple):
    """The tracks of one analysed frame."""

    frame: int
    ids: NDArray[np.int64]
    boxes: NDArray[np.float64]


class TrackScores(NamedTuple):
    hota: float
    mota: float
    idf1: float
    switches: int
    ids: int
    true_ids: int


def load_trackeval() -> ModuleType:
    try:
        with contextlib.redirect_stdout(io.StringIO()):  # it prints about optional data sets
            import scipy.optimize  # noqa: F401
            import trackeval.metrics
    except ImportError as error:
        raise EdgedError(
            f"Scoring needs trackeval and scipy ({error}). Install them with: "
            "pip install scipy && pip install --no-deps trackeval"
        ) from error
    metrics: ModuleType = trackeval.metrics
    return metrics


def score_tracks(labels: Labels, frames: Sequence[FrameTracks]) -> TrackScores:
    """Score these frames, and no others. Percentages are rounded to one decimal."""
    metrics = load_trackeval()
    order = np.argsort(labels.frames, kind="stable")
    numbers = labels.frames[order]
    true_ids, track_ids, overlaps = [], [], []
    for found in frames:
        rows = order[slice(*numbers.searchsorted((found.frame, found.frame + 1)))]
        overlap = iou(labels.boxes[rows], found.boxes)
        judged = _not_on_tolerated(overlap, labels.tolerated[rows])
        scored = labels.scored[rows]
        true_ids.append(labels.ids[rows][scored])
        track_ids.append(found.ids[judged])
        overlaps.append(overlap[np.ix_(scored, judged)])
    sequence = {
        "num_timesteps": len(frames),
        "similarity_scores": overlaps,
        **_renumbered("gt", true_ids),
        **_renumbered("tracker", track_ids),
    }
    settings = {"THRESHOLD": MATCHING_OVERLAP, "PRINT_CONFIG": False}
    clear = metrics.CLEAR(dict(settings)).eval_sequence(sequence)
    identity = metrics.Identity(dict(settings)).eval_sequence(sequence)
    hota = metrics.HOTA().eval_sequence(sequence)
    return TrackScores(
        hota=_percent(hota["HOTA"].mean()),
        mota=_percent(clear["MOTA"]),
        idf1=_percent(identity["IDF1"]),
        switches=int(clear["IDSW"]),
        ids=sequence["num_tracker_ids"],
        true_ids=sequence["num_gt_ids"],
    )


def _not_on_tolerated(overlap: NDArray[Any], tolerated: NDArray[np.bool_]) -> NDArray[np.bool_]:
    from scipy.optimize import linear_sum_assignment

    matching = np.where(overlap >= MATCHING_OVERLAP, overlap, 0)
    judged = np.ones(overlap.shape[1], bool)
    for label, track in zip(*linear_sum_assignment(matching, maximize=True), strict=True):
        judged[track] = not (tolerated[label] and matching[label, track])
    return judged


def _renumbered(side: str, ids: list[NDArray[np.int64]]) -> dict[str, Any]:
    """TrackEval wants ids from 0, without gaps."""
    distinct, dense = np.unique(np.concatenate(ids), return_inverse=True)
    return {
        f"{side}_ids": np.split(dense, np.cumsum([len(frame) for frame in ids[:-1]], dtype=int)),
        f"num_{side}_ids": len(distinct),
        f"num_{side}_dets": len(dense),
    }


def _percent(share: float) -> float:
    return round(100 * float(share), 1)


class AlarmScores(NamedTuple):
    """Alarms, compared with those that the same rules give on the labelled tracks.

    Each rule is applied to the labels twice. A stricter copy gives the alarms that must come,
    and a laxer copy those that may, so that a near thing counts neither as missed nor as false.
    """

    hits: int
    false: int
    missed: int
    f1: float


class _Due(NamedTuple):
    direction: str | None
    earliest: float
    latest: float


def score_alarms(
    labels: Labels,
    label: str,
    rules: Sequence[Rule],
    events: Sequence[Event],
    times: Mapping[int, float],
    size: tuple[int, int],
) -> dict[str, AlarmScores]:
    """Score, by name, the line and loiter rules that take `label` and need no attribute.

    `times` gives the stream time of each analysed frame. Schedules and cooldowns must be off.
    """
    sure = list(_as_tracks(labels, labels.scored, label, times, size))
    anyone = list(_as_tracks(labels, labels.scored | labels.tolerated, label, times, size))
    end = max(times.values()) + ON_TIME
    scores = {}
    for rule in rules:
        takes = not rule.wanted_labels or label in (MOTION_LABEL, *rule.wanted_labels)
        if isinstance(rule, LineRule | LoiterRule) and takes and not rule.attributes:
            if rule.moving is False:  # labels do not say who stands still
                continue
            raised = [
                event
                for event in events
                if (event.get("rule"), event.get("label")) == (rule.name, label)
                and event["stream_time"] <= end
            ]
            required = _due(rule, +1, sure)
            hits = _pair(required, raised)
            excused = max(_pair(_due(rule, -1, anyone), raised), hits)
            scores[rule.name] = _tally(hits, len(raised) - excused, len(required) - hits)
    return scores


def _tally(hits: int, false: int, missed: int) -> AlarmScores:
    mistakes = false + missed
    f1 = 2 * hits / (2 * hits + mistakes) if mistakes else 1.0
    return AlarmScores(hits, false, missed, round(f1, 3))


def _as_tracks(
    labels: Labels,
    chosen: NDArray[np.bool_],
    label: str,
    times: Mapping[int, float],
    size: tuple[int, int],
) -> Iterator[Tracks]:
    frames: dict[int, list[Track]] = {number: [] for number in times}
    columns = (column[chosen].tolist() for column in (labels.frames, labels.ids, labels.boxes))
    for number, identity, box in zip(*columns, strict=True):
        if number in frames:
            frames[number].append(Track(identity, identity, label, 1.0, tuple(box), (0.0, 0.0)))
    return (Tracks(times[number], size, items) for number, items in frames.items())


def _due(rule: LineRule | LoiterRule, strictness: int, frames: list[Tracks]) -> list[_Due]:
    """The windows in which alarms answer those of a stricter (+1) or a laxer (-1) copy."""
    early, late = (STAY_MARGIN, 0.0) if strictness > 0 else (0.0, STAY_MARGIN)
    gaps = np.diff([tracks.time for tracks in frames])
    engine = RuleEngine(
        [replace(_adjusted(rule, strictness), alarm=True)], fps=1 / gaps.max(initial=1.0)
    )
    return [
        _Due(fields.get("direction"), tracks.time - early - ON_TIME, tracks.time + late + ON_TIME)
        for tracks in frames
        for _, fields in engine.update(tracks, wall_time=0.0)
    ]


def _adjusted(rule: LineRule | LoiterRule, strictness: int) -> LineRule | LoiterRule:
    if isinstance(rule, LineRule):
        points = np.array(rule.points)
        points[[0, -1]] += strictness * END_MARGIN * (points[[1, -2]] - points[[0, -1]])
        band = rule.dead_band + BAND_MARGIN if strictness > 0 else 0.0
        return replace(rule, points=[(x, y) for x, y in points.tolist()], dead_band=band)
    margin = strictness * STAY_MARGIN
    if isinstance(rule.seconds, dict):
        return replace(rule, seconds={name: limit + margin for name, limit in rule.seconds.items()})
    return replace(rule, seconds=rule.seconds + margin)


def _pair(windows: list[_Due], events: list[Event]) -> int:
    """The most pairs that can be made. Both lists are in order, so taking the first fit is best."""
    free = list(events)
    for due in windows:
        for event in free:
            on_time = due.earliest <= event["stream_time"] <= due.latest
            if on_time and event.get("direction") == due.direction:
                free.remove(event)
                break
    return len(events) - len(free)
