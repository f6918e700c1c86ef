"""`edged models inspect`"""

from __future__ import annotations

import os
import textwrap
from pathlib import Path

import click
import msgspec

from edged.cli.models import model_name
from edged.cli.options import model_dir_option
from edged.cli.tables import print_table
from edged.core.errors import EdgedError, ModelError
from edged.core.units import MB
from edged.models import store
from edged.models.catalogue import PUBLISHED, RESNET18
from edged.models.manifest import Manifest, manifest_path, shapes_text, write_manifest
from edged.tools.model_report import Report, StoredTensor, inspect_file

LABELS_SHOWN = 6
WIDTH = 100


@click.command("inspect")
@click.argument("model")
@click.option("--write", is_flag=True, help="Write a starting manifest beside the model.")
@click.option("--json", "as_json", is_flag=True, help="Print everything, for a script.")
@model_dir_option
def command(model: str, write: bool, as_json: bool, model_dir: Path | None) -> None:
    """Show what an ONNX or TFLite file holds, and how edged would use it.

    The exit status is 78 if edged cannot use it.
    """
    if (name := model_name(model)) == RESNET18:
        raise click.UsageError(f"{RESNET18} comes as tensors alone, with no graph to inspect.")
    path = store.locate(name, model_dir) if name in PUBLISHED else Path(model)
    report = inspect_file(path)
    if as_json:
        click.echo(msgspec.json.format(msgspec.json.encode(report)))
    else:
        _print(report)
    if report.manifest is None:
        raise ModelError(report.problem)
    if write:
        _write(path, report.manifest, report.class_count)


def _print(report: Report) -> None:
    click.echo(f"{report.file}: {report.format}, {report.size_bytes / MB:.1f} MB\n")
    rows = [_row("input", port) for port in report.inputs]
    rows += [_row("output", port) for port in report.outputs]
    print_table(("tensor", "name", "shape", "type"), rows)
    click.echo()
    _say("Operators", ", ".join(f"{name}\xa0{n}" for name, n in report.operators.items()))
    if report.custom_operators:
        _say("Custom operators", ", ".join(report.custom_operators))
    _say("Weights", ", ".join(f"{n:,} {dtype}" for dtype, n in report.weights.items()) or "none")
    _say("Quantisation", report.quantisation)
    if manifest := report.manifest:
        _say("Kind", f"{report.kind} (family: {manifest.family})")
        _say("Labels", _labels(manifest.labels, report.class_count))
        _say("Fed", _feeding(manifest, report.inputs[0]))


def _row(role: str, port: StoredTensor) -> tuple[str, ...]:
    steps = f", scale {port.scale:.6g}, zero point {port.zero_point}" if port.scale else ""
    return role, _printable(port.name), shapes_text([port.shape]), port.dtype + steps


def _labels(labels: list[str], class_count: int | None) -> str:
    if not labels:
        return f"nothing names its {class_count} classes; list them as `labels` in its manifest"
    more = len(labels) - LABELS_SHOWN
    return ", ".join(labels[:LABELS_SHOWN]) + (f" and {more} more" if more > 0 else "")


def _feeding(manifest: Manifest, port: StoredTensor) -> str:
    mean, std = ("/".join(f"{n:g}" for n in values) for values in (manifest.mean, manifest.std))
    is_plain = port.dtype == "uint8" and not port.scale
    scaling = "plain bytes" if is_plain else f"bytes less {mean}, divided by {std}"
    return f"{str(manifest.colours).upper()}, {scaling}"


def _say(title: str, text: str) -> None:
    line = f"{title}: {_printable(text)}"
    click.echo(textwrap.fill(line, WIDTH, subsequent_indent="  ").replace("\xa0", " "))


def _printable(text: str) -> str:
    """A file's own words must not steer the terminal."""
    return "".join(c if c.isprintable() or c == "\xa0" else "?" for c in text)


def _write(model: Path, manifest: Manifest, class_count: int | None) -> None:
    if os.path.lexists(manifest_path(model)):
        raise EdgedError(f"{manifest_path(model)} exists already. Remove it to have a new one.")
    stand_ins = [f"class {index}" for index in range(class_count or 0)]
    path = write_manifest(
        model, msgspec.structs.replace(manifest, labels=manifest.labels or stand_ins)
    )
    advice = "Check it against your training" if manifest.labels else "Put your own labels in it"
    click.echo(f"Wrote {path}. {advice}.", err=True)
