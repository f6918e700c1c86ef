"""The stage: a plain class with typed ports, which knows nothing of how it is run."""

from __future__ import annotations

import contextlib
import logging
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from enum import Enum
from typing import Any, ClassVar

log = logging.getLogger(__name__)


class StageContext:
    """What a stage can learn from, and say to, whoever runs it, apart from any frame.

    This one serves where nothing supervises the stage. Any thread may call it.
    """

    def __init__(self, replica: int = 0, last_fault: str = "", kept: bytes | None = None) -> None:
        self.replica = replica
        """Which of its node's replicas this is, from 0."""
        self.last_fault = last_fault
        """What ended the process before: `stage_hung`, `stage_died`, `stage_failed` or nothing."""
        self.kept = kept
        """What a process before this one gave to `keep`."""

    def keep(self, state: bytes) -> None:
        """Leave something for the process that will replace this one."""

    def observe(self, encoded: bytes) -> None:
        """Hand a sighting or a count to the store, in the form of `vision/observations.py`."""

    def announce(self, kind: str, message: str, camera: str | None = None, **fields: Any) -> None:
        """Log the message and raise an event with it, such as a `fault` with a `reason`."""
        log.warning("%s", message)

    def show(self, name: str, value: Any) -> None:
        """Set a fact about this process in status."""

    def warn(self, subject: str, message: str | None) -> None:
        """Show a warning in status, until it is withdrawn with None."""

    @contextlib.contextmanager
    def patience(self, seconds: float) -> Iterator[None]:
        """The work inside may take this long without counting as a hang. Main thread only."""
        yield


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
    context: StageContext = StageContext()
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
