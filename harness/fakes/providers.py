"""Fakes of onnxruntime's CUDA and TensorRT providers, and of libnvinfer's version.

Orders: `cuda` and `tensorrt` are "quiet" (the session lands on the next provider) or "raise";
`build` is "stall", "nothing" or "abort" (at exit, as with CPU cores offline);
`call` is "raise"; `version` is TensorRT's, and 0 if it is absent.
"""

import atexit
import ctypes
import hashlib
import os
from pathlib import Path
from types import SimpleNamespace

import onnx
import onnxruntime

from harness.fakes import Device

CPU = "CPUExecutionProvider"
ORDERS = {"TensorrtExecutionProvider": "tensorrt", "CUDAExecutionProvider": "cuda"}
REAL_SESSION, REAL_LIBRARY = onnxruntime.InferenceSession, ctypes.CDLL


def install(set_attribute):
    set_attribute(onnxruntime, "InferenceSession", Session)
    set_attribute(onnxruntime, "get_available_providers", lambda: [*ORDERS, CPU])
    set_attribute(ctypes, "CDLL", _library)


def _library(name, *arguments, **keywords):
    if name == "libnvinfer.so.10" and (version := Device().order("version")) != 0:
        return SimpleNamespace(getInferLibVersion=lambda: version or 100300)
    return REAL_LIBRARY(name, *arguments, **keywords)


class Session(REAL_SESSION):
    def __init__(self, model, options=None, providers=(CPU,), enable_fallback=1):
        super().__init__(model, options, providers=[CPU])
        self._device, self._falls_quietly, self._shapes = Device(), enable_fallback, None
        asked = dict((each, {}) if isinstance(each, str) else each for each in providers)
        orders = {name: self._device.order(ORDERS[name]) for name in asked if name != CPU}
        if "raise" in orders.values() and not enable_fallback:
            raise RuntimeError("CUDA failure 100: no CUDA-capable device is detected")
        self._started = [name for name, order in orders.items() if not order]
        self._tensorrt = None
        if self._started:
            self._device.record("start", provider=self._started[0], options=asked[self._started[0]])
        if "TensorrtExecutionProvider" in self._started:
            self._tensorrt = asked["TensorrtExecutionProvider"]
            _refuse_what_tensorrt_does(onnx.load(model).graph)
            self._name = hashlib.sha256(Path(model).read_bytes()).hexdigest()[:8]
            shapes = [value.shape for value in self.get_inputs()]
            if all(isinstance(side, int) for shape in shapes for side in shape):
                self._build(shapes)

    def get_providers(self):
        return [*self._started, CPU]

    def run(self, names, feed):
        if self._started and self._device.order("call") == "raise":
            if not self._falls_quietly:
                raise RuntimeError("CUDA failure 700: an illegal memory access")
            self._started = []
        shapes = [list(array.shape) for array in feed.values()]
        if self._tensorrt is not None and shapes != self._shapes:
            self._build(shapes)
        return super().run(names, feed)

    def _build(self, shapes):
        self._shapes = shapes
        keeps = self._tensorrt.get("trt_engine_cache_enable") == "True"
        engine = Path(self._tensorrt.get("trt_engine_cache_path", ""), f"{self._name}.engine")
        if keeps and engine.exists():
            if engine.read_text() != str(shapes):
                raise RuntimeError("TensorRT EP could not deserialize engine from cache")
            return
        timings = Path(self._tensorrt["trt_timing_cache_path"], "cache_sm87.timing")
        if timings.exists() and timings.read_text() != "timings":
            raise RuntimeError(f"TensorRT EP could not create timing cache: {timings}")
        self._device.record("build", shapes=shapes)
        self._device.stall_while("build")
        if self._device.order("build") == "abort":
            atexit.register(os.abort)
        if keeps and self._device.order("build") != "nothing":
            engine.write_text(str(shapes))
            timings.write_text("timings")


def _refuse_what_tensorrt_does(graph):
    """A uint8 input may only be cast."""
    uint8 = onnx.TensorProto.UINT8
    names = {each.name for each in graph.input if each.type.tensor_type.elem_type == uint8}
    for node in graph.node:
        if node.op_type != "Cast" and names.intersection(node.input):
            raise RuntimeError(f"TensorRT does not support UINT8 in {node.op_type}")
