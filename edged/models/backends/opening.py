"""Opens a model on a backend, and proves it with a test call."""

import base64
import logging
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

from edged.config import models
from edged.core.errors import ModelError
from edged.models.backends import onnx_runtime, opencl, rknn, split, tflite
from edged.models.backends.session import (
    BackendError,
    InferenceError,
    ModelFile,
    Placement,
    Session,
)
from edged.models.backends.split import open_split

log = logging.getLogger(__name__)

# A convolution, because that needs cuDNN as well as CUDA.
ONNX_MODEL = """
<ir_version: 7, opset_import: ["" : 13]>
probe (float[1, 1, 8, 8] x) => (float[1, 1, 8, 8] y) <float[1, 1, 1, 1] w = {2}> { y = Conv(x, w) }
"""
# y = -x for one float, in TFLite's binary form.
TFLITE_MODEL = (
    "GAAAAFRGTDMAAA4AFAAQAAwACAAAAAQADgAAABAAAAAcAAAA8AAAAAMAAAABAAAACAAAAAQABAAEAAAAAQAAABAAAAAM"
    "ABQAEAAMAAgABAAMAAAAEAAAADwAAABAAAAARAAAAAEAAAAQAAAAAAAKAAwAAAAIAAQACgAAAAgAAAAMAAAAAQAAAAEA"
    "AAABAAAAAAAAAAEAAAABAAAAAQAAAAAAAAACAAAARAAAAAQAAADY////DAAAABAAAAAUAAAAAQAAAAEAAAABAAAAeQAA"
    "AAEAAAABAAAAFAAQAAwAAAAAAAgAAAAAAAAABAAUAAAADAAAABAAAAAUAAAAAQAAAAEAAAABAAAAeAAAAAEAAAABAAAA"
    "AQAAABAAAAAMAAwACwAAAAAABAAMAAAAOwAAAAAAADs="
)


def open_session(model: ModelFile, placement: Placement) -> Session:
    """A session that has made one call. Raises ModelError, or BackendError, with the cause."""
    if isinstance(model.source, Path) and model.suffix == split.SUFFIX:
        return open_split(model.source, placement, open_session)
    if not models.runs(placement.backend, model.suffix):
        raise ModelError(f"The backend {placement.backend} cannot run {model}.")
    *better, last = candidates(placement.backend, model.suffix)
    for backend in better:
        try:
            return _proved(model, replace(placement, backend=backend))
        except ModelError as error:
            log.warning("%s is passed over: %s", backend, error)
    return _proved(model, replace(placement, backend=last))


def candidates(backend: str, suffix: str) -> list[str]:
    """The backends to try, best first. For `auto`, one that is not installed is left out.

    So is OpenCL without a GPU: on a CPU it is far slower than onnxruntime.
    """
    if backend != models.AUTO:
        return [backend]
    *better, last = models.BY_SUFFIX[suffix]
    useful = (name for name in better if name != models.OPENCL or opencl.has_gpu())
    return [*(name for name in useful if not why_not_installed(name)), last]


def means_cpu(backend: str) -> bool:
    """Whether an ONNX model would be tried nowhere else."""
    return candidates(backend, ".onnx") == [models.CPU]


def why_not_installed(backend: str) -> str | None:
    """None if its software is here, which says nothing of the device."""
    try:
        if backend == models.RKNN:
            rknn.runtime()
        elif backend == models.TFLITE:
            tflite.runtime()
        elif backend == models.OPENCL:
            opencl.require_runtime()
        else:
            onnx_runtime.require_provider(backend)
        if backend == models.TENSORRT:
            from edged.models.backends import tensorrt

            tensorrt.library_version()
    except BackendError as error:
        return str(error)
    return None


def _proved(model: ModelFile, placement: Placement) -> Session:
    session = _load(model, placement)
    try:
        session.run(model.test_call(session.inputs))
    except (InferenceError, ValueError, TypeError) as error:
        session.close()
        raise BackendError(f"{model} fails its first call on {session.backend}: {error}") from None
    return session


def _load(model: ModelFile, placement: Placement) -> Session:
    if placement.backend == models.TFLITE:
        return tflite.TfliteSession(model, placement)
    if placement.backend == models.RKNN:
        return rknn.RknnSession(model, placement)
    if placement.backend == models.OPENCL:
        return opencl.OpenClSession(model, placement)
    if placement.backend == models.TENSORRT:
        from edged.models.backends import tensorrt

        return tensorrt.open_engine(model, placement)
    return onnx_runtime.OnnxSession(model, placement)


@dataclass(frozen=True)
class BackendStatus:
    """Which backends work on this machine, and why the others do not."""

    backend: str
    installed: bool
    works: bool | None
    """None if it was not tried: only Rockchip's converter can make a model for the NPU."""
    cause: str = ""
    """Why it does not work, with the mend."""


def survey() -> list[BackendStatus]:
    """Try each backend on a tiny model. TensorRT may take half a minute."""
    return [examine(backend) for backend in models.NAMES]


def examine(backend: str) -> BackendStatus:
    if cause := why_not_installed(backend):
        return BackendStatus(backend, installed=False, works=False, cause=cause)
    if backend == models.RKNN:
        return BackendStatus(backend, installed=True, works=None)
    with tempfile.TemporaryDirectory() as folder:
        try:
            open_session(_probe(backend, Path(folder)), Placement(backend)).close()
        except ModelError as error:
            return BackendStatus(backend, installed=True, works=False, cause=str(error))
    return BackendStatus(backend, installed=True, works=True)


def _probe(backend: str, folder: Path) -> ModelFile:
    if backend == models.TFLITE:
        (path := folder / "probe.tflite").write_bytes(base64.b64decode(TFLITE_MODEL))
        return ModelFile(path)
    import onnx.parser

    return ModelFile(onnx.parser.parse_model(ONNX_MODEL).SerializeToString())
