"""When a camera has been gone, or back, for long enough to tell someone."""

from __future__ import annotations

from dataclasses import dataclass

from edged.config.camera import Camera

# Long enough for one reconnection after a timeout, which is not worth an alarm.
OFFLINE_MARGIN_S = 3.0
OFFLINE_FRAMES = 3.0
# Packets flow, so the camera is there; some send a keyframe only once a minute.
KEYFRAME_WAIT_S = 130.0
ONLINE_AFTER_S = 2.0


@dataclass
class Presence:
    seen_at: float
    """When the camera last gave a frame, or was first expected to."""
    offline: bool = False
    back_at: float | None = None

    def allow_for_pause(self, seconds: float) -> None:
        """Nobody was listening for this long."""
        if not self.offline:
            self.seen_at += seconds

    def update(self, camera: Camera, link: str, seen_at: float | None, now: float) -> str | None:
        """Returns the type of the event that is due, if any."""
        if seen_at is not None and seen_at > self.seen_at:
            self.seen_at = seen_at
            self.back_at = self.back_at or seen_at
        limit = max(camera.timeout + OFFLINE_MARGIN_S, OFFLINE_FRAMES / camera.fps)
        gone = now - self.seen_at > (max(limit, KEYFRAME_WAIT_S) if link == "waiting" else limit)
        if gone or link != "online":
            self.back_at = None
        back = self.back_at is not None and self.seen_at - self.back_at >= ONLINE_AFTER_S
        if back if self.offline else gone:
            self.offline = not self.offline
            return "camera_offline" if self.offline else "camera_online"
        return None
