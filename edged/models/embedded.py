"""The notes that Ultralytics' exporters leave in a model's file, read without loading the model."""

import ast
import io
import json
import re
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

import msgspec

from edged.errors import ModelError
from edged.models.manifest import Manifest
from edged.units import MB

MAX_NOTE_BYTES = MB
METADATA_PROPS = 14  # the field of ONNX's ModelProto
LENGTH_DELIMITED = 2  # protobuf's wire type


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
