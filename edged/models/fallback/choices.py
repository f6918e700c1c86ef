"""Turns a section of the config into the models and backends to try, best first."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from edged.config.models import (
    AUTO,
    BY_SUFFIX,
    CPU,
    MOTION_DETECTOR,
    OPENCL,
    RKNN,
    TENSORRT,
    ClassifierConfig,
    Fallback,
    ModelConfig,
    runs,
)
from edged.core.errors import ModelError
from edged.models.backends import opening, rknn, split
from edged.models.backends.session import Placement
from edged.models.catalogue import PUBLISHED
from edged.models.manifest import read_manifest
from edged.models.store import writable_cache

_CANVAS = re.compile(r"-(\d+)x(\d+)$")


@dataclass(frozen=True)
class Choice:
    """One model on one backend."""

    model: str
    """A built-in model, or one file."""
    placement: Placement
    source: str
    """What the config names: the same, or the built-in model or folder that the file is from."""
    smaller: tuple[str, ...] = ()
    """The files of the same model for smaller canvases."""

    def __str__(self) -> str:
        if self.model == MOTION_DETECTOR:
            return self.model
        return f"{Path(self.model).name} on {self.placement.backend}"


def choices(section: ModelConfig, model_dir: Path | None, replica: int = 0) -> list[Choice]:
    """At least one. It imports runtimes, to leave out of `auto` those that are not installed."""
    first = Fallback(
        model=section.model, backend=section.backend, backend_options=section.backend_options
    )
    found: list[Choice] = []
    for step in (first, *section.fallback):
        options = step.backend_options
        for (model, *smaller), backend in _ways(step, section, model_dir):
            cache = writable_cache() if backend in (TENSORRT, OPENCL) else None
            placement = Placement(backend, section.threads, replica, options, cache)
            if not any((each.model, each.placement) == (model, placement) for each in found):
                found.append(Choice(model, placement, step.model, tuple(smaller)))
            options = {}  # they are in one runtime's words
    return found


def model_file(section: ModelConfig) -> str:
    """The section's model; for a folder, a file in it that can speak for the others."""
    if section.model in (*PUBLISHED, MOTION_DETECTOR) or not os.path.isdir(section.model):  # noqa: PTH112
        return section.model
    return _in_folder(Path(section.model), section)[0][0]


def _ways(
    step: Fallback, section: ModelConfig, model_dir: Path | None
) -> list[tuple[list[str], str]]:
    """Each is a model's files, largest canvas first, and a backend."""
    if step.model == MOTION_DETECTOR:
        return [([step.model], CPU)]
    if step.model in PUBLISHED:
        models = _of_published(step, model_dir)
    elif os.path.isdir(step.model):  # noqa: PTH112  (Path's raises for a closed folder)
        models = _in_folder(Path(step.model), section)
    else:
        models = [[step.model]]
    suited = [files for files in models if runs(step.backend, _suffix(files[0]))]
    if not suited and step.backend != AUTO:
        # Loading this will fail and name what is missing, and the chain can go on.
        suffix = [each for each in BY_SUFFIX if runs(step.backend, each)][-1]
        folder, name = (model_dir, step.model) if step.model in PUBLISHED else (step.model, "model")
        return [([str(Path(folder or "", name + suffix))], step.backend)]
    ways = [
        (files, backend)
        for files in suited or models
        for backend in opening.candidates(step.backend, _suffix(files[0]))
    ]
    return [way for way in ways if len(ways) == 1 or _is_expected(way[1])] or ways[:1]


def _is_expected(backend: str) -> bool:
    """On a Rockchip board, a model for its NPU is meant to run there, so a fall is reported."""
    if backend == RKNN and rknn.is_rockchip():
        return True
    return opening.why_not_installed(backend) is None


def _suffix(model: str) -> str:
    """A built-in model, or a kind of file that edged prepares, runs as ONNX."""
    suffix = Path(model).suffix.lower()
    if suffix == split.SUFFIX:
        suffix = split.device_suffix(Path(model))
    return suffix if suffix in BY_SUFFIX else ".onnx"


def _of_published(step: Fallback, model_dir: Path | None) -> list[list[str]]:
    """Its conversions in the model folder, where they suit the backend; then itself."""
    backend = RKNN if step.backend == AUTO else step.backend
    files = _model_files(model_dir)
    converted = [
        path
        for path in files
        if _CANVAS.sub("", path.stem) == step.model
        and path.suffix.lower() != ".onnx"
        and backend in BY_SUFFIX[path.suffix.lower()]
    ]
    quantised = Path(model_dir or "", f"{step.model}-int8.onnx")
    if quantised in files and opening.means_cpu(step.backend):
        converted.append(quantised)
    return [*_grouped(converted), [step.model]]


def _in_folder(folder: Path, section: ModelConfig) -> list[list[str]]:
    """A folder may hold a detector, a classifier and their parts. Manifests tell them apart."""
    classifies = isinstance(section, ClassifierConfig)
    files = [
        path
        for path in _model_files(folder)
        if (manifest := read_manifest(path)) and (manifest.family == "classifier") == classifies
    ]
    if not files:
        raise ModelError(
            f"The folder {folder} holds no {'classifier' if classifies else 'detector'} with a "
            "manifest. Name a model's file, or a folder that `edged models convert` made."
        )
    return _grouped(files)


def _model_files(folder: Path | None) -> list[Path]:
    try:
        paths = sorted(folder.iterdir()) if folder else []
    except OSError:
        return []
    visible = (path for path in paths if not path.name.startswith("."))
    return [path for path in visible if path.suffix.lower() in BY_SUFFIX]


def _grouped(files: list[Path]) -> list[list[str]]:
    """Files whose names differ only in -WIDTHxHEIGHT are one model. The best kind comes first."""
    kinds = list(BY_SUFFIX)
    groups: dict[tuple[int, str], list[str]] = {}
    for path in sorted(files, key=_canvas_area, reverse=True):
        key = kinds.index(path.suffix.lower()), _CANVAS.sub("", path.stem)
        groups.setdefault(key, []).append(str(path))
    return [groups[key] for key in sorted(groups)]


def _canvas_area(path: Path) -> int:
    sides = _CANVAS.search(path.stem)
    return int(sides[1]) * int(sides[2]) if sides else 0
