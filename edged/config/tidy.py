"""Bring a config that has the right types into the one form that the rest of edged sees."""

import re
import zoneinfo
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import TypeVar

from msgspec.structs import replace

from edged.config.camera import Camera
from edged.config.chain import tidy_chain, tidy_gate
from edged.config.decoder import tidy_decoder
from edged.config.mistakes import Mistake, at, shown, suggest
from edged.config.perception import MOTION_DETECTOR, ClassifierConfig, DetectorConfig
from edged.config.rules import Rule
from edged.config.schema import Config
from edged.config.sources import read_fingerprint, split_login, tls_address

Model = TypeVar("Model", DetectorConfig, ClassifierConfig)


def tidy(config: Config, folder: Path) -> Config:
    cameras = {}
    for name, camera in config.cameras.items():
        with at("cameras", name):
            cameras[name] = _camera(camera, config, folder)
    classifiers = {}
    for name, classifier in config.classifiers.items():
        with at("classifiers", name):
            classifiers[name] = _model(classifier, [ClassifierConfig().model], folder)
    detector = tidy_detector(config.detector, folder)
    timezone = _timezone(config.timezone)
    return replace(
        config, cameras=cameras, timezone=timezone, detector=detector, classifiers=classifiers
    )


def tidy_detector(detector: DetectorConfig, folder: Path) -> DetectorConfig:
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
    camera = _with_tidy_certificate(camera)
    with at("decoder"):
        decoder = tidy_decoder(camera.decoder, folder)
    rules = []
    for index, rule in enumerate(camera.rules):
        with at("rules", index):
            rules.append(_rule(rule, config))
    with at("gate"):
        gate = tidy_gate(camera.gate, folder)
    return replace(camera, gate=gate, decoder=decoder, rules=rules)


def _with_tidy_certificate(camera: Camera) -> Camera:
    """A key that could have no effect would only look like protection."""
    hint = "Only rtsps, https and rtmps have certificates."
    if camera.ca and not (tls_address(camera.source) or tls_address(camera.clip_source or "")):
        raise Mistake("this camera's streams have no certificate", hint, keys=["ca"])
    if camera.fingerprint is None:
        return camera
    if not tls_address(camera.source):
        raise Mistake("this camera's `source` has no certificate", hint, keys=["fingerprint"])
    try:
        return replace(camera, fingerprint=read_fingerprint(camera.fingerprint))
    except ValueError as error:
        raise Mistake(str(error), keys=["fingerprint"]) from None


def _without_login(camera: Camera, url_key: str, *login_keys: str) -> Camera:
    """Move a URL's user name and password to keys of their own."""
    url, *login = split_login(getattr(camera, url_key))
    changes: dict[str, str | None] = {url_key: url}
    for key, in_url in zip(login_keys, login, strict=True):
        given = getattr(camera, key)
        if in_url and given not in (None, in_url):
            raise Mistake(f"the URL has a different {key}", "Keep one of the two.", keys=[key])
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
        raise Mistake("an attribute is given twice", keys=["attributes"])
    rule = replace(rule, labels=_labels(rule.labels), attributes=attributes)
    if values := rule.by_label:
        labels = _labels(values)
        if len(labels) < len(values):
            raise Mistake("a label is given twice", keys=[rule.per_label])
        rule = replace(rule, **{rule.per_label: dict(zip(labels, values.values(), strict=True))})
    if rule.schedule:
        with at("schedule"):
            timezone = _timezone(rule.schedule.timezone)
        rule = replace(rule, schedule=replace(rule.schedule, timezone=timezone))
    return rule


def _model(section: Model, built_in: list[str], folder: Path) -> Model:
    return replace(tidy_chain(section, built_in, folder), labels=_labels(section.labels))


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
    raise Mistake(
        f"{shown(name)} is not a time zone",
        f"Did you mean '{with_city[0]}'?" if with_city else suggest(name, zones),
        keys=["timezone"],
    )


@cache
def _timezones() -> dict[str, str]:
    return {zone.lower(): zone for zone in sorted(zoneinfo.available_timezones())}
