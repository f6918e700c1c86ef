"""Bring a config that has the right types into the one form that the rest of edged sees."""

import os
import re
import zoneinfo
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import TypeVar

from msgspec.structs import replace

from edged.config import models
from edged.config.camera import Camera, GateConfig, normalise_decoder
from edged.config.models import (
    HEAD_SUFFIX,
    MOTION_DETECTOR,
    ClassifierConfig,
    DetectorConfig,
    Fallback,
    ModelConfig,
)
from edged.config.outputs import EventFilter
from edged.config.problems import ConfigProblem, Keys, at, shown, suggest
from edged.config.rules import Rule, Schedule, rule_types
from edged.config.scalars import folded
from edged.config.schema import Config
from edged.config.sources import absolute_path, read_fingerprint, split_login, tls_address
from edged.core.events import RECOVERIES, TROUBLES

Chained = TypeVar("Chained", bound=ModelConfig)

# By spelling alone, the nearest backend to the first two is `cpu`.
DEVICES = {
    "npu": "A Rockchip NPU is `rknn`.",
    "gpu": "An NVIDIA GPU is `tensorrt` or `cuda`.",
    "coral": "A Coral is `tflite`, with `backend_options: {delegate: libedgetpu.so.1}`.",
}

Filter = TypeVar("Filter", bound=EventFilter)
Model = TypeVar("Model", DetectorConfig, ClassifierConfig)


# The model, the backend and the fallbacks of a detector or classifier.


def normalise_chain(section: Chained, built_in: list[str], folder: Path) -> Chained:
    """Afterwards every fallback names its model, and every path is absolute."""
    model = _choice(section.model, built_in, folder)
    backend = _backend(section.backend, model)
    fallbacks: list[Fallback] = []
    for index, fallback in enumerate(section.fallback):
        with at("fallback", index):
            if (fallbacks[-1].model if fallbacks else model) == MOTION_DETECTOR:
                raise ConfigProblem(
                    "nothing can follow `motion`, which never fails", "Put it last."
                )
            fallbacks.append(_fallback(fallback, model, built_in, folder))
    return replace(section, model=model, backend=backend, fallback=fallbacks)


def model_steps(config: Config) -> Iterator[tuple[Keys, ModelConfig | Fallback]]:
    """The detector, the classifiers and all their fallbacks, each with the keys that lead to it."""
    sections: dict[Keys, ModelConfig] = {("detector",): config.detector}
    sections |= {("classifiers", name): each for name, each in config.classifiers.items()}
    for keys, section in sections.items():
        yield keys, section
        yield from (((*keys, "fallback", n), step) for n, step in enumerate(section.fallback))


def normalise_gate(gate: GateConfig, folder: Path) -> GateConfig:
    if gate.model is None:
        if gate != gate.unlearned():
            raise ConfigProblem("these settings are for a learned gate, but there is no `model`")
        return gate
    model = absolute_path(gate.model, folder)
    if Path(model).suffix.lower() not in models.BY_SUFFIX:
        raise ConfigProblem(
            f"{shown(gate.model)} is not the path of an .onnx, .tflite or .rknn file",
            "`edged train --gate` makes one.",
            keys=["model"],
        )
    return replace(gate, model=model, backend=_backend(gate.backend, model))


def _fallback(written: Fallback, first: str, built_in: list[str], folder: Path) -> Fallback:
    # A lone word arrives as the model, though it may be a backend.
    if written.backend == models.AUTO and _backend_named(written.model):
        written = replace(written, model="", backend=written.model)
    model = _choice(written.model, built_in, folder, models.NAMES) if written.model else first
    return replace(written, model=model, backend=_backend(written.backend, model))


def _choice(written: str, built_in: list[str], folder: Path, others: Sequence[str] = ()) -> str:
    if name := {folded(name): name for name in built_in}.get(folded(written)):
        return name
    path = absolute_path(written, folder)
    if Path(path).suffix.lower() == HEAD_SUFFIX and ClassifierConfig().model in built_in:
        return path
    if Path(path).suffix.lower() in models.BY_SUFFIX or (written and os.path.isdir(path)):  # noqa: PTH112
        return path
    raise ConfigProblem(
        f"{shown(written)} is neither a built-in model nor the path of an .onnx, .tflite or "
        ".rknn file or of a folder",
        DEVICES.get(folded(written)) or suggest(written, [*built_in, *others]),
        keys=["model"],
    )


def _backend(written: str, model: str) -> str:
    backend = _backend_named(written)
    if backend is None:
        hint = DEVICES.get(folded(written)) or suggest(written, [models.AUTO, *models.NAMES])
        raise ConfigProblem(f"{shown(written)} is not a backend", hint, keys=["backend"])
    suffix = Path(model).suffix.lower()
    if suffix in models.BY_SUFFIX and not models.runs(backend, suffix):
        raise ConfigProblem(
            f"the backend {backend} cannot run {Path(model).name}",
            "Name a model that it can run, or the folder that `edged models convert` makes.",
            keys=["backend"],
        )
    return backend


def _backend_named(written: str) -> str | None:
    if written.lower().endswith(models.PROVIDER_SUFFIX.lower()):
        stem = written[: -len(models.PROVIDER_SUFFIX)]
        known = (models.CPU, models.CUDA, models.TENSORRT)
        return stem.lower() if stem.lower() in known else stem + models.PROVIDER_SUFFIX
    names = {folded(name): name for name in (models.AUTO, *models.NAMES)}
    return names.get(folded(written))


