"""Finding a stage's class by the name that a config gives it."""

from __future__ import annotations

import pkgutil

from edged.errors import describe_error
from edged.graph.graph import GraphError, nearest
from edged.graph.stage import Stage

BUILT_IN = {
    "gate": "edged.stages.gate:Gate",
    "detect": "edged.stages.detect:Detect",
    "crop": "edged.stages.crop:Crop",
    "classify": "edged.stages.classify:Classify",
    "merge": "edged.stages.merge:Merge",
    "track": "edged.stages.track:TrackStage",
}


def kind_of(stage: str) -> str:
    return stage if stage in BUILT_IN else "custom"


def load_stage_class(stage: str, node: str) -> type[Stage]:
    path = BUILT_IN.get(stage, stage)
    if ":" not in path:
        suggestion = f"{nearest(stage, BUILT_IN)} (your own is written package.module:Class)"
        raise GraphError(node, f"there is no stage or subgraph named '{stage}'", suggestion)
    try:
        found = pkgutil.resolve_name(path)
    except Exception as error:
        message = f"cannot load '{path}': {describe_error(error)}"
        raise GraphError(
            node, message, "install its module, or put it beside the config"
        ) from error
    if not (isinstance(found, type) and issubclass(found, Stage) and hasattr(found, "process")):
        raise GraphError(node, f"'{path}' is not a subclass of Stage with a `process` method")
    return found
