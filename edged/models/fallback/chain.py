"""Runs the best choice that works, falls to the next when it fails, and says so."""

import logging
import math
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Generic, TypeVar

import msgspec
from msgspec import msgpack

from edged.config.models import CPU
from edged.core import linux
from edged.core.errors import ModelError, ModelUnavailableError, PassingError, describe_error
from edged.core.frame import Frame
from edged.core.stage import StageContext
from edged.models.backends.session import InferenceError
from edged.models.fallback.choices import Choice
from edged.models.fallback.loader import Loaded, Loader, StillLoadingError

MAX_WAIT_SECONDS = 3600.0
FORGIVE_SECONDS = 600.0  # two lost workers further apart than this are two accidents

log = logging.getLogger(__name__)

Result = TypeVar("Result")

DEVICE_SECONDS = 30.0  # after this the next choice fills in, while the load goes on
# Any other error may be one frame's own, and must not cost every camera its model.
MODEL_ERRORS = InferenceError, FloatingPointError
LOSSES = {"stage_hung": "it stalled", "stage_died": "its process died twice"}


class FallbackState(msgspec.Struct):
    """Where a chain stands. The supervisor keeps this, so it outlives a worker that was killed.

    Times are on the monotonic clock, which all processes share.
    """

    rank: int = 0
    """The choice that runs, counted from 0."""
    since: float = 0.0
    loading: int | None = None
    """A choice whose device is being opened, and so the likelier cause of a crash."""
    causes: dict[int, str] = {}
    """Why each better choice does not run."""
    wait: float = 0.0
    retry_at: float = math.inf
    lost: dict[int, float] = {}
    """When each choice last lost a worker."""

    def move(self, rank: int, now: float, first_wait: float) -> None:
        if rank > self.rank:
            is_relapse = self.rank > 0 or now - self.since < MAX_WAIT_SECONDS
            self.wait = max(self.wait, first_wait) if is_relapse else first_wait
            self.retry_at = now + self.wait
        if rank != self.rank:
            self.rank, self.since = rank, now

    def postpone(self, now: float) -> None:
        """Each wait is twice the last, as a try may cost another stall."""
        self.wait = max(min(2 * self.wait, MAX_WAIT_SECONDS), self.wait)
        self.retry_at = now + self.wait

    def loses_worker(self, rank: int, now: float) -> bool:
        """Note the loss, and say whether it is the second in a short time."""
        before, self.lost[rank] = self.lost.get(rank, -math.inf), now
        return now - before < FORGIVE_SECONDS


