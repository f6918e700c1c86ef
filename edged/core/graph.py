"""The graph: stages by name, and the edges between their ports."""

from __future__ import annotations

import difflib
import graphlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from edged.core.stage import Need, Port, Stage


class GraphError(ValueError):
    """The graph cannot run. `node` is the one to mend."""

    def __init__(self, node: str, message: str, suggestion: str | None = None) -> None:
        super().__init__(message)
        self.node = node
        self.suggestion = suggestion


@dataclass(frozen=True)
class GraphNode:
    name: str
    stage: type[Stage]
    inputs: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """The producers of each port."""
    options: Mapping[str, Any] = field(default_factory=dict)
    replicas: int = 1
    hard_stop: bool = False
    """Whether a failure here ends the frame, instead of letting it go on without this result."""

    @property
    def replica_names(self) -> list[str]:
        numbered = [f"{self.name}.{number + 1}" for number in range(self.replicas)]
        return numbered if self.replicas > 1 else [self.name]

    def producers(self, *, feedback: bool = False) -> set[str]:
        """The nodes whose results it takes from this frame or, with `feedback`, an earlier one."""
        return {
            producer
            for port, producers in self.inputs.items()
            if (self.stage.inputs[port].need is Need.FEEDBACK) == feedback
            for producer in producers
        }


class StageGraph:
    """A validated graph. `nodes` lists every producer before its consumers."""

    def __init__(self, nodes: Iterable[GraphNode]) -> None:
        by_name = {node.name: node for node in nodes}
        for node in by_name.values():
            _check_ports(node, by_name)
        self.nodes = {name: by_name[name] for name in _in_order(by_name)}
        self.fed_back = {name for n in by_name.values() for name in n.producers(feedback=True)}
        _check_all_used(self.nodes)


def nearest(word: str, known: Iterable[str]) -> str:
    """A suggestion for a name that is not among the known ones."""
    choices = list(known)
    if close := difflib.get_close_matches(word, choices, n=1):
        return f"did you mean '{close[0]}'?"
    return f"choose from: {', '.join(choices)}" if choices else "remove it"


def _check_ports(node: GraphNode, nodes: Mapping[str, GraphNode]) -> None:
    ports = node.stage.inputs
    for name in node.inputs.keys() - ports.keys():
        raise GraphError(node.name, f"'{node.name}' has no input '{name}'", nearest(name, ports))
    for name, port in ports.items():
        producers = node.inputs.get(name, ())
        where = f"input '{name}' of '{node.name}'"
        if not producers and port.need is Need.REQUIRED:
            fitting = [other.name for other in nodes.values() if other.stage.output is port.type]
            suggestion = f"add inputs: {{{name}: {fitting[-1]}}}" if fitting else None
            raise GraphError(node.name, f"{where} is not connected", suggestion)
        if len(producers) > 1 and not port.many:
            raise GraphError(node.name, f"{where} takes one node, not {len(producers)}")
        for producer in producers:
            if producer not in nodes:
                message = f"{where} names '{producer}', which is not a node"
                raise GraphError(node.name, message, nearest(producer, nodes))
            _check_edge(nodes[producer], node, port, where)
    required = [port for port in ports.values() if port.need is Need.REQUIRED]
    if node.stage.spreads and len(required) != 1:
        raise GraphError(node.name, f"'{node.name}' spreads, so it needs one required input")


def _check_edge(producer: GraphNode, consumer: GraphNode, port: Port, where: str) -> None:
    output = producer.stage.output
    if output is not port.type:
        given = output.__name__ if output else "nothing"
        message = (
            f"mismatch: {where} takes {port.type.__name__}, but '{producer.name}' gives {given}"
        )
        raise GraphError(consumer.name, message)
    if producer.stage.spreads and producer.replicas > 1 and not port.many:
        message = f"mismatch: {where} takes one result, but '{producer.name}' gives one per replica"
        raise GraphError(consumer.name, message, "put a merge node between them")


def _in_order(nodes: Mapping[str, GraphNode]) -> list[str]:
    sorter = graphlib.TopologicalSorter({name: sorted(n.producers()) for name, n in nodes.items()})
    try:
        return list(sorter.static_order())
    except graphlib.CycleError as error:
        cycle = error.args[1]
        raise GraphError(cycle[0], f"the graph has a cycle: {' -> '.join(cycle)}") from None


def _check_all_used(nodes: Mapping[str, GraphNode]) -> None:
    """A node is used if it acts by itself, or if its result reaches one that does."""
    used: set[str] = set()
    reached = {n.name for n in nodes.values() if n.stage.raises_events or n.stage.output is None}
    while reached:
        node = nodes[reached.pop()]
        used.add(node.name)
        reached |= (node.producers() | node.producers(feedback=True)) - used
    if unused := [name for name in nodes if name not in used]:
        message = f"'{unused[-1]}' is unused: its result leads to no stage that raises events"
        raise GraphError(unused[-1], message, "connect it to another node's input, or remove it")
