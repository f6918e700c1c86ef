"""Runs TFLite models through ai-edge-litert, or through tflite-runtime where that works."""

import ctypes
import importlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from edged.config.models import TFLITE
from edged.core.errors import ModelError, describe_error
from edged.models.backends.session import (
    Array,
    BackendError,
    InferenceError,
    ModelFile,
    Placement,
    Tensor,
    in_order,
)

RUNTIMES = ("ai_edge_litert.interpreter", "tflite_runtime.interpreter")
DELEGATE = "delegate"
"""The option that names a delegate's library. The other options are that delegate's own."""

Details = Mapping[str, Any]


class TfliteSession:
    """Shapes are always fixed: a delegate would compile the graph again for each new one."""

    backend = TFLITE

    def __init__(self, model: ModelFile, placement: Placement) -> None:
        self._interpreter = _interpreter(model, placement)
        self._input_details = self._interpreter.get_input_details()
        self._output_details = self._interpreter.get_output_details()
        if len({details["name"] for details in self._output_details}) < len(self._output_details):
            for number, details in enumerate(self._output_details):  # its names were stripped
                details["name"] = f"output{number}"
        self.inputs = [_tensor(details) for details in self._input_details]
        self.outputs = [_tensor(details) for details in self._output_details]

    def run(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        arrays = in_order(inputs, self.inputs)
        try:
            for details, array in zip(self._input_details, arrays, strict=True):
                self._interpreter.set_tensor(details["index"], _quantised(array, details))
            self._interpreter.invoke()
            return {
                details["name"]: _real(self._interpreter.get_tensor(details["index"]), details)
                for details in self._output_details
            }
        except Exception as error:
            raise InferenceError(describe_error(error, brief=True)) from None

    def close(self) -> None:
        self._interpreter = None


def runtime() -> Any:
    """The module that has `Interpreter` and `load_delegate`."""
    causes = []
    for name in RUNTIMES:
        try:
            return importlib.import_module(name)
        except ImportError as error:
            causes.append(describe_error(error, brief=True))
    raise BackendError(f"TFLite cannot be loaded ({causes[0]}). Run `pip install ai-edge-litert`.")


def _interpreter(model: ModelFile, placement: Placement) -> Any:
    module = runtime()
    delegates = _delegates(module, placement.options)
    try:
        interpreter = module.Interpreter(
            model_path=str(model.source),
            num_threads=placement.threads,
            experimental_delegates=delegates,
        )
        for details in interpreter.get_input_details():
            sides = tuple(None if side < 0 else int(side) for side in details["shape_signature"])
            if None in sides:
                shape = model.test_shape(Tensor(details["name"], sides))
                interpreter.resize_tensor_input(details["index"], shape)
        interpreter.allocate_tensors()
    except SystemError:
        raise BackendError(
            f"{module.__name__.partition('.')[0]} does not work with NumPy {np.__version__}. "
            "Run `pip install ai-edge-litert`, or `pip install 'numpy<2'`."
        ) from None
    except (ValueError, RuntimeError) as error:
        raise ModelError(
            f"{model} is not a TFLite model that can run: {describe_error(error, brief=True)}"
        ) from None
    return interpreter


def _delegates(module: Any, options: Mapping[str, str]) -> list[Any]:
    if not options:
        return []
    if DELEGATE not in options:
        raise ModelError(f"TFLite has no option {min(options)!r} without a `{DELEGATE}`.")
    own = {key: value for key, value in options.items() if key != DELEGATE}
    try:
        # Given a library that is no delegate, the runtime prints a traceback as it cleans up.
        ctypes.CDLL(options[DELEGATE])["tflite_plugin_create_delegate"]
        return [module.load_delegate(options[DELEGATE], own)]
    except (OSError, ValueError, AttributeError) as error:
        raise BackendError(
            f"The delegate {options[DELEGATE]} cannot be loaded, or finds no device: "
            f"{describe_error(error, brief=True)}"
        ) from None


def _tensor(details: Details) -> Tensor:
    scale, _ = details["quantization"]
    dtype = "float32" if scale else np.dtype(details["dtype"]).name
    return Tensor(details["name"], tuple(map(int, details["shape"])), dtype)


def _quantised(real: Array, details: Details) -> Array:
    scale, zero_point = details["quantization"]
    if not scale:
        return real
    limits = np.iinfo(details["dtype"])
    steps: Array = np.rint(real / np.float32(scale)) + np.float32(zero_point)
    return steps.clip(limits.min, limits.max).astype(details["dtype"])


def _real(stored: Array, details: Details) -> Array:
    scale, zero_point = details["quantization"]
    if not scale:
        return stored
    real: Array = (stored.astype(np.float32) - np.float32(zero_point)) * np.float32(scale)
    return real
