"""`edged run`"""

from __future__ import annotations

from pathlib import Path

import click

from edged.cli import options
from edged.cli.options import loader, targets_argument
from edged.config.load import LoadedConfig
from edged.config.schema import ANY_PORT, Web
from edged.daemon.state_dir import default_state_dir
from edged.daemon.supervisor import run_daemon


@click.command("run")
@targets_argument
@click.option("--no-web", is_flag=True, help="Serve no web page.")
@options.state_dir_option
@options.model_options
def command(
    targets: tuple[str, ...],
    no_web: bool,
    state_dir: Path | None,
    model_dir: Path | None,
    detector: str | None,
) -> None:
    """Run the daemon on a config file, or on cameras' URLs, devices and video files.

    A file plays at its real speed, and the daemon ends when every source has. Without a config,
    objects are reported on the terminal as they appear, and a web page is served on loopback.
    """
    load_targets = loader(targets, model_dir, detector)

    needs_page: bool | None = None

    def load() -> LoadedConfig:
        nonlocal needs_page
        loaded = load_targets()
        if needs_page is None:
            needs_page = not (loaded.path and loaded.config.cameras)
        if no_web or (not loaded.config.web and ("web",) in loaded.lines):
            loaded.require_cameras()
            return loaded.replace(web=None)
        return (
            loaded.replace(web=Web(port=ANY_PORT))
            if needs_page and not loaded.config.web
            else loaded
        )

    run_daemon(load, state_dir or default_state_dir())
