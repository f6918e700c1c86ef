"""The owner's say over stored alarms: right or false, kept, or deleted. Safe beside the daemon."""

from contextlib import closing
from pathlib import Path

from edged.core.errors import EdgedError
from edged.core.events import Event, moment_of
from edged.core.units import MB
from edged.evidence.history import History, HistoryEntry, Verdict
from edged.evidence.history_file import HistoryFile
from edged.evidence.sightings import SightingStore
from edged.vision.observations import Sighting

KEPT_SHARE = 0.5
"""Of the history's size limit, so that there is always room for what is new."""


def set_verdict(state_dir: Path, event_id: str, verdict: Verdict | None) -> None:
    with closing(HistoryFile(state_dir, guest=True)) as file:
        file.note(event_id, verdict=verdict)


def set_kept(state_dir: Path, event_id: str, max_mb: float, *, kept: bool) -> None:
    with closing(HistoryFile(state_dir, guest=True)) as file:
        if not kept:
            file.note(event_id, kept=False)
        elif not file.keep(event_id, KEPT_SHARE * max_mb * MB):
            raise EdgedError(
                f"kept alarms may take at most {KEPT_SHARE * max_mb:g} MB, which is half of "
                "`evidence.max_mb`; release some, or raise that"
            )


def delete_alarm(state_dir: Path, entry: HistoryEntry) -> bool:
    """With its picture, thumbnail and clip. Returns whether the clip stays, for other alarms."""
    sighting = sighting_of(state_dir, entry.event)
    SightingStore(state_dir).delete_thumbnail(entry.event["id"], sighting.id if sighting else None)
    with closing(HistoryFile(state_dir, guest=True)) as file:
        file.delete(entry.event["id"])
    return bool(entry.clip and entry.clip.exists())


def sighting_of(state_dir: Path, event: Event) -> Sighting | None:
    moment, camera = moment_of(event), event.get("camera")
    if not (moment and camera):
        return None
    return SightingStore(state_dir).of_alarm(event["id"], camera, moment.timestamp())


def find_alarm(state_dir: Path, typed: str) -> HistoryEntry:
    """By its id, or by a start of it that no other has."""
    history, prefix = History(state_dir), typed.strip(" [],").lower()
    ids = history.ids_starting(prefix) if len(prefix) >= 4 else []
    if len(ids) > 1:
        raise EdgedError(f"more than one event has an id that starts with {prefix}")
    if not (ids and (entry := history.find(ids[0]))):
        raise EdgedError(
            f"the history has no event {prefix[:40]!r}; `edged events` lists their ids"
        )
    return entry