class FallbackChain(Generic[Loaded]):
    """Making one loads a choice, or raises if none loads. Only the stage's thread may call it."""

    def __init__(
        self,
        choices: list[Choice],
        load: Callable[[Choice], Loaded],
        context: StageContext,
        retry_interval: float,
    ) -> None:
        self._choices = choices
        self._loader = Loader(choices, load, context)
        self._context = context
        self._retry_interval = retry_interval
        self._state = (
            msgpack.decode(context.kept, type=FallbackState) if context.kept else FallbackState()
        )
        first = self._first_rank()
        ranks = range(len(choices))
        self._loaded = self._descend([*ranks[first:], *ranks[:first]])
        self._rehearse()

    @property
    def choice(self) -> Choice:
        return self._choices[self._state.rank]

    def call(self, frame: Frame, work: Callable[[Loaded], Result]) -> Result:
        """If the model fails, the work is repeated once and then goes to the next choice."""
        self._climb()
        try:
            result = work(self._loaded)
        except MODEL_ERRORS:
            frame.count("repeated_calls")
            result = self._falling(work, MODEL_ERRORS)
        if self._state.rank:
            frame.degrade()
        return result

    def self_test(self) -> None:
        self._climb()
        self._falling(lambda loaded: loaded.self_test(), (Exception,))

    def reload(self, load: Callable[[Choice], Loaded]) -> None:
        """Load another way from now on. What runs now serves until its successor is ready."""
        self._loader.abandon()
        self._loader.load = load
        self._loader.begin(self._state.rank)

    def close(self) -> None:
        self._loader.abandon()
        self._loaded.close()

    def _first_rank(self) -> int:
        """A device that stalls is left at once. Any other loss of a worker may be an accident."""
        state, fault, now = self._state, self._context.last_fault, time.monotonic()
        if max(state.rank, state.loading or 0) >= len(self._choices):  # files have gone
            self._state = FallbackState()
            return 0
        suspect = state.rank if state.loading is None else state.loading
        if fault in LOSSES and suspect + 1 < len(self._choices):
            stalled = fault == "stage_hung" and self._on_device(suspect)
            if state.loses_worker(suspect, now) or stalled:
                state.causes[suspect] = LOSSES[fault]
                return max(state.rank, suspect + 1)
        return state.rank

    def _falling(
        self, work: Callable[[Loaded], Result], errors: tuple[type[Exception], ...]
    ) -> Result:
        while True:
            try:
                return work(self._loaded)
            except errors as error:
                rank = self._state.rank
                if rank + 1 == len(self._choices):
                    raise
                self._state.causes[rank] = _cause(error)
                self._replace(self._descend(range(rank + 1, len(self._choices))))

    def _descend(self, ranks: Sequence[int]) -> Loaded:
        """The first of these that loads. A slow device is waited for only if nothing else does."""
        turns = deque((rank, rank != ranks[-1] and self._on_device(rank)) for rank in ranks)
        passing = False
        while turns:
            rank, may_pass = turns.popleft()
            self._note_loading(rank)
            try:
                loaded = self._take(rank, DEVICE_SECONDS if may_pass else None)
            except StillLoadingError:
                turns.append((rank, False))
            except Exception as error:
                if len(self._choices) == 1:
                    raise
                passing |= isinstance(error, PassingError | MemoryError)
            else:
                self._move_to(rank)
                return loaded
        kind = ModelUnavailableError if passing else ModelError
        raise kind(f"Nothing can run. {self._causes(len(self._choices))}")

    def _climb(self) -> None:
        """Take up what has loaded meanwhile, and try the better choices again when that is due."""
        state = self._state
        for rank in self._loader.finished():
            self._collect(rank)
        if state.rank and (now := time.monotonic()) >= state.retry_at:
            state.postpone(now)
            for rank in reversed(range(state.rank)):
                self._note_loading(rank)
                self._loader.begin(rank)

    def _collect(self, rank: int) -> None:
        choice = self._choices[rank]
        try:
            loaded = self._take(rank)
        except Exception as error:
            if rank >= self._state.rank:
                role = "The fallback" if rank > self._state.rank else "With the new config,"
                log.warning("%s", warning := f"{role} {choice} cannot load: {_cause(error)}")
                self._context.warn(str(choice), warning)
            self._show()
            return
        self._context.warn(str(choice), None)
        if rank <= self._state.rank:
            self._move_to(rank)
            self._replace(loaded)
        else:
            loaded.close()
        linux.trim_heap()

    def _rehearse(self) -> None:
        """Load the CPU's fallback once, so that it is prepared, or found wanting, in good time."""
        later = range(self._state.rank + 1, len(self._choices))
        if rank := next((rank for rank in later if not self._on_device(rank)), None):
            self._loader.begin(rank)

    def _take(self, rank: int, seconds: float | None = None) -> Loaded:
        try:
            return self._loader.take(rank, seconds)
        except Exception as error:
            self._state.causes[rank] = _cause(error)
            raise
        finally:
            self._note_loading(None)

    def _replace(self, loaded: Loaded) -> None:
        old, self._loaded = self._loaded, loaded
        with suppress(Exception):  # a device that has failed may fail at this too
            old.close()

    def _move_to(self, rank: int) -> None:
        before = self._state.rank
        self._state.move(rank, time.monotonic(), self._retry_interval)
        self._context.keep(msgpack.encode(self._state))
        self._show()
        names = {"running": str(self.choice), "instead_of": str(self._choices[before])}
        if rank > before:
            self._context.announce("fault", self._report(), reason="fell_back", **names)
        elif rank < before:
            self._context.announce(
                "recovered", f"{self.choice} runs now.", reason="fell_back", **names
            )

    def _note_loading(self, rank: int | None) -> None:
        self._state.loading = rank if rank is not None and self._on_device(rank) else None
        self._context.keep(msgpack.encode(self._state))

    def _on_device(self, rank: int) -> bool:
        return self._choices[rank].placement.backend != CPU

    def _show(self) -> None:
        self._context.show("model", Path(self.choice.model).name)
        self._context.show("backend", self.choice.placement.backend)
        self._context.show("fallback", self._state.rank > 0)
        self._context.warn("fallback", self._report() if self._state.rank else None)

    def _report(self) -> str:
        return f"Fell back to {self.choice}. {self._causes(self._state.rank)}"

    def _causes(self, count: int) -> str:
        causes = self._state.causes
        return " ".join(f"{self._choices[n]}: {causes[n]}." for n in range(count) if n in causes)


def _cause(error: Exception) -> str:
    return describe_error(error, brief=True).rstrip(".")
