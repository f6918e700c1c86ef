"""The plan: a config checked as far as it can be without opening a camera or a model."""

from __future__ import annotations

import dataclasses
import hashlib
import json
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import asdict, fields

from edged.config.checks import schedules_in
from edged.config.foreign_code import may_import_from
from edged.config.load import LoadedConfig
from edged.config.scalars import zone_of
from edged.config.schema import Config, StageSettings
from edged.config.secrets import masked, redact, secrets_of
from edged.config.values import Section, fixed_settings
from edged.core.errors import describe_error
from edged.core.graph import GraphError, GraphNode, StageGraph, nearest
from edged.core.stage import Stage
from edged.daemon.roles import ROLES
from edged.daemon.wiring import WiredNode, kind_of, load_stage_class, wire
from edged.models.classifying.assignments import classifier_answers
from edged.models.detecting.layouts import detector_labels
from edged.runtime.dispatcher import Dispatcher
from edged.runtime.ring import RingLayout

ENDS = [name for name, role in ROLES.items() if role.graph_end]
"""The graph's fixed ends. They take settings as nodes do, but are not wired."""


@dataclass(frozen=True)
class Policy:
    """How the daemon runs a worker, with the defaults filled in."""

    on_failure: str
    restart: bool
    replicas: int = 1
    frame_timeout: float = 5.0
    start_timeout: float = 1800.0  # a first start may download a model, or build one for minutes
    self_test_interval: float = 60.0

    @property
    def hard_stop(self) -> bool:
        return self.on_failure == "hard_stop"

    @property
    def stops_daemon(self) -> bool:
        return self.hard_stop and not self.restart


@dataclass(frozen=True)
class Plan:
    config: Config
    graph: StageGraph
    stage_names: dict[str, str]
    """Each node's stage, as the config names it."""
    policies: dict[str, Policy]
    """By node, and for the two ends."""
    layouts: dict[str, RingLayout]
    path: Path | None
    """The config file, if there is one."""

    @cached_property
    def config_hash(self) -> str:
        """Of the settings in force, whatever their spelling. No secret goes into it."""
        settings = json.dumps(masked("", msgspec.to_builtins(self.config)), ensure_ascii=False)
        return hashlib.sha256(redact(settings, secrets_of(self.config)).encode()).hexdigest()[:12]

    def kind(self, node: str) -> str:
        return kind_of(self.stage_names[node])

    def dispatcher(self, *, live: bool, **callbacks: Any) -> Dispatcher:
        dispatcher = Dispatcher(self.graph, live=live, **callbacks)
        for name, camera in self.config.cameras.items():
            dispatcher.add_camera(name, camera.slots, camera.priority)
        return dispatcher


def make_plan(loaded: LoadedConfig) -> Plan:
    config = loaded.config
    _check_encodable(loaded)
    _check_sun_hours(loaded)
    loaded.check_labels(detector_labels(config.detector))
    loaded.check_attributes(
        {name: classifier_answers(each) for name, each in config.classifiers.items()}
    )
    folder = loaded.path.resolve().parent if config.graph and loaded.path else None
    if folder and str(folder) not in sys.path and may_import_from(folder):
        sys.path.append(str(folder))  # for stages kept beside the config
    wired = {node.name: node for node in wire(loaded)}
    policies = _policies(loaded, wired)
    try:
        graph = StageGraph(_node(node, policies[node.name]) for node in wired.values())
        areas = {name: _shared_bytes(node, config) for name, node in graph.nodes.items()}
    except GraphError as error:
        raise loaded.error(wired[error.node].keys, str(error), error.suggestion) from None
    stage_names = {name: node.stage for name, node in wired.items()}
    layouts = {
        name: RingLayout.plan(camera.slots, camera.max_size, areas)
        for name, camera in config.cameras.items()
    }
    return Plan(config, graph, stage_names, policies, layouts, loaded.path)


def _check_sun_hours(loaded: LoadedConfig) -> None:
    config = loaded.config
    for keys, schedule in schedules_in(config):
        if config.location and schedule.follows_sun:
            from edged.vision.rules.sun import is_always_empty

            zone = zone_of(schedule.timezone or config.timezone)
            for hours in (each.hours for each in schedule.weekly):
                if "sun" in hours and is_always_empty(hours, config.location, zone):
                    message = f"at this location, {hours} ends before it begins all year"
                    raise loaded.error(keys, message, "Write the evening and the morning apart.")


