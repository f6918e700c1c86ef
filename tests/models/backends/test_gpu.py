from dataclasses import replace

import numpy as np
import pytest

from edged.models.backends import opencl, tensorrt
from edged.models.backends.opening import candidates, open_session, survey
from edged.models.backends.session import BackendError, InferenceError, ModelFile, Placement
from edged.models.classifying.scorer import load_backbone
from harness.devices import require_opencl
from harness.models import resnet18_file
from harness.networks import onnx_bytes

TEXT = "m (float[n, ?] x) => (float[n, ?] y) { y = Neg(x) }"
MODEL = ModelFile(onnx_bytes(TEXT), {"x": (1, 5)})


@pytest.mark.slow
@pytest.mark.parametrize(
    ("orders", "backend"),
    [
        ({}, "tensorrt"),
        ({"build": "abort"}, "tensorrt"),
        ({"version": 0}, "cuda"),
        ({"tensorrt": "quiet"}, "cuda"),
        ({"build": "nothing"}, "cuda"),
        ({"version": 0, "cuda": "quiet"}, "cpu"),
        ({"version": 0, "call": "raise"}, "cpu"),
    ],
)
def test_auto_takes_the_best_that_really_runs(gpu, orders, backend):
    gpu.behave(**orders)
    assert open_session(MODEL, Placement()).backend == backend


@pytest.mark.parametrize(("order", "cause"), [("quiet", "would have used CPU"), ("raise", "100")])
def test_a_named_provider_never_falls_quietly_at_the_start(gpu, order, cause):
    gpu.behave(cuda=order)
    with pytest.raises(BackendError, match=cause):
        open_session(MODEL, Placement("cuda"))


def test_nor_in_a_call(gpu):
    session = open_session(MODEL, Placement("cuda", options={"gpu_mem_limit": "99"}))
    assert gpu.records("start")[0]["options"]["gpu_mem_limit"] == "99"
    gpu.behave(call="raise")
    with pytest.raises(InferenceError, match="700"):
        session.run({"x": np.zeros((1, 5))})


def test_a_provider_that_this_build_lacks_is_named():
    with pytest.raises(BackendError, match=r"no NoSuchExecutionProvider, only .*CPU"):
        open_session(MODEL, Placement("NoSuchExecutionProvider"))


@pytest.mark.slow
def test_an_engine_is_built_once_in_a_child_and_again_only_when_it_must_be(
    gpu, tmp_path, monkeypatch
):
    monkeypatch.setattr(tensorrt, "MAX_ENGINES", 3)
    placement = Placement("tensorrt", cache=tmp_path)

    def builds(model=MODEL):
        before = len(gpu.records("build"))
        open_session(model, placement)
        return [build["shapes"] for build in gpu.records("build")[before:]]

    assert builds() == [[[1, 5]]]
    child, worker = gpu.records("start")
    assert gpu.records("build")[0]["pid"] == child["pid"] != worker["pid"]
    assert worker["options"]["trt_fp16_enable"] == "True"
    assert not builds()

    next(tmp_path.glob("engines/*/*.engine")).write_text("half of it")
    next(tmp_path.glob("engines/.timings-*/*")).write_text("half of them")
    assert builds()
    assert builds(replace(MODEL, shapes={"x": (2, 5)})) == [[[2, 5]]]
    assert builds(replace(MODEL, source=onnx_bytes(TEXT.replace("Neg", "Abs"))))
    assert not builds()
    gpu.behave(version=100900)
    assert builds()
    assert len(list(tmp_path.glob("engines/*/finished"))) == 3


@pytest.mark.slow
def test_resnet_18_is_quantised_only_for_the_cpu(gpu):
    resnet18_file()
    for backend in "cpu", "cuda":
        graph = load_backbone(None, Placement(backend)).model.source.read_bytes()
        assert (b"QuantizeLinear" in graph) == (backend == "cpu")


def test_the_survey_tells_absent_from_broken(gpu):
    gpu.behave(version=0, cuda="quiet")
    found = {finding.backend: finding for finding in survey()}
    states = {name: (each.installed, each.works) for name, each in found.items()}
    assert states["cpu"] == states["tflite"] == (True, True)
    assert states["tensorrt"] == (False, False)
    assert states["cuda"] == (True, False)
    assert "libraries may be missing" in found["cuda"].cause


@pytest.mark.parametrize(("has_gpu", "backends"), [(False, ["cpu"]), (True, ["opencl", "cpu"])])
def test_auto_takes_opencl_only_on_a_gpu(monkeypatch, has_gpu, backends):
    monkeypatch.setattr(opencl, "require_runtime", lambda: None)
    monkeypatch.setattr(opencl, "has_gpu", lambda: has_gpu)
    assert candidates("auto", ".onnx") == backends


@pytest.mark.slow
def test_pocl_is_no_gpu_even_beside_a_graphics_card(monkeypatch):
    require_opencl()
    monkeypatch.setattr(opencl, "GPU_NODES", ["null"])
    assert not opencl.has_gpu.__wrapped__()
