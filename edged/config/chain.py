"""Tidies the model, the backend and the fallbacks of a detector or classifier."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TypeVar

from msgspec.structs import replace

from edged.config import backends
from edged.config.gate import GateConfig
from edged.config.mistakes import Keys, Mistake, at, shown, suggest
from edged.config.perception import (
    HEAD_SUFFIX,
    MOTION_DETECTOR,
    ClassifierConfig,
    Fallback,
    ModelConfig,
)
from edged.config.scalars import folded
from edged.config.schema import Config
from edged.config.sources import absolute_path

Model = TypeVar("Model", bound=ModelConfig)

# By spelling alone, the nearest backend to the first two is `cpu`.
DEVICES = {
    "npu": "A Rockchip NPU is `rknn`.",
    "gpu": "An NVIDIA GPU is `tensorrt` or `cuda`.",
    "coral": "A Coral is `tflite`, with `backend_options: {delegate: libedgetpu.so.1}`.",
}


def tidy_chain(section: Model, built_in: list[str], folder: Path) -> Model:
    """Afterwards every fallback names its model, and every path is absolute."""
    model = _model(section.model, built_in, folder)
    backend = _backend(section.backend, model)
    fallbacks: list[Fallback] = []
    for index, fallback in enumerate(section.fallback):
        with at("fallback", index):
            if (fallbacks[-1].model if fallbacks else model) == MOTION_DETECTOR:
                raise Mistake("nothing can follow `motion`, which never fails", "Put it last.")
            fallbacks.append(_fallback(fallback, model, built_in, folder))
    return replace(section, model=model, backend=backend, fallback=fallbacks)


def model_steps(config: Config) -> Iterator[tuple[Keys, ModelConfig | Fallback]]:
    """The detector, the classifiers and all their fallbacks, each with the keys that lead to it."""
    sections: dict[Keys, ModelConfig] = {("detector",): config.detector}
    sections |= {("classifiers", name): each for name, each in config.classifiers.items()}
    for keys, section in sections.items():
        yield keys, section
        yield from (((*keys, "fallback", n), step) for n, step in enumerate(section.fallback))


def tidy_gate(gate: GateConfig, folder: Path) -> GateConfig:
    if gate.model is None:
        if gate != gate.unlearned():
            raise Mistake("these settings are for a learned gate, but there is no `model`")
        return gate
    model = absolute_path(gate.model, folder)
    if Path(model).suffix.lower() not in backends.BY_SUFFIX:
        raise Mistake(
            f"{shown(gate.model)} is not the path of an .onnx, .tflite or .rknn file",
            "`edged train --gate` makes one.",
            keys=["model"],
        )
    return replace(gate, model=model, backend=_backend(gate.backend, model))


def _fallback(written: Fallback, first: str, built_in: list[str], folder: Path) -> Fallback:
    # A lone word arrives as the model, though it may be a backend.
    if written.backend == backends.AUTO and _backend_named(written.model):
        written = replace(written, model="", backend=written.model)
    model = _model(written.model, built_in, folder, backends.NAMES) if written.model else first
    return replace(written, model=model, backend=_backend(written.backend, model))


def _model(written: str, built_in: list[str], folder: Path, others: Sequence[str] = ()) -> str:
    if name := {folded(name): name for name in built_in}.get(folded(written)):
        return name
    path = absolute_path(written, folder)
    if Path(path).suffix.lower() == HEAD_SUFFIX and ClassifierConfig().model in built_in:
        return path
    if Path(path).suffix.lower() in backends.BY_SUFFIX or (written and os.path.isdir(path)):  # noqa: PTH112
        return path
    raise Mistake(
        f"{shown(written)} is neither a built-in model nor the path of an .onnx, .tflite or "
        ".rknn file or of a folder",
        DEVICES.get(folded(written)) or suggest(written, [*built_in, *others]),
        keys=["model"],
    )


def _backend(written: str, model: str) -> str:
    backend = _backend_named(written)
    if backend is None:
        hint = DEVICES.get(folded(written)) or suggest(written, [backends.AUTO, *backends.NAMES])
        raise Mistake(f"{shown(written)} is not a backend", hint, keys=["backend"])
    suffix = Path(model).suffix.lower()
    if suffix in backends.BY_SUFFIX and not backends.runs(backend, suffix):
        raise Mistake(
            f"the backend {backend} cannot run {Path(model).name}",
            "Name a model that it can run, or the folder that `edged models convert` makes.",
            keys=["backend"],
        )
    return backend


def _backend_named(written: str) -> str | None:
    if written.lower().endswith(backends.PROVIDER_SUFFIX.lower()):
        stem = written[: -len(backends.PROVIDER_SUFFIX)]
        known = (backends.CPU, backends.CUDA, backends.TENSORRT)
        return stem.lower() if stem.lower() in known else stem + backends.PROVIDER_SUFFIX
    names = {folded(name): name for name in (backends.AUTO, *backends.NAMES)}
    return names.get(folded(written))
