"""`edged backup` and `restore`"""

from __future__ import annotations

from pathlib import Path

import click

from edged.cli import options
from edged.cli.stored import StoredState
from edged.core.errors import EdgedError
from edged.core.units import MB
from edged.tools.backup import back_up, restore


@click.command("backup")
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@click.option("--clips/--no-clips", default=True, show_default=True)
@click.option("--force", is_flag=True, help="Replace the file.")
@options.state_dir_option
def command(file: Path, clips: bool, force: bool, state_dir: Path | None) -> None:
    """Save the history, sightings and counts in one ZIP file. The daemon may be running."""
    state = StoredState(state_dir)
    if not state.path.is_dir():
        raise EdgedError(f"there is no state directory {state.path}")
    if file.exists() and not force:
        raise EdgedError(f"{file} exists. Choose another name, or replace it with --force.")
    held = back_up(state.path, file, clips=clips)
    size = file.stat().st_size / MB
    click.echo(
        f"Wrote {file}: {size:.1f} MB, with {held['picture']} pictures and {held['clip']} clips."
    )
    click.echo("It does not hold the config or its secrets. Copy those too.")


@click.command("restore")
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@options.state_dir_option
def restore_command(file: Path, state_dir: Path | None) -> None:
    """Add what a backup holds to the state directory. Nothing that is there is removed."""
    state = StoredState(state_dir, must_exist=False)
    with file.open("rb") as source, state.as_owner():
        added = restore(source, state.path)
    click.echo(
        f"Added {added['event']} events, {added['clip']} clips and {added['sighting']} sightings "
        f"to {state.path}, and merged the counts."
    )
