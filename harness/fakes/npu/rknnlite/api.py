"""A fake of rknn-toolkit-lite2. Its model is an ONNX file, named .rknn.

It is fed channels-last, and so are that file's uint8 inputs. Its other inputs are channels-first.

Orders: `start` is "refuse" or "raise"; `call` is "none" or "stall";
with `every`, only each such call misbehaves.
"""

import logging
from pathlib import Path

import onnxruntime

from edged.models.backends import rknn
from harness.fakes import Device

rknn.DEVICE_TREE = Device().folder / "compatible"  # the fake board comes with its NPU

logging._nameToLevel = {name[0]: level for name, level in logging._nameToLevel.items()}
for _letter, _level in logging._nameToLevel.items():
    logging._levelToName[_level] = _letter


class RKNNLite:
    def __init__(self, verbose=False):
        self._device = Device()
        self._model = self._session = None
        self._calls = 0

    def load_rknn(self, path):
        """It only reads: damage shows in `init_runtime`."""
        try:
            self._model = Path(path).read_bytes()
        except OSError:
            return -1
        return 0

    def init_runtime(self, target=None, device_id=None, async_mode=False, core_mask=0):
        self._device.record("start", core_mask=core_mask)
        if self._device.order("start") == "raise":
            raise Exception("RKNN init failed. error code: RKNN_ERR_DEVICE_UNAVAILABLE")
        if self._device.order("start") == "refuse":
            return -1
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        try:
            self._session = onnxruntime.InferenceSession(self._model, options)
        except Exception:
            return -1
        return 0

    def inference(self, inputs, data_type=None, data_format=None, inputs_pass_through=None):
        self._calls += 1
        due = self._calls % (self._device.order("every") or 1) == 0
        order = self._device.order("call") if due else None
        if order == "stall":
            self._device.stall_while("call")
        if order == "none" or any(a.ndim != 4 for a in inputs) or "nchw" in (data_format or ()):
            return None
        inputs = [each if each.dtype == "uint8" else each.transpose(0, 3, 1, 2) for each in inputs]
        try:
            names = [value.name for value in self._session.get_inputs()]
            return self._session.run(None, dict(zip(names, inputs, strict=True)))
        except BaseException:
            return None

    def release(self):
        if self._session:
            self._device.record("release")
        self._session = None
