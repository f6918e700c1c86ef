"""One prepared model on disk.

An entry is a folder named after the source's content, the recipe and the runtime. It appears whole,
by a rename, and never changes. Only a builder writes one, while its parent holds the cache's lock.
"""

import hashlib
import shutil
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import msgspec
import numpy as np

from edged.core import linux
from edged.models.backends.onnx_runtime import runtime_identity
from edged.models.backends.session import Floats, Placement
from edged.models.manifest import Manifest
from edged.models.picture_model import PictureModel, agrees, open_to_examine
from edged.models.store import content_digest

FORMAT_VERSION = 6  # raise it whenever a builder's output changes
CONTENTS = "manifest.json"
MODEL = "model.onnx"
EXPECTED = "expected.npy"
READS_PIXELS = Manifest(colours="bgr")


class Recipe(msgspec.Struct, frozen=True):
    """What to make of a model."""

    family: Literal["yolox", "resnet"]
    model: str
    """A published model's name, or a path."""
    class_count: int
    classes: tuple[int, ...] = ()
    """The classes to keep, for a detector."""
    for_cpu: bool = True
    """Only there is ResNet-18 quantised: TensorRT refuses its zero points; CUDA gains nothing."""


@dataclass(frozen=True)
class PreparedModel:
    """A model that reads pixels, and what it must make of the known picture of `size`."""

    model: bytes
    size: tuple[int, int]
    expected: Floats
    tolerance: float


class EntryIndex(msgspec.Struct):
    version: int
    size: tuple[int, int]
    tolerance: float
    checksums: dict[str, int]


def open_entry(entry: Path, placement: Placement) -> PictureModel:
    """Load it on the CPU. Raises if the entry is damaged."""
    contents = msgspec.json.decode((entry / CONTENTS).read_bytes(), type=EntryIndex)
    if _checksums(entry) != contents.checksums:
        raise ValueError("its files have changed")
    model = open_to_examine(entry / MODEL, READS_PIXELS, placement, contents.size)
    if not agrees(model.known[0], np.load(entry / EXPECTED), contents.tolerance):
        raise RuntimeError("the model no longer gives the known result for the known picture")
    linux.trim_heap()  # building a session frees about as much as it keeps
    return model


def entry_name(recipe: Recipe, source: Path) -> Path:
    """The entry's place within a cache."""
    by_content = msgspec.structs.replace(recipe, model=content_digest(source))
    identity = msgspec.json.encode((FORMAT_VERSION, runtime_identity(), by_content))
    return Path("prepared", f"{recipe.family}-{hashlib.sha256(identity).hexdigest()[:20]}")


def write_entry(built: PreparedModel, entry: Path) -> None:
    draft = entry.with_name(".draft")
    shutil.rmtree(draft, ignore_errors=True)
    try:
        draft.mkdir(parents=True)
        (draft / MODEL).write_bytes(built.model)
        np.save(draft / EXPECTED, built.expected)
        contents = EntryIndex(FORMAT_VERSION, built.size, built.tolerance, _checksums(draft))
        (draft / CONTENTS).write_bytes(msgspec.json.encode(contents))
        shutil.rmtree(entry, ignore_errors=True)
        draft.rename(entry)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _checksums(entry: Path) -> dict[str, int]:
    """These catch decay and a write cut short by a power failure, at a gigabyte a second."""
    return {name: zlib.crc32((entry / name).read_bytes()) for name in (MODEL, EXPECTED)}
