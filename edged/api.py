"""The public Python API: running a graph, and what a stage of your own needs.

Every other module may change. The daemon's modules load only when a graph runs.
"""

from __future__ import annotations

import json
import os
import signal
import sys
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any, Literal

import msgspec

from edged.config.foreign_code import refuse_foreign_code
from edged.config.load import LoadedConfig, load_config, load_text
from edged.config.problems import ConfigProblem
from edged.config.scalars import zone_of
from edged.config.schema import NodeConfig
from edged.core.errors import ConfigError, EdgedError
from edged.core.events import Event
from edged.core.frame import Frame
from edged.core.picture import Picture
from edged.core.stage import Need, Port, Stage
from edged.vision.results import Activity, Crops, Detections, Opinion, Opinions
from edged.vision.tracks import Track, Tracks

Executor = Literal["sequential", "task", "pipeline"]

__all__ = [
    "Activity",
    "Crops",
    "Detections",
    "EdgedError",
    "Frame",
    "Graph",
    "Need",
    "Opinion",
    "Opinions",
    "Picture",
    "Port",
    "Stage",
    "Track",
    "Tracks",
]


class Graph:
    """A config's cameras and graph, with any stages that you add."""

    def __init__(self, config: str | os.PathLike[str] | Mapping[str, Any]) -> None:
        """From a config file, or a mapping with the same keys."""
        self._config = config
        self._added: dict[str, tuple[type[Stage], NodeConfig]] = {}
        self._load(in_processes=False)

    def add(
        self,
        name: str,
        stage: type[Stage],
        *,
        inputs: Mapping[str, str | Sequence[str]] | None = None,
        options: Mapping[str, Any] | None = None,
    ) -> Graph:
        """Add a node, or replace the one of that name. Returns this graph."""
        if not (isinstance(stage, type) and issubclass(stage, Stage)):
            raise ConfigError(f"the stage of {name} must be a subclass of Stage, not an instance")
        node = {"inputs": inputs or {}, "options": options or {}}
        try:
            plain = msgspec.msgpack.decode(msgspec.msgpack.encode(node), type=NodeConfig)
        except (TypeError, msgspec.ValidationError) as error:
            raise ConfigError(f"the inputs and options of {name} must be plain: {error}") from None
        self._added[name] = stage, plain
        return self

    def replay(self, executor: Executor = "sequential", at: datetime | None = None) -> list[Event]:
        """Run the cameras' files to their end, as fast as possible, and return the events.

        `at` is when the recordings began. Without it, schedules are ignored.
        """
        from edged.daemon.replay import in_replay_order, replay

        if executor not in ("sequential", "task", "pipeline"):
            raise ValueError("the executor must be sequential, task or pipeline")
        events: list[Event] = []
        loaded = self._load(in_processes=executor == "pipeline")
        zone = zone_of(loaded.config.timezone)
        began = None if at is None else at.replace(tzinfo=at.tzinfo or zone).timestamp()
        replay(loaded, executor, lambda frame: events.extend(frame.events), began)
        return sorted(events, key=in_replay_order)

    def run(
        self,
        on_event: Callable[[Event], None] = lambda _: None,
        state_dir: str | os.PathLike[str] | None = None,
    ) -> None:
        """Be the daemon, until SIGTERM, Ctrl-C, the end of every file, or `on_event` raises."""
        from edged.daemon.state_dir import default_state_dir
        from edged.daemon.supervisor import run_daemon

        errors: list[Exception] = []

        def listen(event: Event) -> None:
            try:
                if not errors:
                    on_event(dict(event))
            except Exception as error:  # stop in order first, so that no event is lost
                errors.append(error)
                signal.raise_signal(signal.SIGTERM)

        folder = Path(state_dir) if state_dir else default_state_dir()
        run_daemon(lambda: self._load(in_processes=True), folder, listener=listen)
        if errors:
            raise errors[0]

    def _load(self, *, in_processes: bool) -> LoadedConfig:
        from edged.config.secrets import secrets_of
        from edged.daemon import logs
        from edged.daemon.wiring import default_graph

        loaded = _read(self._config)
        refuse_foreign_code(loaded)
        logs.hide(secrets_of(loaded.config))
        logs.zone = loaded.config.timezone
        if folder := os.environ.get("EDGED_MODEL_DIR"):
            loaded = loaded.replace(model_dir=str(Path(folder).resolve()))
        if not self._added:
            return loaded
        added = {
            name: msgspec.structs.replace(node, stage=_import_name(stage, in_processes))
            for name, (stage, node) in self._added.items()
        }
        return loaded.replace(graph=(loaded.config.graph or default_graph(loaded.config)) | added)


def _read(config: str | os.PathLike[str] | Mapping[str, Any]) -> LoadedConfig:
    if not isinstance(config, Mapping):
        return load_config(Path(config))
    try:
        text = json.dumps(dict(config), ensure_ascii=False, default=str)
        return LoadedConfig(load_text(text, Path("config")).config)
    except ConfigProblem as problem:
        problem.line = None
        raise problem.report(None) from None


def _import_name(stage: type[Stage], in_processes: bool) -> str:
    module, name = stage.__module__, stage.__qualname__
    if "<locals>" in name:
        raise ConfigError(f"the stage {stage.__name__} must be defined outside any function")
    if module == "__main__" and in_processes:
        main = sys.modules[module]
        if not hasattr(main, "__file__"):
            raise ConfigError(f"a process of its own needs the stage {name} to be in a file")
        module = main.__spec__.name if main.__spec__ else Path(str(main.__file__)).stem
    elif in_processes and getattr(sys.modules[module].__spec__, "_initializing", False):
        raise ConfigError(
            f'workers import {module}, so run the graph under `if __name__ == "__main__":`'
        )
    return f"{module}:{name}"
