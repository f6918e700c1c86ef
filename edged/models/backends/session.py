"""What every runtime offers a model: tensors in, tensors out."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from edged.config.models import AUTO
from edged.core.errors import ModelError

Floats = NDArray[np.float32]
Array = NDArray[Any]
Shape = tuple[int, ...]

PICTURE_CHANNELS = (1, 3)
TEST_SIDE = 64  # every detector's strides divide it


class BackendError(ModelError):
    """A runtime, or the device behind it, cannot be used. The model may well be sound."""


class InferenceError(RuntimeError):
    """One call failed."""


@dataclass(frozen=True)
class Tensor:
    """An input as `Session.run` takes it, or an output as it gives it."""

    name: str
    shape: tuple[int | None, ...]
    """None stands for a side that is free."""
    dtype: str = "float32"
    """NumPy's name for it. Quantised tensors are converted, so they are `float32` here."""

    @property
    def fixed(self) -> bool:
        return None not in self.shape

    @property
    def layout(self) -> Literal["nchw", "nhwc"] | None:
        """Where a picture has its channels; None for what is no picture."""
        if len(self.shape) != 4:
            return None
        if self.shape[1] in PICTURE_CHANNELS:
            return "nchw"
        return "nhwc" if self.shape[3] in PICTURE_CHANNELS else None

    def takes(self, shape: Shape) -> bool:
        return len(shape) == len(self.shape) and all(
            side in (None, given) for side, given in zip(self.shape, shape, strict=True)
        )


class Signature(NamedTuple):
    inputs: Sequence[Tensor]
    outputs: Sequence[Tensor]


@dataclass(frozen=True)
class Placement:
    """Where and how a model is to run."""

    backend: str = AUTO
    threads: int = 1
    replica: int = 0
    """Counted from 0. Replicas take turns at the cores of an NPU."""
    options: Mapping[str, str] = field(default_factory=dict)
    """For the runtime, in its own words."""
    cache: Path | None = None
    """A folder for compiled engines. Without one they are built at every start."""


@dataclass(frozen=True)
class ModelFile:
    """A model, and what is known about it that its file may not say."""

    source: Path | bytes
    """Bytes are an ONNX model."""
    shapes: Mapping[str, Shape] = field(default_factory=dict)
    """For inputs with free sides: the test call's shapes, which a fixed-shape backend keeps."""
    signature: Signature | None = None
    """Required for RKNN, whose runtime tells no shapes. Pictures are uint8 and channels-last."""
    test_side: int = TEST_SIDE
    """For free sides that `shapes` does not give."""

    @property
    def suffix(self) -> str:
        return self.source.suffix.lower() if isinstance(self.source, Path) else ".onnx"

    def test_shape(self, tensor: Tensor) -> Shape:
        """A shape that this input takes: the one in `shapes`, or else a small batch of one."""
        if tensor.name in self.shapes and not tensor.fixed:
            return self.shapes[tensor.name]
        sides = enumerate(tensor.shape)
        return tuple(side or (self.test_side if axis else 1) for axis, side in sides)

    def test_call(self, inputs: Sequence[Tensor]) -> dict[str, Array]:
        return {tensor.name: np.zeros(self.test_shape(tensor), tensor.dtype) for tensor in inputs}

    def __str__(self) -> str:
        return str(self.source) if isinstance(self.source, Path) else "the model"


class Session(Protocol):
    """A model, loaded on one backend. One thread at a time may use it."""

    @property
    def backend(self) -> str:
        """Where it really runs; never `auto`."""

    @property
    def inputs(self) -> Sequence[Tensor]: ...

    @property
    def outputs(self) -> Sequence[Tensor]: ...

    def run(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        """Every output, in the order of `outputs`, as arrays that the caller may keep.

        Inputs are cast to their tensors' types. Raises ValueError for a wrong name or shape, and
        InferenceError if the runtime fails.
        """

    def close(self) -> None:
        """Give the device back. It is safe to repeat."""


def in_order(inputs: Mapping[str, Array], tensors: Sequence[Tensor]) -> list[Array]:
    """The arrays of a call, checked against the tensors, contiguous and of their types."""
    if inputs.keys() != {tensor.name for tensor in tensors}:
        raise ValueError(f"the inputs are {[t.name for t in tensors]}, not {list(inputs)}")
    for tensor in tensors:
        if not tensor.takes(shape := inputs[tensor.name].shape):
            raise ValueError(f"the input {tensor.name} is {tensor.shape}, not {shape}")
    return [np.asarray(inputs[tensor.name], tensor.dtype, order="C") for tensor in tensors]


def is_out_of_memory(error: BaseException) -> bool:
    """Runtimes written in C++ say so only in their messages."""
    signs = ("bad_alloc", "Failed to allocate", "Cannot allocate memory")
    return isinstance(error, MemoryError) or any(sign in str(error) for sign in signs)
