"""`edged doctor`"""

from __future__ import annotations

import json
import sys
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path

import click

from edged.cli import options
from edged.config.foreign_code import HOW_TO_CHECK, ForeignCode
from edged.config.schema import Config
from edged.core.errors import EXIT_BAD_CONFIG, EXIT_ERROR, EdgedError
from edged.daemon.logs import scrub
from edged.daemon.plan import Plan, make_plan
from edged.tools.doctor.checkup import checks, default_model_check, run_checks
from edged.tools.doctor.machine import Finding, Machine, failure, ok, warning
from edged.tools.doctor.report import trials, write_report

REPORT = Path("edged-report.json")
LABELS = {"ok": ("ok  ", "green"), "warning": ("warn", "yellow"), "failure": ("FAIL", "red")}


@click.command("doctor")
@click.argument("config", required=False, type=click.Path(path_type=Path))
@click.option("--json", "as_json", is_flag=True, help="Print the findings as JSON, for a script.")
@click.option(
    "--report",
    is_flag=True,
    help=f"Also time the models and try every decoder, and write it all to {REPORT}.",
)
@options.state_dir_option
@options.model_options
def command(
    config: Path | None,
    as_json: bool,
    report: bool,
    state_dir: Path | None,
    model_dir: Path | None,
    detector: str | None,
) -> None:
    """Check the board and, with a CONFIG, its models, cameras and broker; say how to mend them."""
    plan: Plan | None = None
    first = []
    left_out: list[ForeignCode] = []
    if config:
        try:
            loaded, left_out = options.load_to_inspect(config, model_dir, detector)
            plan = make_plan(loaded)
            first.append(ok("config", f"{config} is valid"))
            first += [warning("config", f"not checked: {code}", HOW_TO_CHECK) for code in left_out]
        except EdgedError as error:
            first.append(_refusal(error))
    wanted = list(checks(plan, Machine(), state_dir))
    if any(code.keys[-1] == "backend_options" for code in left_out):
        wanted = [check for check in wanted if check.subject != "models"]
    last = [] if config else [default_model_check(detector, model_dir)]
    findings = _shown(chain(first, run_checks(chain(wanted, last))), quiet=as_json)
    if report:
        trusted = plan.config if plan and not left_out else None
        _report(findings, trusted or Config(model_dir=str(model_dir or "") or None), quiet=as_json)
    tally = Counter(finding.verdict for finding in findings)
    if as_json:
        listed = [finding._asdict() for finding in findings]
        click.echo(json.dumps({"ok": not tally["failure"], "findings": listed}, indent=2))
    else:
        click.echo(f"\nFailures: {tally['failure']}. Warnings: {tally['warning']}.")
        if not config:
            click.echo("Give a config, to check its models, cameras and broker too.")
    if tally["failure"]:
        sys.exit(EXIT_BAD_CONFIG if config and not plan else EXIT_ERROR)


def _shown(findings: Iterable[Finding], *, quiet: bool) -> list[Finding]:
    shown = []
    for raw in findings:
        shown.append(raw._replace(detail=scrub(raw.detail), mend=scrub(raw.mend)))
        if not quiet:
            click.echo("\n".join(_lines(shown[-1])))
    return shown


def _report(findings: list[Finding], config: Config, *, quiet: bool) -> None:
    click.echo("\nTrying what else this machine has. None of it counts as a failure.", err=True)
    with tempfile.TemporaryDirectory() as scratch:
        write_report(REPORT, findings, _shown(trials(config, Path(scratch)), quiet=quiet))
    click.echo(f"\nWrote {REPORT}. It holds no password and no picture.", err=True)


def _refusal(error: EdgedError) -> Finding:
    detail, _, mend = str(error).partition("\n")
    return failure("config", detail, mend.strip() or "Mend that, and the rest can be checked.")


def _lines(finding: Finding) -> Iterator[str]:
    label, colour = LABELS[finding.verdict]
    subject = click.style(f"{finding.subject}:", bold=True)
    yield f"{click.style(label, colour)}  {subject} {finding.detail}"
    yield from (f"        {line}" for line in finding.mend.splitlines())
