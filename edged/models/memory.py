"""Roughly how much private memory one replica of each model stage takes, for the budget."""

from pathlib import Path

from edged.config.models import MOTION_DETECTOR
from edged.config.schema import Config
from edged.core.units import MB
from edged.models.catalogue import PUBLISHED
from edged.models.classifying.assignments import assign_all
from edged.models.fallback.choices import model_file

# Measured with `python -m benchmarks.detector`: the runtime, the weights and the tensors at their
# peak, over a bare Python process.
YOLOX_NANO_BYTES = 42 * MB
RESNET18_BYTES = 31 * MB
GATE_BYTES = 10 * MB  # for each camera that has a learned one
BYTES_PER_FILE_BYTE = 3  # for a user's model: its weights, their packed copy and wider tensors


def estimate_bytes(config: Config) -> dict[str, int]:
    """For "gate", "detect" and "classify". A stage that loads no model takes 0."""
    detector = model_file(config.detector)
    jobs = assign_all(config)
    gates = [camera.gate.model for camera in config.cameras.values() if camera.gate.model]
    return {
        "gate": sum(GATE_BYTES + _extra(model) for model in gates),
        "detect": 0 if detector == MOTION_DETECTOR else YOLOX_NANO_BYTES + _extra(detector),
        "classify": max(
            (RESNET18_BYTES + _extra(model_file(job.config)) for job in jobs), default=0
        ),
    }


def _extra(model: str) -> int:
    try:
        return 0 if model in PUBLISHED else BYTES_PER_FILE_BYTE * Path(model).stat().st_size
    except OSError:  # loading it will say what is wrong
        return 0
