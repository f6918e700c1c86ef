"""From the config's `graph` and `subgraphs`, or the default graph, to a flat list of nodes."""

from __future__ import annotations

import pkgutil
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from edged.config.load import LoadedConfig
from edged.config.schema import Config, NodeConfig, StageSettings, Subgraph
from edged.core.errors import describe_error
from edged.core.graph import GraphError, nearest
from edged.core.stage import Stage
from edged.models.classifying.assignments import passes

MAX_NODES = 64
DEFAULT_CLASSIFIER_REPLICAS = 2

Keys = tuple[str, ...]

BUILT_IN = {
    "gate": "edged.stages.gate:Gate",
    "detect": "edged.stages.detect:Detect",
    "crop": "edged.stages.crop:Crop",
    "classify": "edged.stages.classify:Classify",
    "merge": "edged.stages.merge:Merge",
    "track": "edged.stages.track:TrackStage",
}


@dataclass(frozen=True)
class WiredNode:
    """A node with its subgraphs opened: its name and its producers are paths like `refine/crop`."""

    name: str
    stage: str
    inputs: dict[str, tuple[str, ...]]
    declared: NodeConfig
    enclosing: tuple[StageSettings, ...]
    """The settings of the subgraph nodes around it, innermost first."""
    keys: Keys
    """Where it stands in the config, for error messages."""


def default_graph(config: Config) -> dict[str, NodeConfig]:
    nodes = {
        "gate": NodeConfig(inputs={"tracks": "track"}),
        "detect": NodeConfig(inputs={"activity": "gate", "tracks": "track"}),
    }
    classifiers = []
    for position, names in enumerate(passes(config)):
        suffix, options = f"-{names[0]}" if position else "", {"classifier": names}
        nodes[f"crop{suffix}"] = NodeConfig(
            stage="crop", inputs={"detections": "detect", "tracks": "track"}, options=options
        )
        nodes[f"classify{suffix}"] = NodeConfig(
            stage="classify",
            inputs={"crops": f"crop{suffix}"},
            options=options,
            replicas=DEFAULT_CLASSIFIER_REPLICAS,
        )
        classifiers.append(f"classify{suffix}")
    if classifiers:
        nodes["merge"] = NodeConfig(inputs={"opinions": classifiers})
    opinions = ["merge"] if classifiers else []
    nodes["track"] = NodeConfig(inputs={"detections": "detect", "opinions": opinions})
    return nodes


def wire(loaded: LoadedConfig) -> list[WiredNode]:
    config = loaded.config
    nodes = default_graph(config) if config.graph is None else config.graph
    wired = []
    for node in _Scope(loaded, nodes, ("graph",)).flatten():
        wired.append(node)
        if len(wired) > MAX_NODES:
            raise loaded.error(["graph"], f"the graph has more than {MAX_NODES} nodes")
    if not wired:
        raise loaded.error(["graph"], "the graph has no nodes", "remove it to use the default")
    return wired


@dataclass(frozen=True)
class _Scope:
    """The top-level graph, or one use of a subgraph."""

    loaded: LoadedConfig
    nodes: Mapping[str, NodeConfig]
    keys: Keys
    prefix: str = ""
    parent: _Scope | None = None
    use: NodeConfig | None = None
    subgraph: Subgraph | None = None

    def flatten(self) -> Iterator[WiredNode]:
        for name, node in self.nodes.items():
            if inner := self._open(name):
                yield from inner.flatten()
                continue
            inputs = {port: self._resolve(names) for port, names in node.inputs.items()}
            enclosing = tuple(scope.use for scope in self._outwards() if scope.use)
            yield WiredNode(
                self.prefix + name, node.stage or name, inputs, node, enclosing, (*self.keys, name)
            )

    def _outwards(self) -> Iterator[_Scope]:
        yield self
        if self.parent:
            yield from self.parent._outwards()

    def _open(self, name: str) -> _Scope | None:
        """The scope inside a node, if that node is a subgraph."""
        use = self.nodes[name]
        title = use.stage or name
        subgraph = self.loaded.config.subgraphs.get(title)
        if subgraph is None:
            return None
        error, here = self.loaded.error, (*self.keys, name)
        if any(scope.subgraph is subgraph for scope in self._outwards()):
            raise error(here, f"the subgraph '{title}' contains itself: a cycle")
        if not subgraph.nodes:
            raise error(["subgraphs", title], f"the subgraph '{title}' has no nodes")
        for port in use.inputs.keys() - subgraph.inputs:
            message = f"the subgraph '{title}' has no input '{port}'"
            raise error([*here, "inputs", port], message, nearest(port, subgraph.inputs))
        if use.options or use.replicas:
            raise error(here, "a subgraph takes no options or replicas", "set them on its nodes")
        keys = ("subgraphs", title, "nodes")
        return _Scope(
            self.loaded, subgraph.nodes, keys, f"{self.prefix}{name}/", self, use, subgraph
        )

    def _resolve(self, names: str | list[str]) -> tuple[str, ...]:
        listed = [names] if isinstance(names, str) else names
        return tuple(dict.fromkeys(found for name in listed for found in self._producers(name)))

    def _producers(self, name: str) -> tuple[str, ...]:
        if name in self.nodes:
            inner = self._open(name)
            return inner._output() if inner else (self.prefix + name,)
        if self.parent and self.use and self.subgraph and name in self.subgraph.inputs:
            return self.parent._resolve(self.use.inputs.get(name, []))
        return (self.prefix + name,)  # unknown: the graph's own validation names it

    def _output(self) -> tuple[str, ...]:
        output = self.subgraph.output if self.subgraph else None
        if output is None or output not in self.nodes:
            message = (
                f"the subgraph '{self.keys[1]}' is read, so `output` must name one of its nodes"
            )
            keys = [*self.keys[:2], "output"]
            raise self.loaded.error(keys, message, nearest(output or "", self.nodes))
        return self._producers(output)


# Finding a stage's class by the name that a config gives it.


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