def normalise(config: Config, folder: Path) -> Config:
    cameras = {}
    for name, camera in config.cameras.items():
        with at("cameras", name):
            cameras[name] = _camera(camera, config, folder)
    classifiers = {}
    for name, classifier in config.classifiers.items():
        with at("classifiers", name):
            classifiers[name] = _model(classifier, [ClassifierConfig().model], folder)
    detector = normalise_detector(config.detector, folder)
    timezone = _timezone(config.timezone)
    config = replace(
        config,
        notify=_filters("notify", config.notify),
        actions=_filters("actions", config.actions),
    )
    return replace(
        config, cameras=cameras, timezone=timezone, detector=detector, classifiers=classifiers
    )


def normalise_detector(detector: DetectorConfig, folder: Path) -> DetectorConfig:
    with at("detector"):
        return _model(detector, [DetectorConfig().model, MOTION_DETECTOR], folder)


def _camera(camera: Camera, config: Config, folder: Path) -> Camera:
    camera = _without_login(camera, "source", "username", "password")
    if camera.clip_source:
        camera = _without_login(camera, "clip_source", "clip_username", "clip_password")
        same_host = _host(camera.clip_source or "") == _host(camera.source)
        if same_host and camera.clip_username is None:
            password = camera.clip_password or camera.password
            camera = replace(camera, clip_username=camera.username, clip_password=password)
    camera = _with_checked_certificate(camera)
    with at("decoder"):
        decoder = normalise_decoder(camera.decoder, folder)
    rules = []
    for index, rule in enumerate(camera.rules):
        with at("rules", index):
            rules.append(_rule(rule, config))
    with at("gate"):
        gate = normalise_gate(camera.gate, folder)
    return replace(camera, gate=gate, decoder=decoder, rules=rules)


def _with_checked_certificate(camera: Camera) -> Camera:
    """A key that could have no effect would only look like protection."""
    hint = "Only rtsps, https and rtmps have certificates."
    if camera.ca and not (tls_address(camera.source) or tls_address(camera.clip_source or "")):
        raise ConfigProblem("this camera's streams have no certificate", hint, keys=["ca"])
    if camera.fingerprint is None:
        return camera
    if not tls_address(camera.source):
        raise ConfigProblem("this camera's `source` has no certificate", hint, keys=["fingerprint"])
    try:
        return replace(camera, fingerprint=read_fingerprint(camera.fingerprint))
    except ValueError as error:
        raise ConfigProblem(str(error), keys=["fingerprint"]) from None


def _without_login(camera: Camera, url_key: str, *login_keys: str) -> Camera:
    """Move a URL's user name and password to keys of their own."""
    url, *login = split_login(getattr(camera, url_key))
    changes: dict[str, str | None] = {url_key: url}
    for key, in_url in zip(login_keys, login, strict=True):
        given = getattr(camera, key)
        if in_url and given not in (None, in_url):
            raise ConfigProblem(
                f"the URL has a different {key}", "Keep one of the two.", keys=[key]
            )
        changes[key] = in_url if given is None else given
    return replace(camera, **changes)


def _host(url: str) -> str:
    address = re.split("[/?]", url.partition("://")[2])[0]
    return re.sub(r":\d+$", "", address).lower()


def _rule(rule: Rule, config: Config) -> Rule:
    classifiers = {name.casefold(): name for name in config.classifiers}
    attributes = {
        name if name in config.classifiers else classifiers.get(name.casefold(), name): values
        for name, values in rule.attributes.items()
    }
    if len(attributes) < len(rule.attributes):
        raise ConfigProblem("an attribute is given twice", keys=["attributes"])
    rule = replace(rule, labels=_labels(rule.labels), attributes=attributes)
    if values := rule.by_label:
        labels = _labels(values)
        if len(labels) < len(values):
            raise ConfigProblem("a label is given twice", keys=[rule.per_label])
        rule = replace(rule, **{rule.per_label: dict(zip(labels, values.values(), strict=True))})
    return replace(rule, schedule=_schedule(rule.schedule))


def _schedule(schedule: Schedule | None) -> Schedule | None:
    with at("schedule"):
        return schedule and replace(schedule, timezone=_timezone(schedule.timezone))


def _filters(key: str, sections: dict[str, Filter]) -> dict[str, Filter]:
    normalised = {}
    for name, section in sections.items():
        with at(key, name):
            schedule = _schedule(section.schedule)
        types = [_event_type(kind) for kind in section.types]
        normalised[name] = replace(
            section, labels=_labels(section.labels), types=types, schedule=schedule
        )
    return normalised


def _event_type(written: str) -> str:
    """Any other may be from a user's own stage."""
    known = {folded(kind): kind for kind in (*rule_types(), *TROUBLES, *RECOVERIES)}
    kind = known.get(folded(written), written)
    return RECOVERIES.get(kind, kind)


def _model(section: Model, built_in: list[str], folder: Path) -> Model:
    return replace(normalise_chain(section, built_in, folder), labels=_labels(section.labels))


def _labels(labels: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(" ".join(label.lower().split()) for label in labels))


def _timezone(name: str | None) -> str | None:
    if name is None:
        return None
    wanted = name.strip().lower().replace(" ", "_")
    if zone := _timezones().get(wanted):
        return zone
    zones = _timezones().values()
    with_city = [zone for zone in zones if zone.lower().endswith(f"/{wanted}")]
    raise ConfigProblem(
        f"{shown(name)} is not a time zone",
        f"Did you mean '{with_city[0]}'?" if with_city else suggest(name, zones),
        keys=["timezone"],
    )


@cache
def _timezones() -> dict[str, str]:
    return {zone.lower(): zone for zone in sorted(zoneinfo.available_timezones())}
