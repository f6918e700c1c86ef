"""`edged models list`"""

from pathlib import Path

import click

from edged.cli.shared_options import model_dir_option
from edged.models.catalogue import PUBLISHED
from edged.models.files import store
from edged.models.files.cache import cache_directory
from edged.units import MB


@click.command("list")
@model_dir_option
def command(model_dir: Path | None) -> None:
    """Show each model, and where it is or would come from."""
    for name, model in PUBLISHED.items():
        click.echo(f"{name}: {model.title}, {model.licence}, {model.size / MB:.1f} MB")
        if path := store.find(name, model_dir):
            same = store.content_digest(path) == model.sha256
            click.echo(f"  {path} ({'the' if same else 'differs from the'} published file)")
        else:
            click.echo(f"  not on this machine; from {model.url}")
    click.echo("motion: moving blobs, needs no file")
    click.echo(f"Cache: {cache_directory()}")
