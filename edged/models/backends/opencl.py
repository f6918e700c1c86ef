"""Runs ONNX models on an OpenCL device, such as a Mali GPU, through tinygrad.

tinygrad keeps global state, takes minutes to build a model's kernels, and lets a driver's crash
through. So each model has a child process, where its weights and buffers stay on the device.
"""

import ctypes
import functools
import importlib.util
import os
import socket
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping
from multiprocessing.connection import Connection
from pathlib import Path
from queue import SimpleQueue
from typing import Any, NoReturn

import msgspec
import numpy as np
from msgspec import msgpack

from edged.config.models import OPENCL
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

LIBRARY = "libOpenCL.so.1"
GPU_NODES = ("mali*", "dri/renderD*", "nvidia[0-9]*", "kgsl*")
GPU_TYPE = 4  # CL_DEVICE_TYPE_GPU
BUILD_SECONDS = 1800
CALL_SECONDS = 60
ASK_SECONDS = 20
# The child must find the same packages as its parent, and nothing else in the working directory.
BOOT = f"import sys; sys.path[:] = sys.argv[2:]; import {__name__} as child; child.%s()"


class _Load(msgspec.Struct):
    model: bytes
    shapes: dict[str, Shape]
    test_side: int


class _Answer(msgspec.Struct):
    error: str = ""
    inputs: list[Tensor] = []
    outputs: list[Tensor] = []
    values: list[bytes] = []


