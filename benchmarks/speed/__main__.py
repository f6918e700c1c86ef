"""python -m benchmarks.speed"""

from __future__ import annotations

import compileall
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

import click
import msgspec
import pytest

from benchmarks.speed import capacity, footprint, handover, latency, live, plot, replays, report
from benchmarks.speed.findings import Effort, Finding, InvalidRunError, Row
from edged.core.errors import EdgedError
from harness.needs import ROOT

MEASUREMENTS: dict[str, Callable[[Effort], Finding]] = {
    "live": live.live,
    "pets": replays.pets,
    "one-by-one": replays.one_by_one,
    "sites": replays.hard_views,
    "still": footprint.still,
    "capacity": capacity.pets_capacity,
    "processes": capacity.single_processes,
    "canvas": capacity.shared_canvas,
    "latency": latency.latency,
    "memory": footprint.memory,
    "h265": capacity.h265_capacity,
    "scaling": footprint.scaling,
    "start": footprint.start,
    "handover": handover.handover,
}
PAGE = ROOT / "docs/performance.md"


@click.command()
@click.option("--only", multiple=True, type=click.Choice(list(MEASUREMENTS)), help="Repeatable.")
@click.option("--quick", is_flag=True, help="Short and noisy, with no search for the most cameras.")
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    default="build/speed",
    show_default=True,
    help="The folder for results.json, results.md and results.svg.",
)
@click.option("--against", metavar="COMMIT", help="Measure this commit too, where that tells much.")
@click.option("--publish", is_flag=True, help="Also put the table and plot in docs/performance.md.")
def main(only: tuple[str, ...], quick: bool, out: Path, against: str | None, publish: bool) -> None:
    """Measure edged's CPU, memory and delay beside simple baselines, in about half an hour."""
    if publish and (only or quick):
        raise click.UsageError("only a full run can be published")
    out.mkdir(parents=True, exist_ok=True)
    machine = report.describe_machine()
    if machine["busy"]:
        click.echo("The machine is busy: delays and camera counts will be too poor.", err=True)
    effort = Effort(quick, _source_of(against, out) if against else None)
    for source in filter(None, (ROOT, effort.earlier)):
        compileall.compile_dir(source / "edged", quiet=1)  # as an installed package is
    findings: dict[str, Finding] = {}
    for name in only or MEASUREMENTS:
        findings[name] = _measure(name, effort)
        results = {"machine": machine, "quick": quick, "findings": findings}
        (out / "results.json").write_bytes(msgspec.json.format(msgspec.json.encode(results)))
    table = report.table([row for finding in findings.values() for row in finding.rows], machine)
    (out / "results.md").write_text(table)
    click.echo(table)
    figures = {name: finding.figures for name, finding in findings.items() if finding.figures}
    plot.draw(figures, out / "results.svg")
    if failed := [name for name in findings if name not in figures]:
        raise click.ClickException(f"could not measure {', '.join(failed)}")
    if publish:
        report.publish(PAGE, table)
        plot.draw(figures, PAGE.with_suffix(".svg"))


def _source_of(commit: str, folder: Path) -> Path:
    (source := folder.absolute() / f"commit {commit}").mkdir(exist_ok=True)
    archive = subprocess.check_output(["git", "archive", commit, "edged"], cwd=ROOT)
    subprocess.run(["tar", "-x", "-C", source], input=archive, check=True)
    return source


def _measure(name: str, effort: Effort) -> Finding:
    """One that breaks down does not cost the others their results."""
    started = time.monotonic()
    try:
        finding = MEASUREMENTS[name](effort)
    except pytest.skip.Exception as missing:  # the tests' way to say so
        raise click.ClickException(str(missing)) from None
    except (InvalidRunError, EdgedError, AssertionError, OSError) as error:
        click.echo(f"{name}: {error}", err=True)
        return Finding([Row(name, "could not be measured")])
    results = "; ".join(row.result.replace("**", "") for row in finding.rows)
    click.echo(f"{name} ({time.monotonic() - started:.0f} s): {results}", err=True)
    return finding


if __name__ == "__main__":
    main()
