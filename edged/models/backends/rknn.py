"""Runs RKNN models on a Rockchip NPU through rknn-toolkit-lite2.

That library raises little: it logs its errors, and returns -1 or None.
"""

import ctypes
import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from edged.config.models import RKNN
from edged.core.errors import ModelError, describe_error
from edged.models.backends.session import (
    Array,
    BackendError,
    InferenceError,
    ModelFile,
    Placement,
    Shape,
    Tensor,
    in_order,
)

DEVICE_TREE = Path("/proc/device-tree/compatible")
CORES = {b"rk3588": 3, b"rk3576": 2}
LIBRARY = "librknnrt.so"
QUERY_COUNTS, QUERY_INPUT, QUERY_OUTPUT = range(3)
ANY_CORE = 0  # the only mask that chips with one core accept
CORE_MASK = "core_mask"
"""The option that replaces the replica's own core: 1, 2, 4, or a sum of them."""


class _TensorAttributes(ctypes.Structure):
    """`rknn_tensor_attr`, as far as it is needed, at its size in librknnrt 2."""

    _fields_ = [
        ("index", ctypes.c_uint32),
        ("rank", ctypes.c_uint32),
        ("sides", ctypes.c_uint32 * 16),
        ("rest", ctypes.c_char * 304),
    ]


class RknnSession:
    backend = RKNN

    def __init__(self, model: ModelFile, placement: Placement) -> None:
        if model.signature is None:
            raise ModelError(f"{model} needs its manifest beside it: RKNN does not tell shapes.")
        self.inputs, self.outputs = model.signature
        with _level_names_kept():
            self._npu = runtime()()
            try:
                self._start(model, _core_mask(placement))
            except ModelError:
                self.close()
                raise

    def run(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        arrays = list(map(_channels_last, in_order(inputs, self.inputs)))
        try:
            results = self._npu.inference(inputs=arrays, data_format=["nhwc"] * len(arrays))
        except Exception as error:
            raise InferenceError(describe_error(error, brief=True)) from None
        if results is None:
            raise InferenceError("the NPU gave no result")
        shapes = [result.shape for result in results]
        if len(shapes) != len(self.outputs) or not all(map(Tensor.takes, self.outputs, shapes)):
            listed = [tensor.shape for tensor in self.outputs]
            raise InferenceError(f"its outputs are {shapes}, but its manifest has {listed}")
        return {
            tensor.name: np.asarray(result, tensor.dtype)
            for tensor, result in zip(self.outputs, results, strict=True)
        }

    def close(self) -> None:
        self._npu.release()

    def _start(self, model: ModelFile, core_mask: int) -> None:
        if self._npu.load_rknn(str(model.source)) != 0:
            raise ModelError(f"{model} does not exist or cannot be read.")
        try:
            cause = "" if self._npu.init_runtime(core_mask=core_mask) == 0 else "it returned -1"
        except Exception as error:
            cause = describe_error(error, brief=True)
        if cause:
            raise BackendError(
                f"The NPU does not start with {model} ({cause}). The file may be damaged, "
                "librknnrt.so older than the converter, or /dev/dri closed to this user; "
                "`edged doctor` checks the last two."
            )


def runtime() -> Any:
    """The class RKNNLite."""
    try:
        with _level_names_kept():
            from rknnlite.api import RKNNLite
    except (ImportError, OSError) as error:
        raise BackendError(
            f"RKNN cannot be loaded ({describe_error(error, brief=True)}). On a Rockchip board, "
            "run `pip install rknn-toolkit-lite2`."
        ) from None
    return RKNNLite


def reported_shapes(source: Path) -> tuple[list[Shape], list[Shape]] | None:
    """Of the inputs and the outputs, from the C library. None without it, or without an NPU."""
    try:
        library, content = ctypes.CDLL(LIBRARY), source.read_bytes()
    except OSError:
        return None
    context, counts = ctypes.c_uint64(), (ctypes.c_uint32 * 2)()
    if library.rknn_init(ctypes.pointer(context), content, len(content), 0, None):
        return None

    def ask(query: int, answer: Any) -> Any:
        if library.rknn_query(context, query, ctypes.pointer(answer), ctypes.sizeof(answer)):
            raise LookupError
        return answer

    def shapes(query: int, count: int) -> list[Shape]:
        tensors = (ask(query, _TensorAttributes(index)) for index in range(count))
        return [tuple(tensor.sides[: tensor.rank]) for tensor in tensors]

    try:
        inputs, outputs = ask(QUERY_COUNTS, counts)
        return shapes(QUERY_INPUT, inputs), shapes(QUERY_OUTPUT, outputs)
    except LookupError:
        return None
    finally:
        library.rknn_destroy(context)


def is_rockchip() -> bool:
    return b"rockchip," in _board()


def _board() -> bytes:
    try:
        return DEVICE_TREE.read_bytes()
    except OSError:
        return b""


def _channels_last(array: Array) -> Array:
    """The only layout that every version takes. Pictures have it; a split model's floats do not."""
    if array.dtype == np.uint8 or array.ndim != 4:
        return array
    return np.ascontiguousarray(array.transpose(0, 2, 3, 1))


def _core_mask(placement: Placement) -> int:
    if unknown := sorted(placement.options.keys() - {CORE_MASK}):
        raise ModelError(f"RKNN has no option {unknown[0]!r}, only `{CORE_MASK}`.")
    if written := placement.options.get(CORE_MASK):
        try:
            return int(written, 0)
        except ValueError:
            raise ModelError(f"`{CORE_MASK}` must be a number, not {written!r}.") from None
    cores = next((count for chip, count in CORES.items() if chip in _board()), None)
    return 1 << placement.replica % cores if cores else ANY_CORE


@contextmanager
def _level_names_kept() -> Iterator[None]:
    """The library renames the levels of `logging`, after which `setLevel("INFO")` raises."""
    tables = {name: dict(getattr(logging, name)) for name in ("_levelToName", "_nameToLevel")}
    try:
        yield
    finally:
        for name, table in tables.items():
            setattr(logging, name, table)
