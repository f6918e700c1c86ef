"""The config's `timezone`, noted in the state directory for commands that read the history."""

import contextlib
from pathlib import Path
from zoneinfo import ZoneInfoNotFoundError

from edged.config.scalars import zone_of
from edged.core.state_file import UNREADABLE, StateFile, StateFiles, Versioned

NOTE_FILE = "timezone.json"


class _Note(Versioned):
    timezone: str | None = None


class ZoneNote:
    """The supervisor alone writes it, and only when the zone has changed."""

    def __init__(self, files: StateFiles) -> None:
        self._file = files.open(NOTE_FILE)
        self._note = _Note(1, _read_zone(self._file))

    def follow(self, timezone: str | None) -> None:
        if timezone != self._note.timezone:
            self._note, self._file.unsaved = _Note(1, timezone), True
        self._file.save(self._note)

    def close(self) -> None:
        self._file.close(self._note)


def noted_zone(state_dir: Path) -> str | None:
    return _read_zone(StateFile(state_dir / NOTE_FILE))


def _read_zone(file: StateFile) -> str | None:
    with contextlib.suppress(*UNREADABLE, ZoneInfoNotFoundError):
        name = file.read(_Note(1)).timezone
        return name if zone_of(name) else None
    return None
