"""`edged models list`, `fetch` and `import`."""

from pathlib import Path

import click

from edged.cli.options import model_dir_option
from edged.config.models import CPU, KNOWN_LABELS, DetectorConfig
from edged.core.errors import ModelError, ModelUnavailableError
from edged.core.units import MB
from edged.models import store
from edged.models.backends.session import Placement
from edged.models.catalogue import COCO_LABELS, PUBLISHED, RESNET18, YOLOX_NANO
from edged.models.classifying import imagenet
from edged.models.classifying.scorer import load_backbone
from edged.models.detecting.detector import detector_recipe, load_detector
from edged.models.preparing.entry import Recipe
from edged.models.preparing.prepared import load_prepared
from edged.models.store import cache_directory


@click.command("list")
@model_dir_option
def list_command(model_dir: Path | None) -> None:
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


@click.command("fetch")
@click.argument("names", nargs=-1, type=click.Choice(list(PUBLISHED)))
@model_dir_option
def fetch_command(names: tuple[str, ...], model_dir: Path | None) -> None:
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


@click.command("import")
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
def import_command(file: Path) -> None:
    """Check a model fetched elsewhere, and copy it into the cache.

    FILE is YOLOX-Nano as ONNX, or ResNet-18 as safetensors, under any name.
    """
    source = str(file.absolute())
    if _is_safetensors(file):
        name, recipe = RESNET18, Recipe("resnet", source, imagenet.CLASS_COUNT)
    else:
        name, recipe = YOLOX_NANO, detector_recipe(source, COCO_LABELS, KNOWN_LABELS)
    load_prepared(recipe, None, Placement(CPU))
    click.echo(f"{name} is ready: {store.import_file(name, file)}")


def _is_safetensors(file: Path) -> bool:
    """Such a file begins with the length of its JSON header, in eight bytes."""
    with file.open("rb") as stream:
        return stream.read(9)[4:] == b"\0\0\0\0{"
