"""The config of pictures, clips and the history."""

from typing import Annotated

from msgspec import Meta

from edged.config.values import Section
from edged.units import MB

SPARE_SECONDS = 6.0
"""A clip begins at the keyframe before its start, and is cut a moment after its end."""
BUFFER_MB_PER_SECOND = 1.0
"""8 Mbit/s, which few cameras exceed as they come."""
FALLBACK_SHARE = 0.25

ClipSeconds = Annotated[float, Meta(ge=0, le=120, extra={"unit": "seconds"})]


class Evidence(Section, frozen=True, kw_only=True):
    history: bool = True
    pictures: bool = True
    clips: bool = False
    """For every camera that does not say otherwise."""
    before: ClipSeconds = 5.0
    after: ClipSeconds = 5.0
    buffer_mb: Annotated[float, Meta(ge=0.1, le=2000)] | None = None
    """Of memory, for each camera that has clips. By default, enough for a clip at 8 Mbit/s."""
    keep: Annotated[float, Meta(ge=1, le=3660 * 86400, extra={"unit": "seconds"})] = 30 * 86400.0
    max_mb: Annotated[float, Meta(ge=1, le=100_000_000)] = 2000.0
    keep_free_mb: Annotated[float, Meta(ge=0, le=100_000_000)] = 200.0
    """On top of what the outbox may take."""

    @property
    def buffer_bytes(self) -> int:
        seconds = self.before + self.after + SPARE_SECONDS
        return round((self.buffer_mb or seconds * BUFFER_MB_PER_SECOND) * MB)

    @property
    def fallback_bytes(self) -> int:
        """For the `source` of a camera that has a `clip_source`, in case that is lost."""
        return round(self.buffer_bytes * FALLBACK_SHARE)
