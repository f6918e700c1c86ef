import sys
from types import SimpleNamespace

import numpy as np
import pytest

from edged.core.errors import ModelError
from edged.models.backends.opening import open_session
from edged.models.backends.session import BackendError, ModelFile, Placement
from harness.networks import tflite_bytes


def doubler(folder, shape=(1, 2, 2, 3), dtype="float32", steps=(None, None)):
    tensors = {name: (list(shape), dtype, each) for name, each in zip("xy", steps, strict=True)}
    (folder / "m.tflite").write_bytes(tflite_bytes(tensors, [("ADD", "xx", "y")], "x", "y"))
    return ModelFile(folder / "m.tflite")


@pytest.mark.parametrize(("dtype", "zero_point"), [("int8", -100), ("uint8", 28)])
@pytest.mark.parametrize(("shape", "layout"), [((1, 2, 2, 3), "nhwc"), ((1, 3, 2, 2), "nchw")])
def test_quantised_tensors_are_rounded_clipped_and_widened(
    tmp_path, dtype, zero_point, shape, layout
):
    model = doubler(tmp_path, shape, dtype, [(0.5, zero_point), (1.0, zero_point)])
    session = open_session(model, Placement())
    assert (session.inputs[0].dtype, session.inputs[0].layout) == ("float32", layout)
    real = np.array([-999, -14, 0, 0.4, 100, 999] * 2).reshape(shape)
    assert session.run({"x": real})["y"].ravel().tolist() == [-28, -28, 0, 1, 200, 227] * 2


@pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("library", ["libedgetpu-missing.so.1", "libm.so.6"])
def test_a_delegate_that_does_not_load_is_named(tmp_path, library):
    with pytest.raises(BackendError, match=f"delegate {library}"):
        open_session(doubler(tmp_path), Placement(options={"delegate": library}))


def test_a_mistyped_delegate_does_not_leave_the_model_on_the_cpu(tmp_path):
    with pytest.raises(ModelError, match="no option 'delegat'"):
        open_session(doubler(tmp_path), Placement(options={"delegat": "libedgetpu.so.1"}))


def test_outputs_of_one_name_are_all_kept(tmp_path):
    tensors = dict.fromkeys(["x", "twice", "minus"], ([1], "float32", None))
    operators = [("ADD", "xx", ["twice"]), ("NEG", "x", ["minus"])]
    content = tflite_bytes(tensors, operators, "x", ["twice", "minus"])
    (path := tmp_path / "m.tflite").write_bytes(content.replace(b"minus", b"twice"))
    outputs = open_session(ModelFile(path), Placement()).run({"x": np.ones(1)})
    assert [output.item() for output in outputs.values()] == [2, -1]


def old_runtime(monkeypatch, **parts):
    monkeypatch.setitem(sys.modules, "ai_edge_litert.interpreter", None)
    module = SimpleNamespace(__name__="tflite_runtime.interpreter", **parts)
    monkeypatch.setitem(sys.modules, "tflite_runtime.interpreter", module)


def test_the_older_runtime_serves_and_a_delegate_gets_its_options(tmp_path, monkeypatch):
    model, given = doubler(tmp_path), []
    from ai_edge_litert.interpreter import Interpreter

    def interpreter(experimental_delegates, **arguments):
        given.extend(experimental_delegates)
        return Interpreter(**arguments)

    old_runtime(monkeypatch, Interpreter=interpreter, load_delegate=lambda *arguments: arguments)
    monkeypatch.setattr("ctypes.CDLL", lambda _: {"tflite_plugin_create_delegate": None})
    open_session(model, Placement(options={"delegate": "libedgetpu.so.1", "device": "usb"}))
    assert given == [("libedgetpu.so.1", {"device": "usb"})]


def test_the_older_runtime_s_quarrel_with_numpy_2_is_explained(tmp_path, monkeypatch):
    def interpreter(**_):
        raise SystemError("CreateWrapperFromFile returned a result with an exception set")

    model = doubler(tmp_path)
    old_runtime(monkeypatch, Interpreter=interpreter)
    with pytest.raises(BackendError, match="tflite_runtime does not work with NumPy"):
        open_session(model, Placement())
