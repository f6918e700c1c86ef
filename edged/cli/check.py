"""`edged check`, `graph` and `schema`, which describe a config without running it."""

from __future__ import annotations

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from edged.cli import options
from edged.cli.tables import print_table
from edged.config.foreign_code import HOW_TO_CHECK
from edged.config.json_schema import json_schema
from edged.config.load import LoadedConfig
from edged.core.graph import GraphNode
from edged.core.units import MB
from edged.daemon.budget import Budget, available_bytes
from edged.daemon.control import ask
from edged.daemon.plan import Plan, make_plan
from edged.tools.model_check import check_models, check_options
from edged.web.port import TlsFiles

Outline = dict[str, list[dict[str, Any]]]


@click.command("check")
@options.config_argument
@options.model_options
def command(config: Path, model_dir: Path | None, detector: str | None) -> None:
    """Validate a config without opening a camera, and show its graph and its memory."""
    loaded, left_out = options.load_to_inspect(config, model_dir, detector)
    unchecked = check_models(loaded.config)  # first: a model's fault may look like a wrong label
    unchecked += check_options(loaded)
    plan = make_plan(loaded)
    _check_outputs(loaded)
    if not any(code.keys[-1] == "stage" for code in left_out):  # or it is not the config's graph
        print_table(("node", "processes", "on failure", "takes"), _graph_rows(plan))
        click.echo()
    print_table(("camera", "fps", "ring", "rules"), _camera_rows(plan))
    budget = Budget.of(plan)
    click.echo(f"\nMemory: {budget}.")
    if budget.shortage():
        unchecked.append(
            f"only {available_bytes() // MB} MB is free. That is to be expected if edged is "
            "running already; if it is not, a start will wait for more."
        )
    for name, camera in plan.config.cameras.items():
        if camera.is_file and not Path(camera.source).exists():
            click.echo(f"Warning: camera {name}: there is no file {camera.source}", err=True)
        if camera.privacy and (camera.clips or camera.clip_source):
            unchecked.append(f"camera {name} has privacy zones, so it records no clips")
    if not plan.config.cameras:
        unchecked.append("there are no cameras yet; `edged run` serves a page for adding them")
    for warning in unchecked:
        click.echo(f"Warning: {warning}", err=True)
    for code in left_out:
        click.echo(f"Warning: not checked: {code}", err=True)
    click.echo(
        f"The rest of {config} is valid. {HOW_TO_CHECK}" if left_out else f"{config} is valid."
    )


def _check_outputs(loaded: LoadedConfig) -> None:
    if loaded.config.web and loaded.config.web.tls:
        TlsFiles(loaded.config.web.tls)
    for name, destination in loaded.config.notify.items():
        from edged.outputs.notify.destination import url_problem

        if problem := url_problem(destination.url):
            raise loaded.error(["notify", name, "url"], problem)


def _graph_rows(plan: Plan) -> list[tuple[object, ...]]:
    nodes, policies = plan.graph.nodes, plan.policies
    raising = ", ".join(name for name, node in nodes.items() if node.stage.raises_events)
    return [
        ("ingest", len(plan.config.cameras), policies["ingest"].on_failure, "one camera each"),
        *((name, n.replicas, policies[name].on_failure, _inputs(n)) for name, n in nodes.items()),
        ("publish", 1, policies["publish"].on_failure, f"events from {raising or 'any stage'}"),
    ]


def _inputs(node: GraphNode) -> str:
    earlier = node.producers(feedback=True)
    edges = (
        f"{port} from {' + '.join(producers)}{' (earlier frame)' * (producers[0] in earlier)}"
        for port, producers in node.inputs.items()
        if producers
    )
    return ", ".join(edges) or "the frame"


def _camera_rows(plan: Plan) -> list[tuple[object, ...]]:
    return [
        (
            name,
            f"{camera.fps:g}",
            f"{camera.slots} x {plan.layouts[name].slot_bytes / MB:.1f} MB",
            ", ".join(rule.name for rule in camera.rules) or "none: objects are reported",
        )
        for name, camera in plan.config.cameras.items()
    ]


@click.command("graph")
@click.argument("config", required=False, type=click.Path(path_type=Path))
@click.option(
    "--format",
    "language",
    type=click.Choice(["mermaid", "dot"], case_sensitive=False),
    default="mermaid",
    show_default=True,
)
@options.state_dir_option
@options.model_options
def graph_command(
    config: Path | None,
    language: str,
    state_dir: Path | None,
    model_dir: Path | None,
    detector: str | None,
) -> None:
    """Print the graph of CONFIG, or of the running daemon. Dashed edges bring earlier frames."""
    if config:
        from edged.daemon.plan import make_plan
        from edged.daemon.status import outline

        graph = outline(make_plan(options.load(config, model_dir, detector)))
    else:
        graph = ask(state_dir, "status")["graph"]
    # Users' names appear in labels only, so none can be taken for a keyword.
    ids = {node["name"]: f"n{number}" for number, node in enumerate(graph["nodes"])}
    click.echo("\n".join((_dot if language == "dot" else _mermaid)(graph, ids)))


def _mermaid(graph: Outline, ids: dict[str, str]) -> Iterator[str]:
    def quoted(text: str) -> str:
        return '"' + "".join(c if c.isalnum() or c in " -./" else f"#{ord(c)};" for c in text) + '"'

    yield "flowchart LR"
    for node in graph["nodes"]:
        yield f"    {ids[node['name']]}[{quoted(_label(node))}]"
    for edge in graph["edges"]:
        arrow = "-.->" if edge["feedback"] else "-->"
        yield f"    {ids[edge['from']]} {arrow}|{quoted(edge['port'])}| {ids[edge['to']]}"


def _dot(graph: Outline, ids: dict[str, str]) -> Iterator[str]:
    def label(text: str) -> str:
        return f"label={json.dumps(text.replace('&', '&amp;'), ensure_ascii=False)}"

    yield "digraph edged {"
    yield "    rankdir=LR; node [shape=box, style=rounded];"
    for node in graph["nodes"]:
        yield f"    {ids[node['name']]} [{label(_label(node))}];"
    for edge in graph["edges"]:
        style = ", style=dashed, constraint=false" if edge["feedback"] else ""
        yield f"    {ids[edge['from']]} -> {ids[edge['to']]} [{label(edge['port'])}{style}];"
    yield "}"


def _label(node: dict[str, Any]) -> str:
    count = len(node["workers"])
    return f"{node['name']} x{count}" if count > 1 else str(node["name"])


@click.command("schema")
def schema_command() -> None:
    """Print the config's JSON Schema, which gives an editor completion and hints.

    Save it beside the config, and start that with this line:

    # yaml-language-server: $schema=edged.schema.json
    """
    click.echo(json.dumps(json_schema(), indent=1))
