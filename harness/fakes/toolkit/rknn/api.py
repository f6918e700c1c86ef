"""A fake of rknn-toolkit2. What it exports is what the fake of the board's runtime runs.

Mean and deviation are compiled in. Its INT8 only clips and rounds each output, to the range that
calibration gave, so it shows a wrong calibration but says nothing of the real toolkit's accuracy.

Orders: `fail` names a call that returns -1, `crash` one that dies; `garbage` spoils the results.
"""

import functools
import json
import os
import signal
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto, helper, numpy_helper

from harness.fakes import Device


def call(method):
    """As the real ones, it logs an error and returns -1."""

    @functools.wraps(method)
    def guarded(self, *arguments, **keywords):
        print(f"I {method.__name__} ...")
        if Device().order("crash") == method.__name__:
            os.kill(os.getpid(), signal.SIGKILL)
        try:
            if Device().order("fail") == method.__name__:
                raise ValueError("the operator is not supported")
            method(self, *arguments, **keywords)
        except Exception as error:
            print(f"\x1b[1;31mE\x1b[0m {method.__name__}: {error!r}", flush=True)
            return -1
        return 0

    return guarded


class RKNN:
    @call
    def config(self, mean_values=None, std_values=None, target_platform=None):
        assert target_platform == "rk3588"
        self._statistics = mean_values, std_values

    @call
    def load_onnx(self, model):
        self._model = onnx.load(model)
        graph = self._model.graph
        sides = [side for value in graph.input for side in value.type.tensor_type.shape.dim]
        assert all(side.dim_value for side in sides), "a dynamic input needs input_size_list"
        if self._statistics[0]:
            self._read_bytes(graph.input[0])

    @call
    def build(self, do_quantization=True, dataset=None):
        lines = Path(dataset).read_text().splitlines() if do_quantization else []
        calls = [[np.load(name) for name in line.split()] for line in lines]
        assert calls or not do_quantization, "the dataset is empty"
        shapes = [array.shape for array in calls[0]] if calls else None
        Device().record("build", samples=len(calls), shapes=shapes)
        session = _session(self._model)
        if self._statistics[0]:
            calls = [[planes.transpose(0, 2, 3, 1)] for (planes,) in calls]
        results = [_run(session, inputs) for inputs in calls]
        for value, arrays in zip(
            self._model.graph.output, zip(*results, strict=True), strict=False
        ):
            self._round(value.name, min(np.min(arrays), 0), max(np.max(arrays), 1e-6))

    @call
    def hybrid_quantization_step1(self, dataset):
        assert self.build(True, dataset) == 0
        tensors = {node.output[0]: {} for node in self._model.graph.node}
        choices = {"custom_quantize_layers": {}, "quantize_parameters": tensors}
        Path("model.quantization.cfg").write_text(json.dumps(choices))
        onnx.save(self._model, "model.model")

    @call
    def hybrid_quantization_step2(self, model_input, data_input, model_quantization_cfg):
        self._model = onnx.load(model_input)
        choices = json.loads(Path(model_quantization_cfg).read_text())
        Device().record("hybrid", tensors=choices["custom_quantize_layers"])

    @call
    def export_rknn(self, export_path):
        Path(export_path).write_bytes(self._model.SerializeToString())

    @call
    def init_runtime(self, target=None):
        self._simulator = _session(self._model)

    def inference(self, inputs, data_format=None):
        assert data_format == ["nhwc" if array.dtype == np.uint8 else "nchw" for array in inputs]
        outputs = _run(self._simulator, inputs)
        return [np.zeros_like(each) for each in outputs] if Device().order("garbage") else outputs

    def release(self):
        self._model = None

    def _read_bytes(self, picture):
        _, channels, height, width = (s.dim_value for s in picture.type.tensor_type.shape.dim)
        mean, std = (np.float32(values).reshape(1, 3, 1, 1) for values in self._statistics)
        steps = [
            helper.make_node("Transpose", ["bytes"], ["planar"], perm=[0, 3, 1, 2]),
            helper.make_node("Cast", ["planar"], ["real"], to=TensorProto.FLOAT),
            helper.make_node("Sub", ["real", self._constant(mean)], ["centred"]),
            helper.make_node("Div", ["centred", self._constant(std)], [picture.name]),
        ]
        for step in reversed(steps):
            self._model.graph.node.insert(0, step)
        shape = [1, height, width, channels]
        picture.CopyFrom(helper.make_tensor_value_info("bytes", TensorProto.UINT8, shape))

    def _round(self, name, low, high):
        nodes = self._model.graph.node
        for names in (names for node in nodes for names in (node.input, node.output)):
            names[:] = [f"{name}/exact" if each == name else each for each in names]
        step = np.float32((high - low) / 255)
        scale = [self._constant(np.array(step)), self._constant(np.uint8(round(-low / step)))]
        nodes.append(helper.make_node("QuantizeLinear", [f"{name}/exact", *scale], [f"{name}/8"]))
        nodes.append(helper.make_node("DequantizeLinear", [f"{name}/8", *scale], [name]))

    def _constant(self, array):
        weights = self._model.graph.initializer
        weights.append(numpy_helper.from_array(np.asarray(array), f"fake{len(weights)}"))
        return weights[-1].name


def _session(model):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


def _run(session, inputs):
    names = [value.name for value in session.get_inputs()]
    return session.run(None, dict(zip(names, inputs, strict=True)))
