"""The crops of alarms that the owner has marked, in the folders that `edged train` reads."""

import time
from collections import Counter
from pathlib import Path

import cv2
import numpy as np

from edged.core.errors import EdgedError
from edged.core.whole_file import write_whole
from edged.evidence.history import History
from edged.evidence.marks import sighting_of
from edged.evidence.sightings import SightingStore
from edged.tools.train.examples import crop_name


def export_crops(state_dir: Path, folder: Path) -> Counter[str]:
    """One for each object, in `right` or `false`. Returns those numbers, and `missing`.

    They are the sightings' thumbnails, since an alarm's picture has been drawn on.
    """
    if any(folder.glob("right/*")) or any(folder.glob("false/*")):
        raise EdgedError(f"{folder} holds an earlier export, whose marks may have changed since")
    history, saved, written = History(state_dir), Counter[str](), set[Path]()
    for event_id, verdict in history.verdicts().items():
        entry = history.find(event_id)
        sighting = sighting_of(state_dir, entry.event) if entry else None
        thumbnail = SightingStore(state_dir).thumbnail(sighting.id) if sighting else None
        crop = (
            cv2.imdecode(np.frombuffer(thumbnail, np.uint8), cv2.IMREAD_COLOR)
            if thumbnail
            else None
        )
        if sighting is None or crop is None:
            saved["missing"] += 1
            continue
        run = time.strftime("%Y%m%d-%H%M%S", time.localtime(sighting.start))
        name = crop_name(sighting.label, sighting.camera, run, sighting.track_id or 0, 1)
        if (path := folder / verdict / name) not in written:
            path.parent.mkdir(parents=True, exist_ok=True)
            write_whole(path, cv2.imencode(".png", crop)[1].tobytes())
            written.add(path)
            saved[verdict] += 1
    return saved
