"""Runs ONNX models through onnxruntime, which is imported on first use."""

import platform
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from edged.config.models import CPU, CUDA, TENSORRT
from edged.core.errors import ModelError, ModelUnavailableError, describe_error
from edged.models.backends.session import (
    Array,
    BackendError,
    Floats,
    InferenceError,
    ModelFile,
    Placement,
    Shape,
    Tensor,
    in_order,
    is_out_of_memory,
)

LOG_FATAL_ONLY = 4  # errors arrive as exceptions; logging them too would say everything twice
PROVIDERS = {
    CPU: "CPUExecutionProvider",
    CUDA: "CUDAExecutionProvider",
    TENSORRT: "TensorrtExecutionProvider",
}
DTYPES = {"float": "float32", "double": "float64"}
DEFAULT_OPTIONS = {
    # The exhaustive search takes long at every start, and the arena would double as it grows.
    CUDA: {"cudnn_conv_algo_search": "HEURISTIC", "arena_extend_strategy": "kSameAsRequested"},
}


class OnnxSession:
    """Only the CPU keeps sides free: other providers plan afresh, and slowly, for a new shape."""

    def __init__(self, model: ModelFile, placement: Placement) -> None:
        self.backend = placement.backend
        self._session = _open(model, placement)
        pinned = {} if self.backend == CPU else model.shapes
        self.inputs = [_tensor(value, pinned) for value in self._session.get_inputs()]
        self.outputs = [_tensor(value, {}) for value in self._session.get_outputs()]

    def run(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        arrays = in_order(inputs, self.inputs)
        feed = {tensor.name: array for tensor, array in zip(self.inputs, arrays, strict=True)}
        try:
            results = self._session.run(None, feed)
        except Exception as error:
            raise InferenceError(describe_error(error, brief=True)) from None
        return {tensor.name: array for tensor, array in zip(self.outputs, results, strict=True)}

    def close(self) -> None:
        self._session = None


def require_provider(backend: str) -> None:
    """Raise unless onnxruntime was built with this provider, which says nothing of the device."""
    built_in = _runtime().get_available_providers()
    if (provider := PROVIDERS.get(backend, backend)) not in built_in:
        advice = " Install onnxruntime-gpu in its place." if backend in PROVIDERS else ""
        raise BackendError(
            f"This onnxruntime has no {provider}, only {', '.join(built_in)}.{advice}"
        )


def _open(model: ModelFile, placement: Placement) -> Any:
    backend = placement.backend
    require_provider(backend)
    provider = PROVIDERS.get(backend, backend)
    providers = [(provider, {**DEFAULT_OPTIONS.get(backend, {}), **placement.options})]
    if backend == TENSORRT:  # for the operators that it lacks
        providers.append((PROVIDERS[CUDA], DEFAULT_OPTIONS[CUDA]))
    source = str(model.source) if isinstance(model.source, Path) else model.source
    try:
        session = _runtime().InferenceSession(
            source, _options(placement.threads), providers=providers, enable_fallback=0
        )
    except Exception as error:
        if is_out_of_memory(error):
            raise ModelUnavailableError(f"Memory ran out while loading {model}.") from None
        if backend == CPU:
            raise ModelError(
                f"{model} is damaged or cannot run: {describe_error(error, brief=True)}"
            ) from None
        raise BackendError(
            f"{provider} cannot load {model}: {describe_error(error, brief=True)}"
        ) from None
    if provider not in (running := session.get_providers()):
        raise BackendError(
            f"{provider} did not start, and onnxruntime would have used {running[0]} instead. "
            "Its libraries may be missing, or the device closed to this user."
        )
    return session


def _tensor(value: Any, pinned: Mapping[str, Shape]) -> Tensor:
    dtype = value.type.removeprefix("tensor(").removesuffix(")")
    shape = tuple(side if isinstance(side, int) and side > 0 else None for side in value.shape)
    tensor = Tensor(value.name, shape, DTYPES.get(dtype, dtype))
    return tensor if tensor.fixed else replace(tensor, shape=pinned.get(value.name, shape))


def evaluate(model: bytes, batches: list[Array]) -> list[Floats]:
    """The first output of any model with one input, for each batch."""
    session = _open(ModelFile(model), Placement(CPU))
    name = session.get_inputs()[0].name
    return [session.run(None, {name: batch})[0] for batch in batches]


def runtime_identity() -> str:
    """Whatever makes a prepared model unfit for use when it changes."""
    return f"onnxruntime {_runtime().__version__} {platform.machine()}"


def _options(threads: int) -> Any:
    options = _runtime().SessionOptions()
    options.intra_op_num_threads = threads
    options.inter_op_num_threads = 1
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.enable_mem_pattern = False  # it would keep a plan for every shape that it ever saw
    options.log_severity_level = LOG_FATAL_ONLY
    return options


def _runtime() -> Any:
    try:
        import onnxruntime
    except (ImportError, AttributeError) as error:
        if re.search("numpy|_ARRAY_API", f"{error} {error.__cause__}", re.IGNORECASE):
            advice = "It was built for NumPy 1: run `pip install 'numpy<2' "
            advice += "'opencv-python-headless<4.12'`"
        elif "tegra" in platform.release():
            advice = (
                "On a Jetson edged does not install it, so as not to overwrite NVIDIA's GPU build: "
                "install the onnxruntime-gpu wheel for your JetPack, or `pip install onnxruntime`"
            )
        else:
            advice = "Run `pip install onnxruntime`"
        raise BackendError(
            f"onnxruntime cannot be loaded ({error}). {advice}. "
            "`--detector motion` runs without it."
        ) from None
    return onnxruntime
