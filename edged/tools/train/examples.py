"""Reads a folder of sorted pictures: a subfolder for each class."""

from __future__ import annotations

import hashlib
import os
import re
import unicodedata
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

import cv2
import numpy as np

from edged.core.errors import EdgedError
from edged.core.picture import Picture, Pixels
from edged.core.units import MB
from edged.models.classifying.assignments import HEAD_CROPS
from edged.models.classifying.trained import MAX_CLASSES
from edged.vision.crops import MAX_STRETCH

MAX_LABEL_BYTES = 60
_UNFIT = re.compile(r'[\0-\x1f"%*/:<>?\\_|]|^\.')  # on some file system, or in this name
_NAME = re.compile(r"(?P<track>(?P<label>[^_]+)_.+_\d{8}-\d{6}_track\d+)_\d+", re.IGNORECASE)

UNSORTED = "unsorted"
MAX_PICTURES = 20_000
MAX_PICTURE_BYTES = 64 * MB
MIN_SIDE = 8
LITTER = {"thumbs.db", "ehthumbs.db", "desktop.ini", "icon\r", "__macosx", "@eadir"}
PICTURE_SUFFIXES = {".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".webp", ".tif", ".tiff"}

Note = Callable[[str], None]


class Origin(NamedTuple):
    """The name of a collected crop, which keeps its label and its track through any sorting."""

    label: str
    track: str


def crop_name(label: str, camera: str, run: str, track: int, view: int) -> str:
    """`run` is YYYYMMDD-HHMMSS, since track ids start from 1 in every run."""
    label = label.encode()[:MAX_LABEL_BYTES].decode(errors="ignore")
    label = _UNFIT.sub(lambda unfit: f"%{ord(unfit[0]):02X}", label)
    return f"{label}_{_UNFIT.sub('_', camera)}_{run}_track{track:04}_{view}.png"


def origin_of(name: str) -> Origin | None:
    """None for a name that `edged collect` did not give. An ending such as ` (1)` is allowed."""
    found = _NAME.match(name)
    return Origin(unquote(found["label"]).lower(), found["track"].casefold()) if found else None


@dataclass(frozen=True)
class Example:
    path: Path
    answer: str
    track: str
    """Pictures of one track are alike, so they are held out together."""
    label: str | None
    """What the detector called it, if the file's name says."""


def find_examples(folder: Path, note: Note) -> list[Example]:
    """Every picture in a class's folder, however deep. What is passed over goes to `note`."""
    examples: list[Example] = []
    answers: dict[str, str] = {}
    entries = [entry for entry in sorted(folder.iterdir()) if not _is_litter(entry.name)]
    if loose := sum(entry.suffix.lower() in PICTURE_SUFFIXES for entry in entries):
        note(f"{loose} picture(s) in {folder} itself belong to no class, and are left out.")
    for entry in filter(Path.is_dir, entries):
        answer = " ".join(unicodedata.normalize("NFC", entry.name).split())
        if answer.casefold() == UNSORTED:
            continue
        if not answer or not answer.isprintable():
            raise EdgedError(f"The folder {entry.name!r} needs a name in plain UTF-8 text.")
        before = len(examples)
        answer = answers.setdefault(answer.casefold(), answer)
        for path in pictures_in(entry, note):
            examples.append(_example(path, entry, answer))
            if len(examples) > MAX_PICTURES:
                raise EdgedError(f"{folder} has too many pictures; the limit is {MAX_PICTURES}.")
        if len(examples) == before:
            note(f"{entry} has no pictures, so it is no class.")
    require_classes(examples, folder)
    return examples


def require_classes(examples: list[Example], folder: Path) -> None:
    answers = sorted({example.answer for example in examples})
    if len(answers) < 2:
        found = f"pictures of one class only, {answers[0]}" if answers else "no sorted pictures"
        raise EdgedError(
            f"{folder} has {found}. Make a folder in it for each answer, at least two, such as "
            "`vest` and `no vest`, and move the pictures there."
        )
    if len(answers) > MAX_CLASSES:
        raise EdgedError(f"{folder} has {len(answers)} classes; the limit is {MAX_CLASSES}.")


def read_picture(path: Path) -> Pixels:
    """Upright BGR. Raises ValueError or OSError if the file is no usable picture."""
    if path.stat().st_size > MAX_PICTURE_BYTES:
        raise ValueError("it is larger than 64 MB")
    try:  # the decoder also turns the picture as its EXIF data says
        image = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_COLOR)
    except cv2.error:
        image = None
    if image is None:
        raise ValueError("it is damaged, or not a picture")
    height, width = image.shape[:2]
    if min(height, width) < MIN_SIDE or max(height, width) > 20 * min(height, width):
        raise ValueError(f"{width}x{height} is too small or too thin")
    return np.asarray(image, np.uint8)


def read_crop(path: Path) -> Pixels:
    """A picture as the classifier would be shown it."""
    image, side = read_picture(path), HEAD_CROPS.side
    height, width = image.shape[:2]
    if (width, height) == (side, side):
        return image
    # The daemon widens a slim box rather than stretch it, so draw the edges outwards.
    least = round(max(width, height) / MAX_STRETCH)
    down, across = max(least - height, 0) // 2, max(least - width, 0) // 2
    widened = cv2.copyMakeBorder(image, down, down, across, across, cv2.BORDER_REPLICATE)
    return Picture.from_bgr(np.asarray(widened, np.uint8)).bgr(size=(side, side))


class TrackJoiner:
    """Makes one track of those that share a picture, as when a recording was collected twice."""

    def __init__(self) -> None:
        self._first_with: dict[bytes, str] = {}
        self._joined_to: dict[str, str] = {}

    def add(self, track: str, crop: Pixels) -> None:
        first = self._first_with.setdefault(hashlib.sha256(crop.tobytes()).digest(), track)
        if (own := self.name_of(track)) != (other := self.name_of(first)):
            self._joined_to[own] = other

    def name_of(self, track: str) -> str:
        while track in self._joined_to:
            track = self._joined_to[track]
        return track


def _example(path: Path, class_folder: Path, answer: str) -> Example:
    """With a name of the user's own, a folder within the class's is one track; or else the file."""
    if origin := origin_of(path.name):
        return Example(path, answer, origin.track, origin.label)
    return Example(path, answer, str(path if path.parent == class_folder else path.parent), None)


def pictures_in(folder: Path, note: Note) -> Iterator[Path]:
    others: list[Path] = []
    for parent, folders, names in os.walk(folder, onerror=lambda error: note(f"{error}")):
        folders[:] = sorted(name for name in folders if not _is_litter(name))
        for path in (Path(parent, name) for name in sorted(names) if not _is_litter(name)):
            if path.suffix.lower() in PICTURE_SUFFIXES and path.is_file():
                yield path
            else:
                others.append(path)
    if others:
        note(
            f"{len(others)} file(s) such as {others[0]} are left out: "
            "they are not JPEG, PNG, BMP, WebP or TIFF."
        )


def _is_litter(name: str) -> bool:
    return name.startswith(".") or name.casefold() in LITTER
