"""Any model that looks at one picture, on any backend, behind one way to call it."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np

from edged.config.models import CPU
from edged.core import linux
from edged.core.errors import ModelError
from edged.core.picture import Pixels
from edged.models.backends.opening import means_cpu, open_session
from edged.models.backends.session import (
    Array,
    BackendError,
    Floats,
    InferenceError,
    ModelFile,
    Placement,
    Session,
)
from edged.models.manifest import (
    Manifest,
    Size,
    check_outputs,
    input_size,
    picture_sides,
    rknn_signature,
)

DRIFT = 0.01  # of a value, or of 1 if that is more; one backend repeats itself far more closely
ACCELERATOR_ERROR = 0.1  # of an output's norm, against the CPU: room for FP16 and INT8 kernels


class PictureModel:
    """Turns a camera's bytes into what the model was trained on, as its manifest says."""

    def __init__(self, source: Path, session: Session, manifest: Manifest, usual: Size) -> None:
        self.source = source
        self.session = session
        self.manifest = manifest = manifest.with_habits()
        self.size = input_size(source, session.inputs, manifest, usual)
        """Width and height of the known picture, and of every input unless the size is free."""
        (self._input,) = session.inputs
        self.free_size = picture_sides(self._input) == (None, None)
        self._planar = self._input.layout == "nchw"
        spread = (-1, 1, 1) if self._planar else (-1,)
        self._mean = np.array(manifest.mean, np.float32).reshape(spread)
        self._gain = 1 / np.array(manifest.std, np.float32).reshape(spread)
        self.known = self._first_answer()
        """What it made of the known picture when it was loaded."""

    @property
    def backend(self) -> str:
        return self.session.backend

    def run(self, picture: Pixels) -> list[Floats]:
        """Every output, for a BGR picture of a size that the model takes."""
        outputs = self.session.run({self._input.name: self._tensor(picture)})
        return [np.asarray(output, np.float32) for output in outputs.values()]

    def self_test(self) -> None:
        """Raise unless the known picture gives what it did at first."""
        for output, known in zip(self.run(known_picture(*self.size)[0]), self.known, strict=True):
            if not agrees(output, known, DRIFT * np.maximum(abs(known), 1)):
                raise RuntimeError(
                    "the model no longer gives the known result for the known picture"
                )

    def close(self) -> None:
        self.session.close()

    def placed(self, placement: Placement, usual: Size | None = None) -> PictureModel:
        """An ONNX model that is open on the CPU, moved to a backend that must agree with it.

        A backend that needs fixed shapes gets `usual`, if the model leaves the choice.
        """
        if self.backend != CPU or means_cpu(placement.backend):
            return self
        size = usual if usual and self.free_size else self.size
        picture = known_picture(*size)[0]
        with closing(self):
            expected = self.run(picture)
        file = ModelFile(self.source, {self._input.name: self._tensor(picture).shape})
        with closed_on_error(open_session(file, placement)) as session:
            try:
                moved = PictureModel(self.source, session, self.manifest, size)
                if not all(map(_is_near, moved.run(picture), expected)):
                    raise ModelError("its results differ from the CPU's")
            except (ModelError, InferenceError) as error:
                raise BackendError(f"{self.source} fails on {session.backend}: {error}") from None
        linux.trim_heap()
        return moved

    def _tensor(self, picture: Pixels) -> Array:
        pixels = picture[..., ::-1] if self.manifest.colours == "rgb" else picture
        pixels = pixels.transpose(2, 0, 1) if self._planar else pixels
        if self._input.dtype == "uint8":
            return pixels[np.newaxis]
        values = pixels.astype(np.float32, order="C")
        values -= self._mean
        values *= self._gain
        return values[np.newaxis]

    def _first_answer(self) -> list[Floats]:
        try:
            outputs = self.run(known_picture(*self.size)[0])
        except InferenceError as error:
            raise ModelError(f"{self.source} fails on a picture: {error}") from None
        check_outputs(self.source, [output.shape for output in outputs], self.manifest)
        if not all(np.isfinite(output).all() for output in outputs):
            raise ModelError(f"{self.source} is damaged: its results are not finite numbers.")
        return [output.copy() for output in outputs]  # or they would pin the runtime's memory


def open_to_examine(
    source: Path, manifest: Manifest, placement: Placement, usual: Size
) -> PictureModel:
    """Open a model's file. An ONNX model stays on the CPU, where it loads quickly, until `placed`.

    `usual` is its size if neither it nor its manifest has one.
    """
    if not source.is_file():
        raise ModelError(f"The model {source} does not exist or cannot be reached.")
    suffix = source.suffix.lower()
    signature = rknn_signature(source, manifest) if suffix == ".rknn" else None
    placement = _on_cpu(placement) if suffix == ".onnx" else placement
    file = ModelFile(source, signature=signature, test_side=max(manifest.size or usual))
    with closed_on_error(open_session(file, placement)) as session:
        return PictureModel(source, session, manifest, usual)


def _on_cpu(placement: Placement) -> Placement:
    """Another backend's options would mean nothing there."""
    return placement if placement.backend == CPU else replace(placement, backend=CPU, options={})


@contextmanager
def closed_on_error(session: Session) -> Iterator[Session]:
    try:
        yield session
    except BaseException:
        session.close()
        raise


def _is_near(output: Floats, expected: Floats) -> bool:
    """Sorted, because rounding may reorder the rows of a model that ranks its boxes."""
    if output.shape != expected.shape:
        return False
    error = np.linalg.norm(np.sort(output, axis=None) - np.sort(expected, axis=None))
    return bool(error <= ACCELERATOR_ERROR * np.linalg.norm(expected))


# The picture that shows whether a model still computes what it did when it was prepared.


def known_picture(width: int, height: int) -> Pixels:
    """A figure on a chequered slope of colour, as a batch of one.

    It is drawn in whole numbers, so it is the same on every machine.
    """
    rows, columns = np.indices((height, width))
    x, y = columns * 256 // width, rows * 256 // height
    picture = np.stack([x, y, 64 + 128 * ((x // 24 + y // 40) % 2)], axis=-1).astype(np.uint8)
    picture[(abs(x - 100) < 22) & (abs(y - 150) < 70)] = 90, 30, 20
    picture[(x - 100) ** 2 + (y - 62) ** 2 < 18**2] = 140, 170, 220
    return picture[np.newaxis]


def agrees(output: Floats, expected: Floats, tolerance: float | Array) -> bool:
    """False too for another shape, and for anything that is not finite."""
    return output.shape == expected.shape and bool(np.all(abs(output - expected) <= tolerance))
