"""What is written about a user's model: in its manifest, its labels file and the model itself."""

import ast
import io
import json
import os
import re
import zipfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, BinaryIO

import msgspec
from msgspec.structs import replace

from edged.core.errors import ModelError
from edged.core.units import MB
from edged.models.manifest import Manifest, read_manifest

MAX_LABELS_BYTES = MB

MAX_NOTE_BYTES = MB
METADATA_PROPS = 14  # the field of ONNX's ModelProto
LENGTH_DELIMITED = 2  # protobuf's wire type


def describe(model: Path) -> Manifest:
    """Of the three, the first that says a thing is believed. It needs no runtime."""
    written, embedded = read_manifest(model) or Manifest(), embedded_manifest(model)
    labels = written.labels
    if not labels and os.path.lexists(labels_file(str(model))):
        labels = read_labels(labels_file(str(model)))
    return replace(
        written,
        family=written.family or embedded.family,
        std=written.std or embedded.std,
        labels=labels or embedded.labels,
    )


def plain_labels(labels: Iterable[str]) -> list[str]:
    """In the form that a config's labels have, once it is loaded."""
    return [" ".join(label.lower().split()) for label in labels]


def labels_file(model: str) -> Path:
    return Path(model).parent / f"{Path(model).stem}.txt"


def read_labels(path: Path) -> list[str]:
    """One label a line, in the order of the model's outputs."""
    try:
        with path.open("rb") as file:
            content = file.read(MAX_LABELS_BYTES + 1)
    except OSError as error:
        raise ModelError(
            f"Cannot read {path}: {error.strerror}. It must list the model's labels, one a line."
        ) from None
    if len(content) > MAX_LABELS_BYTES:
        raise ModelError(f"{path} is too big for a list of labels; the limit is 1 MB.")
    text = content.decode(json.detect_encoding(content), "replace")
    for number, line in enumerate(text.splitlines(), 1):
        if "\N{REPLACEMENT CHARACTER}" in line:
            raise ModelError(f"Line {number} of {path} is not UTF-8 text. Save the file as UTF-8.")
    labels = [line.strip() for line in text.strip().splitlines()]
    if not labels or not all(labels):
        raise ModelError(f"{path} must list the model's labels, one a line, with no empty lines.")
    return labels


# The notes that Ultralytics' exporters leave in a model's file, read without loading the model.


def embedded_manifest(model: Path) -> Manifest:
    """The labels and the family that the notes give. Notes that make no sense give none."""
    notes = embedded_notes(model)
    names = _literal(notes.get("names"))
    fields: dict[str, Any] = {"labels": list(names.values()) if isinstance(names, dict) else names}
    if notes.get("task") == "classify":
        fields |= {"family": "classifier", "std": [255]}
    elif notes.get("task") in ("segment", "pose", "obb"):
        raise ModelError(f"{model} was made for the task {notes['task']}, not to detect boxes.")
    elif version := re.search(r"YOLO(v8|11|v10|26)", str(notes.get("description"))):
        fields["family"] = f"yolo{version[1]}"
    try:
        return msgspec.convert({key: value for key, value in fields.items() if value}, Manifest)
    except msgspec.ValidationError:
        return Manifest()


def embedded_notes(model: Path) -> dict[str, Any]:
    try:
        if model.suffix.lower() == ".onnx":
            return _onnx_notes(model)
        return _tflite_notes(model) if model.suffix.lower() == ".tflite" else {}
    except Exception:  # most files have none, and loading a damaged one will say what is wrong
        return {}


def _onnx_notes(model: Path) -> dict[str, Any]:
    with model.open("rb") as file:
        entries = [
            file.read(length)
            for number, length in _fields(file)
            if number == METADATA_PROPS and length <= MAX_NOTE_BYTES
        ]
    notes = {}
    for entry in map(io.BytesIO, entries):
        texts = {number: entry.read(length).decode() for number, length in _fields(entry)}
        notes[texts[1]] = texts.get(2, "")
    return notes


def _fields(message: BinaryIO) -> Iterator[tuple[int, int]]:
    """The number and length of each text or message, with the stream at its start.

    The onnx package is large, and would read every weight.
    """
    while key := _varint(message):
        length = _varint(message)
        if key & 7 == LENGTH_DELIMITED:
            end = message.tell() + length
            yield key >> 3, length
            message.seek(end)
        elif key & 7:
            raise ValueError("not an ONNX model")


def _varint(message: BinaryIO) -> int:
    value = 0
    for shift in range(0, 70, 7):
        byte = int.from_bytes(message.read(1), "little")
        value |= (byte & 0x7F) << shift
        if byte < 0x80:
            return value
    raise ValueError("not an ONNX model")


def _tflite_notes(model: Path) -> dict[str, Any]:
    """They are in a ZIP archive at the file's end, as JSON or as a Python literal."""
    with zipfile.ZipFile(model) as archive:
        names = archive.namelist()
        with archive.open("metadata.json" if "metadata.json" in names else names[0]) as file:
            text = file.read(MAX_NOTE_BYTES).decode()
    return dict(_literal(text) or json.loads(text))


def _literal(note: Any) -> Any:
    try:
        return ast.literal_eval(note) if isinstance(note, str) else note
    except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        return None
