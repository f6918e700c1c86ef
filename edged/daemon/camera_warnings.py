"""What an installer should know about a camera that is healthy, and yet cannot do its job."""

from collections.abc import Iterator, Mapping
from typing import Any

from edged.config.camera import Camera

_RESTING = {
    "moving": "is panning or zooming, so its lines and polygons rest until it stops",
    "turned": "is turned away, so its lines and polygons rest. Turn it back, or check them once "
    "the new view has been accepted, in ten minutes",
}


def camera_warnings(name: str, camera: Camera, readings: Mapping[str, Any]) -> Iterator[str]:
    drawn = any(rule.shape for rule in camera.rules)
    if drawn and (view := readings.get("view")) in _RESTING:
        yield f"camera {name} {_RESTING[view]}"
    if readings.get("unrecognised"):
        yield (
            f"camera {name} does not recognise most of what moves, and rules with `labels` miss "
            "it. Add `object` to their labels, check `aspect` and `rotate`, or aim the camera to "
            "see things more from the side"
        )