def build_stage(stage: type[Stage], options: dict[str, Any], config: Config) -> Stage:
    built = stage(**options)
    built.configure(config)
    return built


def _check_encodable(loaded: LoadedConfig) -> None:
    """The workers get the config as msgpack. A file's name or a variable can hold other bytes."""
    try:
        msgspec.msgpack.encode(loaded.config)
    except (UnicodeError, OverflowError) as error:
        what = (
            "a number is too large"
            if isinstance(error, OverflowError)
            else "some text is not UTF-8"
        )
        raise loaded.error([], f"{what}, in the config, a variable or a file's name") from None


def _node(wired: WiredNode, policy: Policy) -> GraphNode:
    if wired.name in ENDS:
        message = f"'{wired.name}' is always part of the graph, and is not listed in it"
        raise GraphError(wired.name, message, "remove this node")
    stage = load_stage_class(wired.stage, wired.name)
    options = wired.declared.options
    return GraphNode(wired.name, stage, wired.inputs, options, policy.replicas, policy.hard_stop)


def _shared_bytes(node: GraphNode, config: Config) -> int:
    """Build the stage once here, so that bad options are refused before anything starts."""
    try:
        size = build_stage(node.stage, dict(node.options), config).shared_bytes
    except Exception as error:
        reason = describe_error(error)
        raise GraphError(node.name, f"'{node.name}' refuses its settings: {reason}") from error
    if size and node.stage.spreads:
        raise GraphError(node.name, f"'{node.name}' spreads, so it cannot have shared_bytes")
    return size


def _policies(loaded: LoadedConfig, wired: dict[str, WiredNode]) -> dict[str, Policy]:
    config = loaded.config
    names = [*wired, *ENDS]
    for name, settings in config.stages.items():
        if name not in names:
            raise loaded.error(["stages", name], f"no node is named '{name}'", nearest(name, names))
        if name in ENDS and settings.replicas not in (None, 1):
            raise loaded.error(["stages", name, "replicas"], f"'{name}' cannot have replicas")
    declared = {name: (node.declared, *node.enclosing) for name, node in wired.items()}
    return {
        name: _policy(config, [config.stages.get(name, StageSettings()), *declared.get(name, ())])
        for name in names
    }


def _policy(config: Config, strongest_first: Iterable[StageSettings]) -> Policy:
    chosen: dict[str, Any] = {}
    daemon_wide = StageSettings(on_failure=config.on_failure, restart=config.restart)
    for settings in (*strongest_first, daemon_wide):
        for field in msgspec.structs.fields(StageSettings):
            if (value := getattr(settings, field.name)) is not None:
                chosen.setdefault(field.name, value)
    return Policy(**chosen)


def without_fixed_changes(running: Config, wanted: LoadedConfig) -> tuple[LoadedConfig, list[str]]:
    """The config with its `Live` changes alone, and the keys whose changes need a restart."""
    config = _with_live_changes(running, wanted.config)
    if config.mqtt is None:  # a broker comes only with a restart, and so do its relays
        actions = {name: action for name, action in config.actions.items() if not action.mqtt}
        config = msgspec.structs.replace(config, actions=actions)
    return dataclasses.replace(wanted, config=config), list(_differences(config, wanted.config))


def _with_live_changes(running: Any, wanted: Any) -> Any:
    if not isinstance(running, Section) or type(running) is not type(wanted):
        return running
    values = asdict(wanted)
    for key, value in fixed_settings(running).items():
        values[key] = _with_live_changes(value, values[key])
    try:
        return type(running)(**values)
    except ValueError:  # such as a page that would be left on the network with no password
        return running


def _differences(applied: Section, wanted: Section) -> Iterator[str]:
    """A section that can be left out is named as a whole."""
    for field in fields(applied):
        old, new = getattr(applied, field.name), getattr(wanted, field.name)
        if isinstance(field.default, Section):
            yield from (f"{field.name}.{key}" for key in _differences(old, new))
        elif old != new:
            yield field.name
