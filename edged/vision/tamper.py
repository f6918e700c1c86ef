"""Notices a camera that is covered, blinded, defocused, turned or frozen."""

from __future__ import annotations

import math
from typing import Literal

import msgspec
import numpy as np

from edged.config.camera import Camera
from edged.core.frame import Frame
from edged.core.picture import Picture, Pixels
from edged.vision.masks import Polygons
from edged.vision.motion.blobs import Image
from edged.vision.motion.light import median
from edged.vision.view import BLOCKS, COARSE, LAYOUT, FreezeWatch, View

Reason = Literal["covered", "blinded", "defocused", "turned", "frozen"]

CHECK_SECONDS = 1.0
STEADY_SECONDS = 5.0  # a wrong view that holds still is tampering after this long
RESTLESS_SECONDS = 20.0  # one that keeps changing may be a lorry, so it takes this long
RESTORED_SECONDS = 2.0
ACCEPT_SECONDS = 600.0  # after which a turned camera's new view is the right one
LEARN_SECONDS = 20.0  # time constant with which the known view follows the scene
STEADY_LEVELS = 5.0  # median change of the layout between checks

SAME_BLOCK = 0.45  # likeness
MIN_LANDMARKS = 6  # blocks that usually match; with fewer, the view is too blank to judge
MANY_LANDMARKS = 16  # with fewer, one lorry that moves could pass for the whole view
LOST_SHARE = 0.2  # of the landmarks; with fewer matching, the view is wrong
SOME_SHARE = 0.08  # fewer match by chance
FOUND_SHARE = 0.4  # and with this many it is right again
DOUBTFUL_SHARE = 0.85  # with fewer matching, see whether the view has moved as a whole
TURNED_BY = 0.07  # of the picture's width or height
LOST_FOCUS = 0.45  # of the usual sharpness
FOUND_FOCUS = 0.6
SAME_LAYOUT = 0.75
GLARE_SHARE = 0.65  # of the picture, and at least half of what was not white before
BLANK_DETAIL = 0.3  # of the detail that was last seen
DUSK_DETAIL = 6.0  # a view that fades to less before it goes has met the night, not a cover

CHECKPOINT_SECONDS = 30.0  # how old a view a restarted gate may compare with
SAVE_SECONDS = 1800.0  # the same for a restarted daemon; each write wears the flash
STALE_SECONDS = 7200.0  # after which the light alone would make a sound view look tampered with

STATE_VERSION = 1
MEMORY_VERSION = 1


class _Saved(msgspec.Struct, array_like=True):
    version: int
    reason: Reason | None
    arrays: list[bytes]
    glare: float
    grey: bool
    detail: float


