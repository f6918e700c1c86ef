"""Arming and disarming over MQTT. Whatever else comes on those topics is logged, and no more."""

import logging
import threading
import time
from collections.abc import Callable, Collection
from typing import Annotated

import msgspec

from edged.config.scalars import SWITCHES
from edged.config.schema import MAX_EXIT_DELAY_S
from edged.outputs.destination import ArmRequest
from edged.outputs.mqtt.session import Message, SessionState, Subscription
from edged.outputs.mqtt.topics import Topics
from edged.outputs.thread import WatchedThread

log = logging.getLogger(__name__)

MAX_PAYLOAD_BYTES = 1024
PAUSE = 0.05
"""Seconds between commands. Each is written to disk, so a flood must not reach the supervisor."""
COMPLAINTS_PER_MINUTE = 10

_WORDS = {**SWITCHES, "1": True, "0": False, "arm": True, "disarm": False, "auto": None}
_HINT = 'send ON, OFF, AUTO, or {"armed": true, "exit_delay": 30}'


class _Fields(msgspec.Struct, forbid_unknown_fields=True):
    armed: bool | None
    exit_delay: Annotated[float, msgspec.Meta(ge=0, le=MAX_EXIT_DELAY_S)] | None = None


def read_command(camera: str | None, payload: bytes) -> ArmRequest:
    """Raises ValueError."""
    if len(payload) > MAX_PAYLOAD_BYTES:
        raise ValueError(f"it has more than {MAX_PAYLOAD_BYTES} bytes")
    text = payload.decode("utf-8-sig", errors="replace").strip()
    if (word := text.strip("\"'").lower()) in _WORDS:
        return ArmRequest(camera, _WORDS[word], None)
    try:
        fields = msgspec.json.decode(text, type=_Fields)
    except (msgspec.DecodeError, RecursionError):
        raise ValueError(f"{text[:40]!r} is no command; {_HINT}") from None
    return ArmRequest(camera, fields.armed, fields.exit_delay)


class Commands:
    """Passes commands on from a thread of its own, since `obey` may block and the link may not."""

    def __init__(self, topics: Topics, obey: Callable[[ArmRequest], None]) -> None:
        self.ignored = 0
        self._topics = topics
        self._obey = obey
        self._cameras: dict[str, str | None] = {}
        self._waiting: dict[str | None, ArmRequest] = {}
        self._changed = threading.Condition()
        self._stopping = False
        self._complaints = 0
        self._complaints_since = 0.0
        self._thread: WatchedThread | None = None

    def listen(self, session: SessionState) -> None:
        subscription = Subscription(self._heard, retain_as_published=True)
        session.subscriptions |= dict.fromkeys(self._topics.commands, subscription)

    def follow(self, cameras: Collection[str]) -> None:
        self._cameras = {self._topics.arm(name): name for name in (None, *cameras)}

    def check(self) -> None:
        if self._thread:
            self._thread.check()

    def stop(self) -> None:
        with self._changed:
            self._stopping = True
            self._changed.notify()

    def _heard(self, message: Message) -> None:
        if not message.payload:
            return  # someone is clearing a retained command
        try:
            command = self._read(message)
        except ValueError as error:
            self._ignore(f"ignored the command on {message.topic[:200]!r}: {error}")
            return
        with self._changed:
            self._waiting.pop(command.camera, None)  # only the last word on each counts
            self._waiting[command.camera] = command
            self._changed.notify()
        if self._thread is None:
            thread = WatchedThread("commands", self._run)
            thread.start()
            self._thread = thread

    def _read(self, message: Message) -> ArmRequest:
        cameras = self._cameras
        if message.retain:
            raise ValueError("it is retained, and would be obeyed again at every connection")
        if message.topic not in cameras:
            raise ValueError("there is no such camera")
        return read_command(cameras[message.topic], message.payload)

    def _ignore(self, text: str) -> None:
        self.ignored += 1
        if (now := time.monotonic()) > self._complaints_since + 60:
            self._complaints, self._complaints_since = 0, now
        self._complaints += 1
        if self._complaints <= COMPLAINTS_PER_MINUTE:
            log.warning("%s", text)

    def _run(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._waiting or self._stopping)
                if self._stopping:
                    return
                command = self._waiting.pop(next(iter(self._waiting)))
            self._obey(command)
            time.sleep(PAUSE)
