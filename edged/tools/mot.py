"""Tracks and labels in MOTChallenge form."""

import csv
import json
import math
import re
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, TextIO

import numpy as np
from numpy.typing import NDArray

from edged.core.errors import EdgedError
from edged.core.units import MB
from edged.vision.tracks import Tracks

MAX_BYTES = 256 * MB
FORM = "frame,id,left,top,width,height"
COLUMNS_WITH_CLASS = 9  # MOT16 and later; MOT15 has ten, the last three a place in the world
BYSTANDERS = (2, 7, 8, 12)  # riders, people who sit still, distractors and reflections
HEADINGS = (
    ("frame", "frameid", "framenumber", "frameno"),
    ("id", "trackid", "objectid", "targetid", "identity"),
    ("x", "left", "bbleft", "x1", "xmin"),
    ("y", "top", "bbtop", "y1", "ymin"),
    ("w", "width", "bbwidth"),
    ("h", "height", "bbheight"),
)
FAR_CORNER = ("x2", "y2", "xmax", "ymax", "right", "bottom")


# Tracks in MOTChallenge form: one file for each label of a camera.


class MotRow(NamedTuple):
    """One track at one frame, in the source's pixels."""

    frame: int
    id: int
    left: float
    top: float
    width: float
    height: float
    score: float


class MotRows:
    """Turns tracks into rows, and learns the label that each id carries most of the time."""

    def __init__(self) -> None:
        self._labels: defaultdict[int, Counter[str]] = defaultdict(Counter)

    def take(self, number: int, source_size: tuple[int, int], tracks: Tracks) -> Iterator[MotRow]:
        across, down = source_size[0] / tracks.size[0], source_size[1] / tracks.size[1]
        for track in tracks.items:
            if track.id is not None and not track.lost:
                self._labels[track.id][track.label] += 1
                left, top, right, bottom = track.box
                box = left * across, top * down, (right - left) * across, (bottom - top) * down
                yield MotRow(number, track.id, *box, track.score)

    def labels(self) -> dict[int, str]:
        return {id_: votes.most_common(1)[0][0] for id_, votes in self._labels.items()}


class MotWriter:
    """Writes DIRECTORY/CAMERA-LABEL.txt on `close`, when each id's label is known for good."""

    def __init__(self, directory: Path, camera: str) -> None:
        self._directory, self._camera = Path(directory), camera
        self._rows = MotRows()
        try:
            self._directory.mkdir(parents=True, exist_ok=True)
            self._spool = tempfile.TemporaryFile("w+", dir=directory)  # noqa: SIM115
        except OSError as error:
            raise self._failure(error) from error

    def write(self, number: int, source_size: tuple[int, int], tracks: Tracks) -> None:
        try:
            for row in self._rows.take(number, source_size, tracks):
                self._spool.write(
                    "{},{},{:.2f},{:.2f},{:.2f},{:.2f},{:.3f},-1,-1,-1\n".format(*row)
                )
        except OSError as error:
            raise self._failure(error) from error

    def close(self) -> None:
        if self._spool.closed:
            return
        labels = self._rows.labels()
        try:
            with self._spool, ExitStack() as stack:
                files = {name: stack.enter_context(self._open(name)) for name in {*labels.values()}}
                self._spool.seek(0)
                for line in self._spool:
                    files[labels[int(line.split(",")[1])]].write(line)
        except OSError as error:
            raise self._failure(error) from error

    def _open(self, label: str) -> TextIO:
        return (self._directory / f"{self._camera}-{label}.txt".replace("/", "_")).open("w")

    def _failure(self, error: OSError) -> EdgedError:
        return EdgedError(f"Cannot write tracks to {self._directory}: {error.strerror}")


@dataclass(frozen=True)
class Labels:
    """MOTChallenge labels, as tools write them and as spreadsheets save them."""

    frames: NDArray[np.int64]
    ids: NDArray[np.int64]
    boxes: NDArray[np.float64]
    """Left, top, right, bottom in the source's pixels."""
    scored: NDArray[np.bool_]
    tolerated: NDArray[np.bool_]
    """Tracking it is neither right nor wrong."""


