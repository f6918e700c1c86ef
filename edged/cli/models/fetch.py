"""`edged models fetch`"""

from pathlib import Path

import click

from edged.cli.shared_options import model_dir_option
from edged.config.perception import KNOWN_LABELS, DetectorConfig
from edged.errors import ModelError, ModelUnavailableError
from edged.models.catalogue import PUBLISHED, YOLOX_NANO
from edged.models.classifying.scorer import load_backbone
from edged.models.detecting.detector import load_detector
from edged.models.files import store


@click.command("fetch")
@click.argument("names", nargs=-1, type=click.Choice(list(PUBLISHED)))
@model_dir_option
def command(names: tuple[str, ...], model_dir: Path | None) -> None:
    """Download and prepare models, all by default, so that a start needs no network."""
    failures = []
    for name in names or PUBLISHED:
        try:
            if name == YOLOX_NANO:
                load_detector(DetectorConfig(), KNOWN_LABELS, model_dir)
            else:
                load_backbone(model_dir)
        except ModelError as error:
            failures.append(error)
        else:
            click.echo(f"{name} is ready: {store.find(name, model_dir)}")
    if failures:
        passing = all(isinstance(error, ModelUnavailableError) for error in failures)
        raise (ModelUnavailableError if passing else ModelError)("\n".join(map(str, failures)))
