"""An outbox's place on the disk. Any call may block for as long as the disk likes."""

from collections.abc import Callable
from pathlib import Path

from edged.database import DamagedDatabaseError, DatabaseError
from edged.outputs.outbox.file import OutboxFile
from edged.outputs.outbox.rescue import rescue, set_aside


class Shelf:
    """Opens the file when it is needed, and replaces one that is damaged."""

    def __init__(self, path: Path, on_rescue: Callable[[str, int, list[Path]], None]) -> None:
        """`on_rescue` gets the damage if it is known, the events saved, and the files kept."""
        self.path = path
        self.file: OutboxFile | None = None
        self._on_rescue = on_rescue
        self._damage = ""
        self._rescue_from = 0

    def open(self) -> OutboxFile:
        file = OutboxFile(self.path)
        try:
            kept = rescue(self.path, file, self._rescue_from)
        except (DatabaseError, OSError):
            file.close()
            raise
        self.file = file
        if kept or self._damage:
            self._on_rescue(self._damage, file.count, kept)
            self._damage = ""
        return file

    def mark_damaged(self, damage: DamagedDatabaseError) -> None:
        """The next opening starts a new file, and rescues what it can from this one."""
        self._damage = damage.cause
        self._rescue_from = self.file.first_position if self.file else 0
        try:
            set_aside(self.path)  # before closing, which would write to the file
        finally:
            self.close()

    def close(self) -> None:
        if self.file:
            self.file.close()
        self.file = None
