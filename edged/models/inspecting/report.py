"""All that can be said about a model's file."""

from __future__ import annotations

from pathlib import Path

import msgspec

from edged.errors import ModelError, describe_error
from edged.inference.backend import Signature, Tensor
from edged.models.files.store import MAX_MODEL_BYTES
from edged.models.inspecting.contents import Contents, Port
from edged.models.inspecting.identity import identify
from edged.models.manifest import Manifest


class Report(Contents, kw_only=True):
    file: str
    size_bytes: int
    kind: str | None = None
    class_count: int | None = None
    manifest: Manifest | None = None
    """As edged would use it: what is written, and what it guesses."""
    problem: str | None = None
    """Why edged cannot use the model."""


def inspect_file(path: Path) -> Report:
    """Raises ModelError if the file is damaged. A sound model that edged cannot use is reported."""
    contents = _contents(path)
    fields = msgspec.structs.asdict(contents)
    report = Report(**fields, file=str(path), size_bytes=path.stat().st_size)
    stored = Signature(*(list(map(_tensor, ports)) for ports in (report.inputs, report.outputs)))
    try:
        identity = identify(path, stored if contents.custom_operators else None)
    except ModelError as error:
        report.problem = str(error)
    else:
        report.kind, report.class_count, report.manifest = identity
    return report


def _contents(path: Path) -> Contents:
    if not path.is_file():
        raise ModelError(f"The model {path} does not exist, or is not a file.")
    if path.stat().st_size > MAX_MODEL_BYTES:
        raise ModelError(f"{path} is too big for a model; the limit is 1 GB.")
    if path.suffix.lower() == ".onnx":
        from edged.models.inspecting.onnx_file import read_contents
    elif path.suffix.lower() == ".tflite":
        from edged.models.inspecting.tflite_file import read_contents
    else:
        raise ModelError(
            f"{path} is not named as an .onnx or .tflite file, which are the kinds that can be "
            "inspected. For a converted model, inspect the file that it was made from."
        )
    try:
        return read_contents(path)
    except (ModelError, OSError):
        raise
    except Exception as error:  # damage can trip a parser in any way
        raise ModelError(f"{path} is damaged ({describe_error(error, brief=True)}).") from None


def _tensor(port: Port) -> Tensor:
    return Tensor(port.name, tuple(port.shape), "float32" if port.scale else port.dtype)
