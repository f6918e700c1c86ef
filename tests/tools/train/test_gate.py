"""`edged train --gate`"""

import cv2
import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from safetensors.numpy import load_file

from edged.cli.train import verdict
from edged.models.backends.onnx_runtime import evaluate
from edged.models.catalogue import MOBILENET
from edged.models.preparing.onnx_graph import OnnxGraph
from edged.tools.train.gate_model import add_mobilenet
from edged.tools.train.gate_trial import GateResult, ReferenceLabels, SimulationResult, judge
from harness import footage
from harness.daemon import edged
from harness.models import published_file
from harness.needs import data
from harness.scenes import Watch, path, street, with_person
from harness.windy import windy_street


@pytest.mark.slow
def test_a_trained_gate_sleeps_through_litter_and_wakes_for_a_walker(tmp_path):
    published_file(MOBILENET)
    clip = windy_street(walks=3, pause=2)
    done = edged("train", "--gate", clip, "-o", "yard", "--model-dir", data("models"), cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    (row,) = (line for line in done.stdout.splitlines() if line.startswith("learned, after"))
    assert "0 of 1" in row

    gate = {"model": str(tmp_path / "yard.onnx"), "check_interval": 100}
    empty = list(footage.pictures(clip, 0, 20))
    assert Watch(gate=gate).run(empty).looks(since=0.5) < Watch().run(empty).looks(since=0.5) / 2
    walker = (with_person(empty[-1], x, 380) for x in path((0, 700), (2, 540)))
    assert Watch(gate=gate).run([*empty[-5:], *walker]).ids()


@pytest.mark.slow
def test_a_recording_in_which_nothing_moves_is_refused(tmp_path):
    published_file(MOBILENET)
    clip = footage.video("still-2", lambda: footage.still(street(), 2))
    done = edged("train", "--gate", clip, "--model-dir", data("models"), cwd=tmp_path)
    assert (done.returncode, list(tmp_path.iterdir())) == (1, [])
    assert "too little that moves" in done.stderr


def record_of(stays):
    """Each key stands in its own place from one second to another."""
    boxes = {
        time: {k: (k * 50, 0, k * 50 + 20, 40) for k, (a, b) in stays.items() if a <= time <= b}
        for time in range(10)
    }
    return SimulationResult(
        boxes=boxes, confirmed={time: set(keys) for time, keys in boxes.items()}
    )


def test_late_and_missed_objects_are_counted_but_not_parked_ones():
    truth = ReferenceLabels(record_of({1: (0, 9), 2: (2, 8), 3: (4, 6), 4: (0, 9)}), {1, 2, 3}, [])
    outcome = judge(record_of({1: (0, 9), 2: (5, 8)}), truth)
    assert (outcome.objects, outcome.missed, outcome.longest_delay) == (3, 1, 3)


@pytest.mark.parametrize(
    ("gate", "missed", "words"),
    [(9, 0, "costs more"), (7.8, 0, "saves nothing"), (1, 1, "misses"), (1, 0, "worth using")],
)
def test_the_verdict_counts_the_gates_own_cost(gate, missed, words):
    pixels = GateResult(SimulationResult(gate_seconds=1, detector_seconds=9), 30, 0, 0)
    learned = GateResult(SimulationResult(gate_seconds=gate, detector_seconds=2), 30, missed, 0)
    assert words in verdict(pixels, learned)


def mobilenet(tensors, rgb):
    """The whole network in NumPy, from its paper's table. Gives logits and the gate's features."""

    def convolve(x, name, stride=1):
        weights = tensors[f"{name}.weight"]
        side = weights.shape[-1]
        padded = np.pad(x, [(0, 0), *[(side // 2, side // 2)] * 2])
        windows = sliding_window_view(padded, (side, side), (1, 2))[:, ::stride, ::stride]
        if weights.shape[1] == 1:
            return np.einsum("cyxij,cij->cyx", windows, weights[:, 0])
        summed = np.einsum("cyxij,ocij->oyx", windows, weights, optimize=True)
        return summed + np.reshape(tensors.get(f"{name}.bias", 0), (-1, 1, 1))

    def norm(x, name):
        parts = ("running_mean", "running_var", "weight", "bias")
        mean, variance, gain, bias = (tensors[f"{name}.{part}"][:, None, None] for part in parts)
        return (x - mean) / np.sqrt(variance + 1e-5) * gain + bias

    def relu(x):
        return np.maximum(x, 0)

    def swish(x):
        return x * np.clip(x + 3, 0, 6) / 6

    def excite(x, name):
        if f"{name}.conv_reduce.weight" not in tensors:
            return x
        squeezed = relu(convolve(x.mean(axis=(1, 2), keepdims=True), f"{name}.conv_reduce"))
        return x * np.clip(convolve(squeezed, f"{name}.conv_expand") + 3, 0, 6) / 6

    x = ((rgb / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]).transpose(2, 0, 1)
    x = swish(norm(convolve(x, "conv_stem", 2), "bn1"))
    x = excite(relu(norm(convolve(x, "blocks.0.0.conv_dw", 2), "blocks.0.0.bn1")), "blocks.0.0.se")
    x, expanded = norm(convolve(x, "blocks.0.0.conv_pw"), "blocks.0.0.bn2"), {}
    for stage, strides in enumerate([(2, 1), (2, 1, 1), (1, 1), (2, 1, 1)], 1):
        for number, stride in enumerate(strides):
            name, act = f"blocks.{stage}.{number}", relu if stage == 1 else swish
            y = expanded[name] = act(norm(convolve(x, f"{name}.conv_pw"), f"{name}.bn1"))
            y = act(norm(convolve(y, f"{name}.conv_dw", stride), f"{name}.bn2"))
            y = norm(convolve(excite(y, f"{name}.se"), f"{name}.conv_pwl"), f"{name}.bn3")
            x = x + y if x.shape == y.shape else y
    x = swish(norm(convolve(x, "blocks.5.0.conv"), "blocks.5.0.bn1"))
    x = swish(convolve(x.mean(axis=(1, 2), keepdims=True), "conv_head")).ravel()
    return tensors["classifier.weight"] @ x + tensors["classifier.bias"], expanded["blocks.2.0"]


def test_the_gates_layers_are_those_of_a_network_that_knows_a_dog():
    source = published_file(MOBILENET)
    dog = cv2.resize(cv2.imread(str(data("data/dog.jpg")))[200:550, 60:380], (224, 224))
    logits, features = mobilenet(load_file(source), dog[..., ::-1])
    assert logits.argmax() in (248, 249, 250)  # ImageNet's sled dogs
    graph = OnnxGraph.empty()
    graph.output = add_mobilenet(graph, source)
    [[found]] = evaluate(graph.finish((224, 224)), [dog[np.newaxis]])
    np.testing.assert_allclose(found, features, atol=2e-3)
