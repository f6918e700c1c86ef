"""Groups a camera's alarms into incidents, each of which ends after a quiet spell."""

import hashlib

from edged.core.events import Event, is_alarm


class IncidentLog:
    """It goes by stream time, and ids follow from `run`, so a replay always gives the same ones."""

    def __init__(self, run: str = "") -> None:
        self._run = run
        self._latest: dict[str, tuple[str, float]] = {}

    def assign(self, event: Event, quiet: float) -> None:
        if not is_alarm(event):
            return
        camera, now = event["camera"], event["stream_time"]
        incident, last = self._latest.get(camera, ("", now))
        # Two stages may be a few frames apart, but a clock that goes far back is a new view's.
        if not incident or not -quiet < now - last < quiet:
            seed = repr((self._run, camera, incident, now))
            incident = hashlib.sha256(seed.encode()).hexdigest()[:32]
        self._latest[camera] = incident, now
        event["incident"] = incident
