"""Which changes to a config a running daemon can take."""

from __future__ import annotations

import contextlib

import msgspec

from edged.config.load import LoadedConfig
from edged.config.perception import ModelConfig
from edged.config.schema import Config
from edged.config.web import Web

# These decide which processes exist, which models they hold, or who the node is to the broker.
FIXED_KEYS = (
    "node",
    "mqtt",
    "webhook",
    "model_dir",
    "classifiers",
    "on_failure",
    "restart",
    "stages",
    "graph",
    "subgraphs",
)
FIXED_DETECTOR_KEYS = ModelConfig.__struct_fields__


def without_fixed_changes(running: Config, wanted: LoadedConfig) -> tuple[LoadedConfig, list[str]]:
    """The config that can be applied now, and the keys whose changes need a restart."""
    kept = _differing(running, wanted.config, FIXED_KEYS)
    kept_detector = _differing(running.detector, wanted.config.detector, FIXED_DETECTOR_KEYS)
    detector = msgspec.structs.replace(wanted.config.detector, **kept_detector)
    needs_restart = [*kept, *(f"detector.{key}" for key in kept_detector)]
    web = _web(running.web, wanted.config.web)
    needs_restart += ["web"] * (web != wanted.config.web)
    return wanted.replace(**kept, detector=detector, web=web), needs_restart


def _web(running: Web | None, wanted: Web | None) -> Web | None:
    """The page stays where it listens, and takes the rest: above all, a new password."""
    if running and wanted:
        with contextlib.suppress(ValueError):  # it would be left on the network with no password
            keys = msgspec.structs.asdict(wanted)
            keys.update(host=running.host, port=running.port)
            return Web(**keys)
    return running


def _differing(old: object, new: object, keys: tuple[str, ...]) -> dict[str, object]:
    return {key: getattr(old, key) for key in keys if getattr(old, key) != getattr(new, key)}
