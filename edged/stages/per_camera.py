"""State that a stage keeps for each camera."""

from collections.abc import Callable, Mapping
from typing import Generic, TypeVar

from edged.config.camera import Aspect, Camera

State = TypeVar("State")


class PerCamera(Generic[State]):
    """Builds a camera's state on first use, and forgets it when a reload changes the view."""

    def __init__(self, build: Callable[[str], State]) -> None:
        self._build = build
        self._cameras: Mapping[str, Camera] = {}
        self._states: dict[str, State] = {}

    def __getitem__(self, name: str) -> State:
        if name not in self._states:
            self._states[name] = self._build(name)
        return self._states[name]

    @property
    def states(self) -> dict[str, State]:
        return dict(self._states)

    def follow(self, cameras: Mapping[str, Camera]) -> dict[str, State]:
        """Take a new config. Returns the states that live on, so that they can be adjusted."""
        self._states = {
            name: state
            for name, state in self._states.items()
            if name in cameras and view_of(cameras[name]) == view_of(self._cameras[name])
        }
        self._cameras = cameras
        return dict(self._states)


def view_of(camera: Camera) -> tuple[str, int, Aspect]:
    """What decides the scene that a camera shows."""
    return camera.source, camera.rotate, camera.aspect