def read_labels(path: Path) -> Labels:
    try:
        return _labels(_rows(_text(path)))
    except OSError as error:
        raise EdgedError(f"{path}: {error.strerror}") from error
    except (ValueError, csv.Error) as error:
        raise EdgedError(f"{path}: {error}") from error


def _text(path: Path) -> str:
    with path.open("rb") as file:
        content = file.read(MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        raise ValueError(f"a file of labels may have {MAX_BYTES // MB} MB at most")
    return content.decode(json.detect_encoding(content), "replace")


def _cells(line: str) -> list[str]:
    separator = next((mark for mark in ";\t|," if mark in line), None)
    if separator is None:
        return line.split()
    cells = [cell.strip() for cell in next(csv.reader([line], delimiter=separator))]
    while cells and not cells[-1]:
        cells.pop()
    # Where commas do not separate, they are decimal marks.
    return cells if separator == "," else [cell.replace(",", ".") for cell in cells]


def _number(cell: str) -> float | None:
    try:
        value = float(cell.replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        return None
    return value if math.isfinite(value) and abs(value) < 2**53 else None


def _rows(text: str) -> Iterator[tuple[int, list[float]]]:
    """Each line of numbers. Comments, empty lines, a title and a header are passed over."""
    started = False
    for line_number, line in enumerate(text.replace("\x1a", "").splitlines(), 1):
        cells = [] if line.lstrip().startswith("#") else _cells(line)
        values = [_number(cell) for cell in cells]
        numbers = [value for value in values if value is not None]
        if not cells or (not started and len(numbers) < len(HEADINGS) - 2):
            _check_header(line_number, cells)
            continue
        if None in values:
            cell = cells[values.index(None)]
            raise ValueError(f"line {line_number}: {cell[:40]!r} is not a number")
        started = True
        yield line_number, numbers


def _check_header(line_number: int, cells: list[str]) -> None:
    """Columns are read by position, so a header must not say that they are in another order."""
    if len(cells) < len(HEADINGS):
        return
    for cell, expected in zip(cells, HEADINGS, strict=False):
        name = re.sub(r"[^a-z0-9]", "", cell.lower())
        if name not in expected and any(name in names for names in (*HEADINGS, FAR_CORNER)):
            raise ValueError(f"line {line_number}: the columns must be in the order {FORM}")


def _labels(rows: Iterator[tuple[int, list[float]]]) -> Labels:
    table: list[list[float]] = []
    seen: set[tuple[float, float]] = set()
    for line_number, row in rows:
        if problem := _problem(row, len(table[0]) if table else len(row), seen):
            raise ValueError(f"line {line_number}: {problem}")
        seen.add((row[0], row[1]))
        table.append(row)
    if not table:
        raise ValueError(f"it holds no labels; each line should start with {FORM}")
    columns = np.array(table).T
    scored = columns[6] != 0 if len(columns) > 6 else np.ones(len(table), bool)
    tolerated = ~scored
    if len(columns) == COLUMNS_WITH_CLASS:
        tolerated = np.isin(columns[7], BYSTANDERS) & ~scored
    frames, ids = columns[:2].astype(np.int64)
    boxes = np.vstack([columns[2:4], columns[2:4] + columns[4:6]]).T
    return Labels(frames, ids, boxes, scored, tolerated)


def _problem(row: list[float], columns: int, seen: set[tuple[float, float]]) -> str | None:
    if len(row) < len(HEADINGS):
        return f"expected {FORM}, found {len(row)} numbers"
    if len(row) != columns:
        return f"it has {len(row)} columns, and the lines before it have {columns}"
    frame, identity, _, _, width, height = row[:6]
    if frame < 1 or not frame.is_integer():
        return f"the frame is {frame:g}, but frames are whole numbers that count from 1"
    if identity < 0 or not identity.is_integer():
        return f"the id is {identity:g}; labels need whole ids, which a file of detections lacks"
    if width < 0 or height < 0:
        return "the box's width or height is negative"
    if (frame, identity) in seen:
        return f"frame {frame:.0f} has the id {identity:.0f} twice"
    return None
