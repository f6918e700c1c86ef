"""What is written about a user's model: in its manifest, its labels file and the model itself."""

import json
import os
from collections.abc import Iterable
from pathlib import Path

from msgspec.structs import replace

from edged.errors import ModelError
from edged.models.embedded import embedded_manifest
from edged.models.manifest import Manifest, read_manifest
from edged.units import MB

MAX_LABELS_BYTES = MB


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