class OpenClSession:
    """Shapes are fixed, since each has kernels of its own."""

    backend = OPENCL

    def __init__(self, model: ModelFile, placement: Placement) -> None:
        require_runtime()
        if placement.options:
            raise ModelError(f"OpenCL has no option {min(placement.options)!r}.")
        try:
            content = model.source.read_bytes() if isinstance(model.source, Path) else model.source
        except OSError as error:
            raise ModelError(f"Cannot read {model}: {error.strerror}.") from None
        ours, theirs = socket.socketpair()
        with theirs:
            self._child = subprocess.Popen(
                _command("serve", theirs.fileno()),
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                env={**os.environ, **_settings(placement.cache)},
                start_new_session=True,  # Ctrl-C is for the parent to act on
            )
        self._link = Connection(ours.detach())
        try:
            answer = self._ask(_Load(content, dict(model.shapes), model.test_side), BUILD_SECONDS)
        except InferenceError as error:
            self.close()
            raise BackendError(f"OpenCL cannot load {model}: {error}") from None
        self.inputs, self.outputs = answer.inputs, answer.outputs

    def run(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        arrays = in_order(inputs, self.inputs)
        answer = self._ask([array.tobytes() for array in arrays], CALL_SECONDS)
        return _arrays(self.outputs, answer.values)

    def close(self) -> None:
        self._link.close()
        self._child.kill()
        threading.Thread(target=self._child.wait, daemon=True).start()  # it may hang in a driver

    def _ask(self, request: object, seconds: float) -> _Answer:
        try:
            self._link.send_bytes(msgpack.encode(request))
            if not self._link.poll(seconds):
                self.close()
                raise InferenceError(f"the device gave no answer within {seconds} s")
            answer = msgpack.decode(self._link.recv_bytes(), type=_Answer)
        except (EOFError, OSError):
            raise InferenceError("the process that drives the device has ended") from None
        if answer.error:
            raise InferenceError(answer.error)
        return answer


def require_runtime() -> None:
    if not importlib.util.find_spec("tinygrad"):
        raise BackendError("OpenCL needs Python 3.11 or later, and `pip install '.[opencl]'`.")
    try:
        ctypes.CDLL(LIBRARY)
    except OSError:
        raise BackendError(
            f"There is no {LIBRARY}. Install ocl-icd-libopencl1, and the GPU's OpenCL driver."
        ) from None


@functools.cache
def has_gpu() -> bool:
    """Whether tinygrad would find one. A child asks, since a driver can weigh 100 MB."""
    if not any(any(Path("/dev").glob(pattern)) for pattern in GPU_NODES):
        return False
    try:
        asked = subprocess.run(_command("tell_of_gpu", 0), capture_output=True, timeout=ASK_SECONDS)
    except subprocess.TimeoutExpired:
        return False
    return asked.stdout.endswith(b"gpu\n")


def _command(function: str, descriptor: int) -> list[str]:
    return [sys.executable, "-c", BOOT % function, str(descriptor), *map(str, sys.path)]


def _settings(cache: Path | None) -> dict[str, str]:
    if cache is None:
        return {"DEV": "CL", "CACHELEVEL": "0"}
    folder = cache / "opencl"
    return {"DEV": "CL", "CACHEDB": str(folder / "kernels.db"), "XDG_CACHE_HOME": str(folder)}


def _arrays(tensors: list[Tensor], values: list[bytes]) -> dict[str, Array]:
    return {
        tensor.name: np.frombuffer(value, tensor.dtype).reshape(tensor.shape).copy()  # type: ignore[arg-type]
        for tensor, value in zip(tensors, values, strict=True)
    }


# The child's side.


def tell_of_gpu() -> None:
    """tinygrad looks only at the first platform."""
    library, platform, count = ctypes.CDLL(LIBRARY), ctypes.c_void_p(), ctypes.c_uint32()
    if library.clGetPlatformIDs(1, ctypes.byref(platform), None) == 0:
        library.clGetDeviceIDs(platform, ctypes.c_uint64(GPU_TYPE), 0, None, ctypes.byref(count))
    print("gpu" if count.value else "none")


def serve() -> NoReturn:
    link, requests = Connection(int(sys.argv[1])), SimpleQueue[bytes]()

    def listen() -> None:
        """It ends with its parent, even in the middle of a build."""
        try:
            while True:
                requests.put(link.recv_bytes())
        finally:
            os._exit(0)

    threading.Thread(target=listen, daemon=True).start()
    call = None
    while True:
        request = requests.get()
        try:
            if call is None:
                answer, call = _build(msgpack.decode(request, type=_Load))
            else:
                answer = _Answer(values=call(msgpack.decode(request)))
        except Exception as error:
            answer = _Answer(describe_error(error, brief=True))
        link.send_bytes(msgpack.encode(answer))


def _build(load: _Load) -> tuple[_Answer, Callable[[list[bytes]], list[bytes]]]:
    tinygrad = importlib.import_module("tinygrad")
    runner = importlib.import_module("tinygrad.nn.onnx").OnnxRunner(
        tinygrad.Tensor(load.model, device="PYTHON")
    )
    runner.to("CL")
    wanted, inputs = ModelFile(b"", load.shapes, test_side=load.test_side), []
    for name, spec in runner.graph_inputs.items():
        sides = tuple(side if isinstance(side, int) and side > 0 else None for side in spec.shape)
        shape = wanted.test_shape(Tensor(name, sides))
        inputs.append(Tensor(name, shape, np.dtype(spec.dtype.fmt).name))
    if not (inputs and runner.graph_outputs):
        raise ModelError("it is damaged, or not an ONNX model")

    def forward(*tensors: Any) -> list[Any]:
        results = runner(dict(zip(runner.graph_inputs, tensors, strict=True)))
        return [result.contiguous().realize() for result in results.values()]

    recorded = tinygrad.TinyJit(forward)

    def run(arrays: Mapping[str, Array]) -> list[Array]:
        tensors = (tinygrad.Tensor(array).realize() for array in arrays.values())
        return [result.numpy() for result in recorded(*tensors)]

    for _ in range(2):  # the first call builds the kernels, and the second records their order
        results = run(wanted.test_call(inputs))
    named = zip(runner.graph_outputs, results, strict=True)
    outputs = [Tensor(name, result.shape, result.dtype.name) for name, result in named]
    return _Answer(inputs=inputs, outputs=outputs), lambda values: [
        result.tobytes() for result in run(_arrays(inputs, values))
    ]
