"""Detect: shows the model the parts of the picture that matter."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from edged.config.models import MOTION_DETECTOR
from edged.config.schema import Config
from edged.core.frame import Frame
from edged.core.picture import Picture, Pixels
from edged.core.stage import Need, Port, Stage
from edged.models.detecting.detector import Detector
from edged.models.fallback.chain import FallbackChain
from edged.models.fallback.choices import Choice, choices
from edged.models.fallback.detectors import Detectors, load_detectors
from edged.stages.per_camera import PerCamera
from edged.vision.boxes import as_boxes
from edged.vision.masks import rises_from_mask, stands_in_mask
from edged.vision.mosaic.candidates import (
    LEAD_SCORE,
    MIN_SCORE,
    Candidates,
    kinds_of,
    rescore,
    sift,
)
from edged.vision.mosaic.close_ups import CloseUpPlanner, capacity, place, render
from edged.vision.mosaic.packing import (
    Mosaic,
    Size,
    Tile,
    fits,
    letterbox,
    owners_of,
    pack,
    pack_together,
)
from edged.vision.mosaic.search import TilePlanner
from edged.vision.motion.blobs import moving_objects
from edged.vision.motion.schedule import SWEEP_SIDE
from edged.vision.results import Activity, Detections
from edged.vision.tracking.measurements import STRONG
from edged.vision.tracks import Tracks

SAVE_INTERVAL = 600.0  # seconds between writes of what the close-ups have taught
IGNORED_SCORE = 0.4  # from which something of a label that is not tracked explains its motion


class _Seen(NamedTuple):
    """What the model made of one frame's tiles, still on the canvas."""

    labels: Sequence[str]
    mosaic: Mosaic
    wanted: Candidates
    others: Candidates


@dataclass
class _Plan:
    """A frame's tiles, which are planned once. They may be looked at before the frame's turn."""

    time: float
    tiles: list[Tile] | None
    seen: _Seen | None = None


