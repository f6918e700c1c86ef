"""Small stages that behave, or misbehave, on demand. Configs name them as users name their own."""

import os
import signal
import time
from pathlib import Path

import msgspec
import numpy as np

from edged.api import Need, Port, Stage


class Numbers(msgspec.Struct):
    values: list[int]

    def __len__(self):
        return len(self.values)


class Patch(msgspec.Struct):
    pixels: np.ndarray


class Count(Stage):
    """Gives as many numbers as the frame's number modulo four, so some frames are empty.

    It does `mischief` on the frames listed in `on`, on those of `camera`, and on all while the
    file `while_exists` does.
    """

    output = Numbers

    def __init__(self, mischief=None, on=(), while_exists=None, camera=None):
        self.mischief, self.on, self.flag, self.camera = mischief, on, while_exists, camera

    def flagged(self):
        return bool(self.flag) and Path(self.flag).exists()

    def setup(self):
        if self.mischief == "refuse_start" and self.flagged():
            raise RuntimeError("no accelerator")
        if self.mischief == "die_starting":
            os.kill(os.getpid(), signal.SIGKILL)
        while self.mischief == "start_slowly" and self.flagged():
            time.sleep(0.02)

    def self_test(self):
        if self.mischief == "go_wrong" and self.flagged():
            raise RuntimeError("the known picture looks different")

    def process(self, frame):
        if frame.number in self.on or self.flagged() or frame.camera == self.camera:
            if self.mischief == "raise":
                raise RuntimeError("boom")
            if self.mischief == "nonsense":
                return "nonsense"
            if self.mischief == "wrong_field":
                return Numbers([1.5])
            if self.mischief == "wrong_checkpoint":
                frame.checkpoint("text")
            if self.mischief == "die":
                os.kill(os.getpid(), signal.SIGKILL)
            if self.mischief == "hang":
                time.sleep(3600)
        return Numbers(list(range(frame.number % 4)))


class Square(Stage):
    inputs = {"numbers": Port(Numbers)}
    output = Numbers
    spreads = True

    def process(self, frame, numbers):
        return Numbers([value**2 for value in numbers.values[frame.share]])


class Expendable(Square):
    expendable = True


class Collect(Stage):
    inputs = {"parts": Port(Numbers, many=True)}
    output = Numbers

    def process(self, frame, parts):
        return Numbers(sorted(value for part in parts for value in part.values))


class Announce(Stage):
    """Raises one event for every frame, with what it was given."""

    inputs = {"numbers": Port(Numbers, Need.OPTIONAL), "earlier": Port(Numbers, Need.FEEDBACK)}
    output = Numbers
    raises_events = True

    def __init__(self):
        self.seen = {}

    def restore(self, camera, state):
        self.seen[camera] = int(state)

    def process(self, frame, numbers, earlier):
        self.seen[frame.camera] = seen = self.seen.get(frame.camera, 0) + 1
        frame.checkpoint(str(seen).encode())
        frame.emit(
            "frame",
            number=frame.number,
            seen=seen,
            values=numbers.values if numbers is not None else None,
            earlier=earlier.values[0] if earlier else None,
        )
        return Numbers([frame.number])


class Cut(Stage):
    output = Patch
    shared_bytes = 64

    def process(self, frame):
        pixels = frame.allocate(8, 8)
        pixels[:] = frame.picture.y[:8, :8]
        return Patch(pixels)


class Compare(Stage):
    inputs = {"patch": Port(Patch)}
    raises_events = True

    def process(self, frame, patch):
        same = np.array_equal(patch.pixels, frame.picture.y[:8, :8])
        frame.emit("patch", same=same, brightness=patch.pixels.mean())
