"""Entries of the history as lines for people, for scripts and for spreadsheets."""

import re
from typing import Any

from edged.core.events import encode
from edged.evidence.history import HistoryEntry
from edged.outputs.terminal import describe

SHORT_ID = 8
"""Characters of an id, which are enough for `edged mark`."""
CSV_COLUMNS = (
    *("time", "node", "camera", "type", "rule", "label", "direction", "track_id", "score"),
    *("attributes", "reason", "message", "id", "picture", "clip", "clip_offset", "details"),
)
# Also after a semicolon or a tab, at which a spreadsheet may split a line, whatever its quotes.
_FORMULA = re.compile(r"(^|[;\t\r\n])(?=[\s\"]*[=+\-@\uff1d\uff0b\uff0d\uff20])")


def as_text(entry: HistoryEntry, zone: str | None = None) -> str:
    files = "".join(f"\n    {path}" for path in (entry.picture, entry.clip) if path)
    marks = [str(entry.event.get("id"))[:SHORT_ID], entry.verdict, "kept" * entry.kept]
    label = f" [{', '.join(filter(None, marks))}]" if entry.picture or "rule" in entry.event else ""
    return describe(entry.event, zone, "%Y-%m-%d %H:%M:%S") + label + files


def as_json_line(entry: HistoryEntry) -> str:
    return encode(entry.event | _files(entry) | _marks(entry)).decode()


def as_csv_row(entry: HistoryEntry) -> list[Any]:
    """`details` has the fields that have no column, as JSON."""
    fields = entry.event | _files(entry) | _marks(entry)
    details = {name: value for name, value in fields.items() if name not in CSV_COLUMNS}
    return [csv_cell((fields | {"details": details}).get(column)) for column in CSV_COLUMNS]


def _files(entry: HistoryEntry) -> dict[str, Any]:
    paths = {"picture": entry.picture, "clip": entry.clip}
    named = {name: str(path) if path else None for name, path in paths.items()}
    return {**named, "clip_offset": entry.clip_offset}


def _marks(entry: HistoryEntry) -> dict[str, Any]:
    return {
        name: value for name, value in (("verdict", entry.verdict), ("kept", entry.kept)) if value
    }


def csv_cell(value: Any) -> Any:
    if value is None or isinstance(value, int | float):
        return value
    text = value if isinstance(value, str) else encode(value).decode() if value else ""
    return _FORMULA.sub(r"\1'", re.sub(r"[\x00-\x08\x0b\x0c\x0e-\x1f]", " ", text))
