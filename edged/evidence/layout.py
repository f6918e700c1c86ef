"""Where the history lies in the state directory, and the format of its SQLite file.

Files are named by numbers alone, so nothing that a user or a camera chose becomes a path.
"""

from pathlib import Path

from edged.database import Database
from edged.evidence import FOLDER

FORMAT_VERSION = 1
FILES_PER_FOLDER = 1000
LOG_PAGES = 128

_TABLES = """
CREATE TABLE events (
    position INTEGER PRIMARY KEY AUTOINCREMENT,
    id TEXT NOT NULL UNIQUE,
    time REAL NOT NULL,
    type TEXT, camera TEXT, rule TEXT, label TEXT,
    stored_at REAL NOT NULL,
    picture_bytes INTEGER NOT NULL DEFAULT 0,
    clip_moment REAL,  -- on the monotonic clock, while its clip is yet to be cut
    clip INTEGER,
    clip_offset REAL,
    event BLOB NOT NULL
);
CREATE INDEX events_in_order ON events (position, stored_at, time, camera, rule, label, type);
CREATE INDEX events_by_time ON events (time, camera, rule, label, type);
CREATE INDEX events_by_clip ON events (clip) WHERE clip IS NOT NULL;
CREATE INDEX events_with_picture ON events (position, picture_bytes) WHERE picture_bytes > 0;
CREATE INDEX events_awaiting_clip ON events (camera) WHERE clip_moment IS NOT NULL;
CREATE TABLE clips (number INTEGER PRIMARY KEY, bytes INTEGER NOT NULL);
CREATE TABLE clock (seconds REAL, boot TEXT, uptime REAL, wall_time REAL)
"""


class Layout:
    def __init__(self, state_dir: Path) -> None:
        self.folder = state_dir.absolute() / FOLDER
        path = self.folder / "events.sqlite"
        self.database = Database(path, FORMAT_VERSION, _TABLES, LOG_PAGES, owns_folder=True)
        self.damaged = self.folder / "events.damaged.sqlite"
        self.pictures = self.folder / "pictures"
        self.clips = self.folder / "clips"

    def picture(self, position: int) -> Path:
        return self.pictures / f"{position // FILES_PER_FOLDER:d}" / f"{position:d}.jpg"

    def clip(self, number: int) -> Path:
        return self.clips / f"{number // FILES_PER_FOLDER:d}" / f"{number:d}.mp4"
