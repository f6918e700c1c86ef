"""The stage: a plain class with typed ports, which knows nothing of how it is run."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import Enum
from typing import Any, ClassVar

from edged.graph.liaison import Liaison


class Need(Enum):
    """What a stage does when an input has nothing for this frame."""

    REQUIRED = "required"
    """It is skipped if the input is empty, was skipped or failed."""
    TRIGGER = "trigger"
    """It is skipped if the input is empty or was skipped, and runs with None if that failed."""
    OPTIONAL = "optional"
    """It runs anyway: with the value, even an empty one, or with None if there is none."""
    FEEDBACK = "feedback"
    """It gets the value of an earlier frame, or None at first. Such an edge may close a loop."""


@dataclass(frozen=True)
class Port:
    """An input. With `many`, it takes several producers or replicas and gives a list."""

    type: type
    need: Need = Need.REQUIRED
    many: bool = False


class Stage:
    """One step of the graph. Its methods are never called at the same time.

    The constructor takes the node's `options` and must be cheap; models load in `setup`.
    Frames of one camera arrive in order, so a stage may keep state per camera.
    """

    inputs: ClassVar[Mapping[str, Port]] = {}
    output: ClassVar[type | None] = None
    """A msgspec Struct, dataclass or builtin, which may hold NumPy arrays. Length 0 is empty."""
    raises_events: ClassVar[bool] = False
    spreads: ClassVar[bool] = False
    """Replicas divide each frame's items (`frame.share`), not the cameras."""
    expendable: ClassVar[bool] = False
    """Under overload the stage is skipped, so that alarms stay on time."""
    shared_bytes: int = 0
    """Room for `frame.allocate` in every slot. Read after `configure`."""
    liaison: Liaison = Liaison()
    """Set before `setup`."""

    process: Callable[..., Any]
    """`process(frame, **inputs)` returns the output, or None for "did not look"."""

    def configure(self, config: Any) -> None:
        """Take the daemon's config: before `setup`, and again after each reload. Keep it cheap."""

    def setup(self) -> None:
        """Load what the stage needs, in the process that will run it."""

    def recall(self, camera: str, state: bytes) -> None:
        """Take up the last `frame.remember`, perhaps an earlier release's, before `restore`."""

    def restore(self, camera: str, state: bytes) -> None:
        """Take up a crashed predecessor's last `frame.checkpoint`, after `setup`."""

    def self_test(self) -> None:
        """Raise if the stage has gone quietly wrong. The daemon calls this now and then."""

    def teardown(self) -> None:
        """Release what `setup` took."""