class TamperWatch:
    """Compares one camera's picture with the view that it has learned."""

    def __init__(self) -> None:
        self.reason: Reason | None = None
        """How the camera is tampered with, if it is."""
        self.partly_in_place = False
        """Whether a wrong view keeps some of the right one, as when a van stands before it."""
        self._turned_seconds = 0.0
        self._freeze = FreezeWatch()
        self._known: View | None = None
        self._reliability: Image = np.zeros(BLOCKS[::-1], np.float32)
        self._learned_seconds = 0.0
        self._last_detail = 0.0
        self._last_layout: Image = np.zeros(LAYOUT[::-1], np.float32)
        self._checked = -math.inf
        self._verdict: Reason | None = None
        self._verdict_since = self._wrong_since = self._steady_since = math.inf

    @property
    def sees_another_view(self) -> bool:
        """Whether it did at the last check, even if that has not yet lasted long enough."""
        return self._verdict == "turned"

    def update(self, time: float, picture: Picture, small: Pixels, privacy: Polygons = ()) -> None:
        """Take any picture, with the gate's small copy of it; most are passed over."""
        seconds = time - self._checked
        if seconds < CHECK_SECONDS * 0.95:
            return
        self._checked = time
        view = View.of(picture, small, privacy)
        frozen = self._freeze.check(time, picture.y) and view.detail > DUSK_DETAIL
        verdict = self._judge(view, min(seconds, LEARN_SECONDS / 4))
        self._note(time, verdict, view)
        if verdict in (None, "turned"):
            self._turned_seconds += min(seconds, ACCEPT_SECONDS / 10)
            self._turned_seconds *= verdict is not None
        if verdict is None:
            if frozen:
                self.reason = self.reason or "frozen"
            elif time - self._verdict_since >= RESTORED_SECONDS:
                self.reason = None
        elif verdict == "turned" and self._turned_seconds > ACCEPT_SECONDS:
            self._adopt(view)
        elif (
            time - self._steady_since >= STEADY_SECONDS
            or time - self._wrong_since >= RESTLESS_SECONDS
        ):
            self.reason = self.reason or verdict

    def snapshot(self) -> bytes:
        known, arrays = self._known, []
        if known is not None:
            arrays = [known.edges, known.sharpness, known.layout, self._reliability]
        packed = [array.astype(np.float16).tobytes() for array in arrays]
        glare, grey = (known.glare, known.grey) if known else (0.0, False)
        saved = _Saved(STATE_VERSION, self.reason, packed, glare, grey, self._last_detail)
        return msgspec.msgpack.encode(saved)

    @classmethod
    def from_snapshot(cls, snapshot: bytes) -> TamperWatch:
        """Raises ValueError if the bytes are not a snapshot of this version."""
        saved = msgspec.msgpack.decode(snapshot, type=_Saved)
        if saved.version != STATE_VERSION:
            raise ValueError(f"tamper snapshot version {saved.version}, not {STATE_VERSION}")
        watch = cls()
        watch.reason, watch._last_detail = saved.reason, saved.detail
        watch._freeze = FreezeWatch(frozen=saved.reason == "frozen")
        if saved.arrays:
            shapes = (2, *COARSE[::-1]), BLOCKS[::-1], LAYOUT[::-1], BLOCKS[::-1]
            edges, sharpness, layout, watch._reliability = (
                np.frombuffer(packed, np.float16).astype(np.float32).reshape(shape)
                for packed, shape in zip(saved.arrays, shapes, strict=True)
            )
            watch._known = View(edges, sharpness, layout, saved.glare, saved.grey)
            watch._learned_seconds = LEARN_SECONDS
        return watch

    def _note(self, time: float, verdict: Reason | None, view: View) -> None:
        """Keep the times since which the view has been as it is now."""
        if verdict != self._verdict or self._verdict_since > time:
            self._verdict, self._verdict_since = verdict, time
        moved = median(np.abs(view.layout - self._last_layout).ravel()) > STEADY_LEVELS
        self._last_layout = view.layout
        if verdict is None:
            self._wrong_since = self._steady_since = math.inf
        else:
            self._wrong_since = min(self._wrong_since, time)
            self._steady_since = time if moved else min(self._steady_since, time)

    def _judge(self, view: View, seconds: float) -> Reason | None:
        """What is wrong with this one picture. A picture that is right is learned from."""
        known = self._known
        if known is None:
            self._adopt(view)
            return None
        if view.glare > max(GLARE_SHARE, (1 + known.glare) / 2):
            return "blinded"
        same = known.likeness(view) > SAME_BLOCK
        landmarks = self._reliability > 0.5
        if landmarks.sum() < MIN_LANDMARKS:
            self._learned_seconds = min(self._learned_seconds, CHECK_SECONDS)
            self._learn(known, view, same, seconds)
            return None
        share = float(same[landmarks].mean())
        self.partly_in_place = SOME_SHARE < share < FOUND_SHARE
        focus = median(view.sharpness[landmarks] / (known.sharpness[landmarks] + 1e-3))
        blurred = focus < (FOUND_FOCUS if self.reason == "defocused" else LOST_FOCUS)
        if not blurred and share >= (FOUND_SHARE if self.reason else LOST_SHARE):
            # A wall or a kerb matches itself when the camera turns along it.
            doubtful = share < DOUBTFUL_SHARE and landmarks.sum() >= MANY_LANDMARKS
            if doubtful and known.displacement(view) > TURNED_BY:
                return "turned"
            self._learn(known, view, same, seconds)
            return None
        self.partly_in_place = self.partly_in_place and known.displacement(view) <= TURNED_BY
        return self._explain(known, view, blurred)

    def _explain(self, known: View, view: View, blurred: bool) -> Reason | None:
        if self._last_detail >= DUSK_DETAIL:
            if blurred and known.layout_likeness(view) > SAME_LAYOUT:
                return "defocused"
            if blurred or view.detail < BLANK_DETAIL * self._last_detail:
                return "covered"
            if view.grey == known.grey or self.reason:
                return "turned"
        self._adopt(view)  # nightfall, or an infrared lamp that shows another world
        return None

    def _adopt(self, view: View) -> None:
        self._known, self._last_detail = view, view.detail
        self._reliability = np.zeros_like(self._reliability)
        self._learned_seconds = 0.0

    def _learn(self, known: View, view: View, same: Image, seconds: float) -> None:
        self._learned_seconds = min(self._learned_seconds + seconds, LEARN_SECONDS)
        weight = seconds / self._learned_seconds
        self._reliability += weight * (same - self._reliability)
        self._known = known.drifted(view, weight)
        self._last_detail = view.detail


class _StoredView(msgspec.Struct):
    version: int
    wall_time: float
    watch: bytes


class TamperReporter:
    """Turns one camera's tamper state into events, a reading and checkpoints."""

    def __init__(self) -> None:
        self.detector = TamperWatch()
        self._seen_at: float | None = None
        """The Unix time of a view that was recalled, until the first picture."""
        self._saved_at = -math.inf

    def recall(self, stored: bytes) -> None:
        view = msgspec.msgpack.decode(stored, type=_StoredView)
        if view.version <= MEMORY_VERSION:
            self.detector, self._seen_at = TamperWatch.from_snapshot(view.watch), view.wall_time

    def check(self, frame: Frame, picture: Picture, small: Pixels, camera: Camera) -> None:
        enabled = camera.tamper
        before, seen_at, self._seen_at = self.detector.reason, self._seen_at, None
        if seen_at is not None and not before and frame.wall_time - seen_at > STALE_SECONDS:
            self.detector = TamperWatch()
        if enabled:
            self.detector.update(frame.time, picture, small, camera.privacy)
        elif before or self._saved_at > -math.inf:  # a reload has just turned the detector off
            self.detector, self._saved_at = TamperWatch(), -math.inf
        reason = self.detector.reason
        if reason != before:
            state = "tampered" if reason else "restored"
            frame.emit("tamper", state=state, reason=reason or before)
        if reason != before or (enabled and frame.time - self._saved_at >= CHECKPOINT_SECONDS):
            frame.report("tamper", reason)
            snapshot = self.detector.snapshot()
            frame.checkpoint(snapshot)
            memory = msgspec.msgpack.encode(_StoredView(MEMORY_VERSION, frame.wall_time, snapshot))
            frame.remember(memory, 0 if reason != before else min(frame.time / 2, SAVE_SECONDS))
            self._saved_at = frame.time
