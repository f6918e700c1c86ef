"""One choice of the detector's chain, loaded: the same model for each canvas that it has."""

from collections.abc import Collection
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from edged.config.models import MOTION_DETECTOR, DetectorConfig
from edged.models.detecting.detector import Detector, load_detector
from edged.models.fallback.choices import Choice


@dataclass(frozen=True)
class Detectors:
    by_canvas: list[Detector]
    """Largest first. `motion` has none."""

    def self_test(self) -> None:
        for detector in self.by_canvas:
            detector.self_test()

    def close(self) -> None:
        for detector in self.by_canvas:
            detector.close()


def load_detectors(
    choice: Choice, config: DetectorConfig, labels: Collection[str], model_dir: Path | None
) -> Detectors:
    loaded = Detectors([])
    if choice.model == MOTION_DETECTOR:
        return loaded
    with ExitStack() as on_error:
        on_error.callback(loaded.close)
        for model in (choice.model, *(choice.smaller if config.mosaic else ())):
            one = replace(config, model=model)
            loaded.by_canvas.append(load_detector(one, labels, model_dir, choice.placement))
        on_error.pop_all()
    return loaded