class Detect(Stage):
    """Finds objects where the gate saw motion and where tracks are expected."""

    inputs = {
        "activity": Port(Activity, Need.TRIGGER),
        "tracks": Port(Tracks, Need.FEEDBACK),
    }
    output = Detections

    _config: Config

    def __init__(self) -> None:
        self._chain: FallbackChain[Detectors] | None = None
        self._searches: PerCamera[TilePlanner] = PerCamera(lambda _: TilePlanner())
        self._close_ups: PerCamera[CloseUpPlanner] = PerCamera(lambda _: CloseUpPlanner())
        self._plans: dict[str, _Plan] = {}

    def configure(self, config: Config) -> None:
        """A reload may change the labels. The old detector serves until the new one is ready."""
        if self._chain is not None and config.known_labels != self._config.known_labels:
            self._chain.reload(_loader(config))
        self._config, self._tracked = config, frozenset(config.tracked_labels)
        self._searches.follow(config.cameras)
        self._close_ups.follow(config.cameras)
        self._plans = {}

    def setup(self) -> None:
        config, context = self._config, self.context
        ways = choices(config.detector, config.model_folder, context.replica)
        self._chain = FallbackChain(ways, _loader(config), context, config.detector.retry_interval)

    def recall(self, camera: str, state: bytes) -> None:
        if camera in self._config.cameras:
            self._close_ups[camera].restore(state)

    def teardown(self) -> None:
        if self._chain is not None:
            self._chain.close()

    def self_test(self) -> None:
        if self._chain is not None:
            self._chain.self_test()

    def process(
        self, frame: Frame, activity: Activity | None = None, tracks: Tracks | None = None
    ) -> Detections | None:
        assert self._chain is not None
        if (picture := frame.picture) is None:
            return None
        plan = self._plan(frame, activity, tracks)
        tiles, plan.time = plan.tiles, math.nan  # it has had its turn

        def find(detectors: Detectors) -> Detections | None:
            if not detectors.by_canvas:
                return None if activity is None else moving_objects(activity.blobs, frame.size)
            found = Detections(as_boxes([]), np.zeros(0, np.float32), [], as_boxes([]))
            if detectors.by_canvas[0].fixed_size:
                frame.effects.done_ahead = []
            if tiles != []:
                found = self._sift(plan.seen or self._look(detectors, tiles, frame, tracks), frame)
            if tiles and activity is not None and tracks is not None:
                found.scores = rescore(found, activity.blobs, tracks)
            self._look_closer(detectors.by_canvas[-1], frame, picture, tracks, found)
            if activity is not None:
                found.activity = activity
            if activity is not None and (masks := self._config.cameras[frame.camera].masks):
                cut_off = rises_from_mask(activity.blobs, masks, frame.size)
                found.ignored += map(tuple, activity.blobs[cut_off].tolist())
            return found

        detections = self._chain.call(frame, find)
        if detections is not None and activity is not None:
            detections.camera = activity.camera
        return detections

    @property
    def _only_motion(self) -> bool:
        return self._config.detector.model == MOTION_DETECTOR

    def _plan(
        self, frame: Frame, activity: Activity | None = None, tracks: Tracks | None = None
    ) -> _Plan:
        plan = self._plans.get(frame.camera)
        if plan is None or plan.time != frame.time:
            plan = self._plans[frame.camera] = _Plan(frame.time, None)
            if activity is not None and self._config.detector.mosaic and not self._only_motion:
                plan.tiles = self._searches[frame.camera].plan(
                    frame.time, frame.size, activity, tracks
                )
        return plan

    def _detect(
        self, detector: Detector, canvas: Pixels, *all_tracks: Tracks | None
    ) -> tuple[Candidates, Candidates]:
        """The candidates of the labels that are tracked, and the clear ones of the others."""
        tracked = np.array([label in self._tracked for label in detector.labels])
        # They matter only to excuse motion or settle a doubt, and reading them has its cost.
        followed = (track for tracks in all_tracks if tracks for track in tracks.items)
        other = ~tracked & any(track.unnamed or track.doubted for track in followed)
        groups = (np.flatnonzero(tracked), MIN_SCORE), (np.flatnonzero(other), IGNORED_SCORE)
        wanted, others = (Candidates(*found) for found in detector.detect_each(canvas, groups))
        return wanted, others

    def _look(
        self, detectors: Detectors, tiles: list[Tile] | None, frame: Frame, tracks: Tracks | None
    ) -> _Seen:
        assert frame.picture
        frame.count("looks")
        largest = detectors.by_canvas[0]
        if tiles and largest.fixed_size and (guests := self._guests(frame, largest.fixed_size)):
            return self._look_together(largest, [(frame, tracks), *guests])
        detector, mosaic = _lay_out(tiles, frame.size, detectors)
        canvas = mosaic.render(frame.picture, detector.padding)
        return _Seen(detector.labels, mosaic, *self._detect(detector, canvas, tracks))

    def _look_together(self, detector: Detector, party: list[tuple[Frame, Tracks | None]]) -> _Seen:
        """A fixed canvas costs as much however full it is. Returns the first frame's part."""
        frames = [frame for frame, _ in party]
        plans = [self._plans[frame.camera] for frame in frames]
        tiled = [(plan.tiles or [], frame.size) for plan, frame in zip(plans, frames, strict=True)]
        mosaics, canvas = pack_together(tiled, detector.fixed_size), None
        for frame, mosaic in zip(frames, mosaics, strict=True):
            assert frame.picture
            canvas = mosaic.render(frame.picture, detector.padding, canvas)
        assert canvas is not None
        found = self._detect(detector, canvas, *(tracks for _, tracks in party))
        owned = [(candidates, owners_of(candidates.boxes, mosaics)) for candidates in found]
        for index, (plan, mosaic) in enumerate(zip(plans, mosaics, strict=True)):
            wanted, others = (candidates.pick(owners == index) for candidates, owners in owned)
            plan.seen = _Seen(detector.labels, mosaic, wanted, others)
        frames[0].effects.done_ahead = [frame.camera for frame in frames[1:]]
        frames[0].count("shared_looks", len(frames) - 1)
        assert plans[0].seen
        return plans[0].seen

    def _guests(self, frame: Frame, canvas: Size) -> list[tuple[Frame, Tracks | None]]:
        """The waiting frames whose tiles fit beside this one's, with their tracks."""
        guests, tiles = [], self._plans[frame.camera].tiles or []
        for other, inputs in frame.waiting:
            if other.picture is None or other.camera not in self._config.cameras:
                continue
            plan = self._plan(other, **inputs)
            if plan.tiles and not plan.seen and fits([*tiles, *plan.tiles], canvas):
                tiles = [*tiles, *plan.tiles]
                guests.append((other, inputs.get("tracks")))
        return guests

    def _sift(self, seen: _Seen, frame: Frame) -> Detections:
        known, mosaic, raw, others = seen
        kinds = kinds_of(known)
        sifted = sift(raw, mosaic, kinds)
        frame.count("bad_boxes", sifted.bad)
        frame.count("excess_boxes", sifted.excess)
        masks = self._config.cameras[frame.camera].masks
        masked = stands_in_mask(sifted.found.boxes, masks, frame.size)
        found = sifted.found.pick(~masked)
        self._searches[frame.camera].learn(found.boxes[found.scores >= LEAD_SCORE], sifted.leads)
        labels = [known[index] for index in found.classes]
        ignored = sifted.found.boxes[masked & (sifted.found.scores >= LEAD_SCORE)].tolist()
        if len(others.scores):
            ignored += sift(others, mosaic, kinds).found.boxes.tolist()
        regions = as_boxes(mosaic.regions)
        return Detections(
            found.boxes, found.scores, labels, regions, ignored=[*map(tuple, ignored)]
        )

    def _look_closer(
        self,
        detector: Detector,
        frame: Frame,
        picture: Picture,
        tracks: Tracks | None,
        found: Detections,
    ) -> None:
        """Add what close-ups show of the tracks that the model has not recognised as they are."""
        planner, size = self._close_ups[frame.camera], frame.size
        room = capacity(detector.fixed_size)
        close_ups = planner.plan(
            frame.time, size, tracks, room, found.boxes[found.scores >= STRONG]
        )
        if not close_ups:
            return
        frame.count("close_ups", len(close_ups))
        raw, others = self._detect(detector, render(close_ups, picture, detector.padding), tracks)
        for index, other in place(others, close_ups, size).items():
            if not close_ups[index].warp.turn:
                found.ignored.append(tuple(other.boxes[0].tolist()))
        masks = self._config.cameras[frame.camera].masks
        for named in planner.judge(close_ups, place(raw, close_ups, size), detector.labels):
            if not stands_in_mask(named.boxes, masks, size).any():
                found.boxes = np.vstack([found.boxes, named.boxes])
                found.scores = np.hstack([found.scores, named.scores])
                found.labels.append(detector.labels[named.classes[0]])
        if planner.unsaved:
            frame.remember(planner.snapshot(), SAVE_INTERVAL)


def _lay_out(tiles: list[Tile] | None, size: Size, detectors: Detectors) -> tuple[Detector, Mosaic]:
    """The tiles on the smallest canvas that holds them; without tiles, the whole picture."""
    largest, *smaller = detectors.by_canvas
    if tiles is None:
        return largest, letterbox(size, largest.fixed_size or (SWEEP_SIDE, SWEEP_SIDE))
    roomy = (each for each in reversed(smaller) if each.fixed_size and fits(tiles, each.fixed_size))
    detector = next(roomy, largest)
    return detector, pack(tiles, size, detector.fixed_size)


def _loader(config: Config) -> Callable[[Choice], Detectors]:
    labels, model_dir = config.known_labels, config.model_folder
    return lambda choice: load_detectors(choice, config.detector, labels, model_dir)
