"""Runs ONNX models on TensorRT, from engines that are built once and kept.

A build can take ten minutes, needs much memory, and in onnxruntime 1.23 holds Python's lock
throughout. So a child process does it, and the worker only loads the result.
"""

import ctypes
import fcntl
import hashlib
import logging
import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import msgspec

from edged.config.models import TENSORRT
from edged.core import linux
from edged.core.errors import ModelError, describe_error
from edged.models.backends.onnx_runtime import OnnxSession, require_provider, runtime_identity
from edged.models.backends.session import BackendError, ModelFile, Placement, Shape, Tensor

log = logging.getLogger(__name__)

LIBRARIES = ("libnvinfer.so.11", "libnvinfer.so.10", "libnvinfer.so.8")
HARDWARE = ("proc/device-tree/model", "etc/nv_tegra_release", "proc/driver/nvidia/version")
DEFAULT_OPTIONS = {"trt_fp16_enable": "True", "trt_max_workspace_size": str(1 << 30)}
BUILD_SECONDS = 1800
MAX_ENGINES = 12  # each model, set of labels and upgrade adds one
PINNED_MODEL = "model.onnx"
FINISHED = "finished"  # written last, so a folder without it is a build that was cut short

# The child must find the same packages as its parent, and nothing else in the working directory.
BOOT = (
    "import sys; sys.path[:] = sys.argv[1:]; import edged.models.backends.tensorrt as t; t.serve()"
)


class EngineRequest(msgspec.Struct):
    """What the child is to build."""

    model: bytes
    shapes: dict[str, Shape]
    options: dict[str, str]
    folder: str
    parent: int


def open_engine(model: ModelFile, placement: Placement) -> OnnxSession:
    require_provider(placement.backend)
    if placement.cache is None:
        with tempfile.TemporaryDirectory() as scratch:
            return open_engine(model, replace(placement, cache=Path(scratch)))
    try:
        order = _order(model, placement, placement.cache / "engines")
        folder = Path(order.folder)
        folder.parent.mkdir(parents=True, exist_ok=True)
        with (folder.parent / ".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)  # replicas wait for the first one's build
            if (folder / FINISHED).exists():
                os.utime(folder)
                with suppress(ModelError):  # damaged, perhaps: a build will tell
                    return _load(order, placement)
            log.info("Building a TensorRT engine in %s, which can take ten minutes", folder)
            _build(order, model)
            _forget_least_used(folder)
            return _load(order, placement)
    except OSError as error:
        raise ModelError(f"Cannot build an engine: {error.filename}: {error.strerror}.") from None


def library_version() -> int:
    for name in LIBRARIES:
        with suppress(OSError):
            return int(ctypes.CDLL(name).getInferLibVersion())
    raise BackendError("TensorRT is not installed: there is no libnvinfer. JetPack includes it.")


def serve() -> None:
    """The child's side: an order on stdin, and the cause of any failure on stdout."""
    order = msgspec.msgpack.decode(sys.stdin.buffer.read(), type=EngineRequest)
    linux.die_with(order.parent)
    complaints = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # onnxruntime prints too
    try:
        Path(order.folder, PINNED_MODEL).write_bytes(_pinned(order))
        session = _load(order, Placement(TENSORRT))
        # A part of the graph whose shapes are known only at a call is built then.
        session.run(ModelFile(order.model).test_call(session.inputs))
        if not any(Path(order.folder).glob("*.engine")):
            raise BackendError("it supports no part of the model, and left it all to CUDA")
    except Exception as error:
        with complaints:
            complaints.write(describe_error(error, brief=True))
        os._exit(1)
    os._exit(0)  # with CPU cores offline, onnxruntime aborts if Python shuts down in order


def _order(model: ModelFile, placement: Placement, engines: Path) -> EngineRequest:
    """An engine is good only for what it was built from and on, so all that names its folder."""
    content = model.source.read_bytes() if isinstance(model.source, Path) else model.source
    machine = _digest(runtime_identity(), library_version(), [_read(name) for name in HARDWARE])
    options = {**DEFAULT_OPTIONS, **placement.options}
    shapes = dict(model.shapes)
    folder = engines / _digest(machine, hashlib.sha256(content).hexdigest(), shapes, options)
    caches = {
        "trt_engine_cache_enable": "True",
        "trt_engine_cache_path": str(folder),
        # Timings serve every model on this machine, and make later builds ten times as quick.
        "trt_timing_cache_enable": "True",
        "trt_timing_cache_path": str(engines / f".timings-{machine}"),
    }
    return EngineRequest(content, shapes, options | caches, str(folder), os.getpid())


def _digest(*facts: object) -> str:
    return hashlib.sha256(msgspec.json.encode(facts, order="sorted")).hexdigest()[:20]


def _read(name: str) -> bytes:
    try:
        return Path("/", name).read_bytes()
    except OSError:
        return b""


def _load(order: EngineRequest, placement: Placement) -> OnnxSession:
    pinned = ModelFile(Path(order.folder, PINNED_MODEL))
    return OnnxSession(pinned, replace(placement, options=order.options))


def _build(order: EngineRequest, model: ModelFile) -> None:
    folder, timings = Path(order.folder), Path(order.options["trt_timing_cache_path"])
    cause = _run_child(order, folder, timings)
    if timings.name in cause:  # timings that a power failure cut short would stop every build
        shutil.rmtree(timings, ignore_errors=True)
        cause = _run_child(order, folder, timings)
    if cause:
        shutil.rmtree(folder, ignore_errors=True)
        raise BackendError(f"TensorRT built no engine for {model}: {cause}")
    (folder / FINISHED).touch()


def _run_child(order: EngineRequest, folder: Path, timings: Path) -> str:
    """Why it failed, or nothing."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    timings.mkdir(exist_ok=True)
    try:
        child = subprocess.run(
            [sys.executable, "-c", BOOT, *map(str, sys.path)],
            input=msgspec.msgpack.encode(order),
            stdout=subprocess.PIPE,
            timeout=BUILD_SECONDS,
            start_new_session=True,  # Ctrl-C is for the parent to act on
        )
    except subprocess.TimeoutExpired:
        return f"it took over {BUILD_SECONDS} s"
    if child.returncode == 0:
        return ""
    return child.stdout.decode(errors="replace") or f"it ended with status {child.returncode}"


def _pinned(order: EngineRequest) -> bytes:
    """With a free side, TensorRT would build during a call, and again for each new shape."""
    import onnx

    model = onnx.load_from_string(order.model)
    wanted = ModelFile(order.model, order.shapes)
    constants = {tensor.name for tensor in model.graph.initializer}
    for value in model.graph.input:
        if value.name not in constants:
            sides = value.type.tensor_type.shape.dim
            tensor = Tensor(value.name, tuple(max(side.dim_value, 0) or None for side in sides))
            for side, length in zip(sides, wanted.test_shape(tensor), strict=True):
                side.dim_value = length
    return bytes(onnx.shape_inference.infer_shapes(model).SerializeToString())


def _forget_least_used(newest: Path) -> None:
    others = [folder for folder in newest.parent.glob("[!.]*") if folder != newest]
    others.sort(key=lambda folder: folder.stat().st_mtime, reverse=True)
    for folder in others[MAX_ENGINES - 1 :]:
        shutil.rmtree(folder, ignore_errors=True)
