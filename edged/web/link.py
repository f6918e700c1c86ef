"""All that the page needs of the daemon."""

from __future__ import annotations

from pathlib import Path
from typing import Any, Protocol

from edged.config.load import LoadedConfig
from edged.config.schema import Config
from edged.core.errors import EdgedError
from edged.core.events import Event
from edged.core.picture import Picture
from edged.vision.tracks import Still


class NoAnswerError(EdgedError):
    """The daemon said neither yes nor no in time."""


class DaemonLink(Protocol):
    config: Config
    """The one in force, which a reload replaces."""
    config_path: Path | None
    state_dir: Path
    own_secret: str
    """It opens the page while the config has no secret."""

    async def ask(self, command: str, **arguments: Any) -> Any:
        """One of the daemon's commands. A refusal is an `EdgedError`."""

    async def next_still(self, camera: str) -> tuple[Still, Picture]:
        """Waits for as long as the camera gives none. One call per camera at a time."""

    async def next_events(self) -> list[Event]:
        """The latest of those raised since the last call, as soon as there is one."""

    def check(self, loaded: LoadedConfig) -> None:
        """Raises a `ConfigError` if a reload would refuse these rules. Any thread may call it."""

    def scrub(self, text: str) -> str:
        """The text without the config's secrets."""
