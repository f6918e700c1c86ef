"""`edged check`"""

from __future__ import annotations

from pathlib import Path

import click

from edged.cli import shared_options
from edged.cli.tables import print_table
from edged.config.foreign_code import HOW_TO_CHECK
from edged.daemon.budget import Budget, available_bytes
from edged.daemon.plan import Plan, make_plan
from edged.graph.graph import Node
from edged.models.inspecting.checking import check_models
from edged.models.inspecting.options import check_options
from edged.units import MB


@click.command("check")
@shared_options.config_argument
@shared_options.model_options
def command(config: Path, model_dir: Path | None, detector: str | None) -> None:
    """Validate a config without opening a camera, and show its graph and its memory."""
    loaded, left_out = shared_options.load_to_inspect(config, model_dir, detector)
    unchecked = check_models(loaded.config)  # first: a model's fault may look like a wrong label
    unchecked += check_options(loaded)
    plan = make_plan(loaded)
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
    for warning in unchecked:
        click.echo(f"Warning: {warning}", err=True)
    for code in left_out:
        click.echo(f"Warning: not checked: {code}", err=True)
    click.echo(
        f"The rest of {config} is valid. {HOW_TO_CHECK}" if left_out else f"{config} is valid."
    )


def _graph_rows(plan: Plan) -> list[tuple[object, ...]]:
    nodes, policies = plan.graph.nodes, plan.policies
    raising = ", ".join(name for name, node in nodes.items() if node.stage.raises_events)
    return [
        ("ingest", len(plan.config.cameras), policies["ingest"].on_failure, "one camera each"),
        *((name, n.replicas, policies[name].on_failure, _inputs(n)) for name, n in nodes.items()),
        ("publish", 1, policies["publish"].on_failure, f"events from {raising or 'any stage'}"),
    ]


def _inputs(node: Node) -> str:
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
