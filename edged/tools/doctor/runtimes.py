"""The inference runtimes, and the config's models on them."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Protocol

from edged.config import models
from edged.config.models import MOTION_DETECTOR, ModelConfig
from edged.config.schema import Config
from edged.core.errors import EdgedError
from edged.models import store
from edged.models.backends import rknn
from edged.models.backends.opening import candidates, examine
from edged.models.backends.session import Placement
from edged.models.catalogue import PUBLISHED, YOLOX_NANO
from edged.models.classifying.assignments import assign, named_classifiers, passes, shared_settings
from edged.models.classifying.classifiers import GateClassifier, load_group
from edged.models.download import why_unreachable
from edged.models.fallback.choices import Choice, choices
from edged.models.fallback.detectors import load_detectors
from edged.tools.doctor.machine import Finding, failure, installed, ok, warning

ONNX_BUILDS = ("onnxruntime", "onnxruntime-gpu")


class _Loaded(Protocol):
    def close(self) -> None: ...


def check_runtimes() -> Iterator[Finding]:
    builds = [f"{name} {version}" for name in ONNX_BUILDS if (version := installed(name))]
    if len(builds) > 1:
        mend = f"Run `pip uninstall {' '.join(ONNX_BUILDS)}`, and install only the one you want."
        yield failure("onnxruntime", f"{' and '.join(builds)} overwrite each other", mend)
    for found in map(examine, models.NAMES):
        subject = f"backend {found.backend}"
        if found.works:
            build = (
                f" with {builds[0]}"
                if builds and found.backend not in (models.TFLITE, models.OPENCL)
                else ""
            )
            yield ok(subject, f"ran a test model{build}")
        elif found.works is None:
            yield ok(subject, "installed; only a converted model can try it")
        elif found.installed or found.backend == models.CPU:
            yield warning(subject, "it does not work", found.cause)


def check_default_model(model: str | None, folder: Path | None) -> Iterator[Finding]:
    """Without a config, the detector is the one that `edged run SOURCE` would need."""
    model = model or YOLOX_NANO
    if model in PUBLISHED and not store.find(model, folder):
        yield _absent("detector", model, needed=True)


def check_models(config: Config) -> Iterator[Finding]:
    folder = config.model_folder
    load = partial(
        load_detectors, config=config.detector, labels=config.known_labels, model_dir=folder
    )
    yield from _chain("detector", config.detector, folder, load, needed=True)
    for names in passes(config):
        if assign(config, names):
            named = named_classifiers(config, names)
            group = partial(load_group, classifiers=named, model_dir=folder)
            settings = shared_settings(named.values())
            yield from _chain(
                f"classifier {', '.join(names)}", settings, folder, group, needed=False
            )
    for name, camera in config.cameras.items():
        if model := camera.gate.model:
            backend = candidates(camera.gate.backend, Path(model).suffix.lower())[0]
            classifier = partial(GateClassifier, model, camera.gate.wake_on, Placement(backend))
            yield _tried(f"gate of {name}", f"{Path(model).name} on {backend}", backend, classifier)


def _absent(subject: str, model: str, *, needed: bool) -> Finding:
    """`needed` says that no camera is watched without it."""
    published, detail = PUBLISHED[model], f"{model} has not been downloaded"
    if needed and (cause := why_unreachable(published.url)):
        mend = (
            f"No camera is watched without it. Fetch {published.url} on another machine, and save "
            f"it as {published.file} in the folder that `model_dir` or --model-dir names."
        )
        return failure(subject, f"{detail}, and cannot be: {cause}", mend)
    return warning(
        subject, detail, "Run `edged models fetch`, or the first start will need the internet."
    )


def _tried(subject: str, what: str, backend: str, load: Callable[[], _Loaded]) -> Finding:
    if backend in (models.TENSORRT, models.OPENCL):
        return ok(subject, f"{what} was not tried, since it takes minutes to build")
    try:
        load().close()
    except EdgedError as error:
        return failure(subject, f"{what} does not work", str(error))
    return ok(subject, f"{what} works")


def _chain(
    subject: str,
    section: ModelConfig,
    folder: Path | None,
    load: Callable[[Choice], _Loaded],
    *,
    needed: bool,
) -> Iterator[Finding]:
    """Every choice is tried: a fallback that does not work is better found now."""
    try:
        chain = choices(section, folder)
    except EdgedError as error:
        yield failure(subject, "it has no model", str(error))
        return
    absent = [c for c in chain if c.model in PUBLISHED and not store.find(c.model, folder)]
    for choice in chain:
        if choice in absent:
            yield _absent(subject, choice.model, needed=needed and absent == chain)
        else:
            yield _tried(subject, str(choice), choice.placement.backend, partial(load, choice))
    first = chain[0]
    on_the_cpu = first.placement.backend == models.CPU and first.model != MOTION_DETECTOR
    if on_the_cpu and section.backend == models.AUTO and rknn.is_rockchip():
        mend = "Run `edged models convert` on a PC, and name its folder as `model_dir`."
        yield warning(subject, "it has no model for the NPU", mend)
