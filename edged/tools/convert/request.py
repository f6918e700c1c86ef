"""What a config says about a conversion, and the folder that goes to the board."""

import re
import shutil
import signal
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from edged.config.load import LoadedConfig
from edged.config.models import CPU, MOTION_DETECTOR, DetectorConfig
from edged.config.schema import Config
from edged.core.errors import ConfigError, EdgedError
from edged.models.catalogue import PUBLISHED, RESNET18
from edged.models.classifying.assignments import OTHER_CROPS, RESNET18_CROPS, network_of
from edged.models.identity import identify
from edged.models.manifest import write_manifest
from edged.models.preparing.onnx_graph import read_model
from edged.models.store import content_digest
from edged.tools.convert.original import Original
from edged.tools.convert.samples import CanvasSamples, CropSamples, Decimator
from edged.tools.train.footage import eyes_only
from edged.vision.mosaic.packing import Size

_CONVERTED = r"((-\d+x\d+)?\.(rknn|split)|-int8\.onnx)"


# What a config says about a conversion: which models, and what each is shown.


def models_of(config: Config) -> list[str]:
    """Taught heads need no conversion of their own: they ride on ResNet-18."""
    if config.detector.model == MOTION_DETECTOR:
        raise ConfigError("The config's detector is `motion`. Name what to convert with --model.")
    networks = (network_of(each.model) for each in config.classifiers.values())
    return list(dict.fromkeys(map(_original_of, [config.detector.model, *networks])))


def _original_of(model: str) -> str:
    """The board's config may name the folder of an earlier conversion, which has a copy."""
    path = Path(model)
    return str(path / f"{path.name}.onnx") if path.is_absolute() and path.is_dir() else model


def labels_of(detector: Original, config: Config) -> list[str]:
    """Those that the config tracks; or all, for a detector of quite other things."""
    return [label for label in config.tracked_labels if label in detector.labels] or detector.labels


def watcher(loaded: LoadedConfig, detector: Original) -> LoadedConfig:
    """The config's cameras and this detector on the CPU, whichever backend the board will use."""
    config = loaded.config
    section = DetectorConfig(
        model=detector.name if detector.built_in else str(detector.source.absolute()),
        backend=CPU,
        labels=labels_of(detector, config),
        mosaic=config.detector.mosaic,
    )
    cameras = {name: replace(camera, rules=[]) for name, camera in config.cameras.items()}
    return eyes_only(loaded.replace(detector=section, cameras=cameras), (), ())


def sampler(
    original: Original, sizes: Sequence[Size], config: Config, count: int, sources: int
) -> CanvasSamples | CropSamples:
    if not original.classifies:
        return CanvasSamples(sizes, original.manifest.padding, partial(Decimator, count, sources))
    # A head may be taught later on any kind of object, so ResNet-18 is shown them all.
    labels = {
        label
        for each in config.classifiers.values()
        if Path(_original_of(each.model)) == original.source
        for label in each.labels
    }
    shape = RESNET18_CROPS if original.built_in and original.name == RESNET18 else OTHER_CROPS
    return CropSamples(original.size, shape.side, labels, Decimator(count, sources))


# The folder that goes to the board: where each model's files lie, and how a config names them.


def home_of(original: Original, output: Path) -> Path:
    """Built-in models are found by name. Any other gets a folder, which a config names."""
    return output if original.built_in else output / original.name


def require_room(originals: Sequence[Original], output: Path) -> None:
    """What is left of an earlier conversion could be chosen in place of the new one."""
    names = [original.name for original in originals]
    if twice := [name for name in names if names.count(name) > 1]:
        raise EdgedError(f"Two models are named {twice[0]}. Rename one.")
    for original in originals:
        home = home_of(original, output)
        for path in sorted(home.glob("*")):
            if re.fullmatch(re.escape(original.name) + _CONVERTED, path.name):
                raise EdgedError(f"{path} is from an earlier conversion. Choose another --output.")
        copy = home / _copy_name(original)
        if copy.exists() and content_digest(copy) != content_digest(original.source):
            raise EdgedError(f"{copy} is another model of that name. Choose another --output.")


@contextmanager
def drafted(output: Path) -> Iterator[Path]:
    """A folder whose files move into `output` only if all goes well."""
    output.parent.mkdir(parents=True, exist_ok=True)
    beside = output if output.is_dir() else output.parent
    with _ending_tidily(), tempfile.TemporaryDirectory(prefix=".edged-draft-", dir=beside) as name:
        draft = Path(name)
        yield draft
        for file in [path for path in draft.rglob("*") if path.is_file()]:
            target = output / file.relative_to(draft)
            target.parent.mkdir(parents=True, exist_ok=True)
            file.replace(target)


@contextmanager
def _ending_tidily() -> Iterator[None]:
    """Or `kill` and a closed terminal would leave the draft behind, and the toolkit at work."""
    fatal = [n for n in (signal.SIGTERM, signal.SIGHUP) if signal.getsignal(n) == signal.SIG_DFL]
    for number in fatal:
        signal.signal(number, lambda received, _: sys.exit(128 + received))
    try:
        yield
    finally:
        for number in fatal:
            signal.signal(number, signal.SIG_DFL)


def add_original(original: Original, home: Path) -> None:
    """For the CPU to fall back on, with no download."""
    copy = home / _copy_name(original)
    if original.built_in:
        shutil.copyfile(original.source, copy)
    elif not any(home.glob("*-int8.onnx")):  # that runs on the CPU, and must be chosen
        # Reading it takes in any weights that its exporter put in a second file.
        copy.write_bytes(read_model(original.source).SerializeToString())
        write_manifest(copy, identify(original.source).manifest)


def _copy_name(original: Original) -> str:
    return PUBLISHED[original.name].file if original.built_in else f"{original.name}.onnx"
