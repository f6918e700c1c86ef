"""`edged models import`"""

from pathlib import Path

import click

from edged.config.backends import CPU
from edged.config.perception import KNOWN_LABELS
from edged.inference.backend import Placement
from edged.models.catalogue import COCO_LABELS, RESNET18, YOLOX_NANO
from edged.models.classifying import imagenet
from edged.models.detecting.detector import detector_recipe
from edged.models.files import store
from edged.models.preparing.entry import Recipe
from edged.models.preparing.prepared import load_prepared


@click.command("import")
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
def command(file: Path) -> None:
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
