"""Split models: the plan, and that the parts give what the whole gives."""

import json
import random
import threading

import numpy as np
import onnx
import pytest
from msgspec.structs import replace
from onnx import TensorProto, helper, numpy_helper

from edged.core.errors import ConfigError, ModelError
from edged.models.backends.opening import open_session
from edged.models.backends.session import InferenceError, ModelFile, Placement, Tensor
from edged.models.backends.split import PartFile, SplitIndex, SplitSession
from edged.tools.convert import split as planner
from edged.tools.convert.dataflow import Dataflow
from edged.tools.convert.split import RK3588, Device, describe, find_device, write_onnx_parts
from harness.devices import require_opencl
from harness.needs import data

SHAPE = [1, 8, 6, 6]
UNARY = ["Relu", "Sigmoid", "Tanh", "Abs", "Neg", "Softsign", "Conv", "Conv"]
BINARY = ["Add", "Sub", "Mul", "Max"]


def model_of(nodes, outputs, inputs=("x",)):
    """Every Conv gets weights of its own, and every tensor has SHAPE."""
    noise = np.random.default_rng(0)
    made, weights = [], []
    for kind, reads, name in nodes:
        if kind == "Conv":
            array = noise.normal(0, 0.1, (8, 8, 3, 3)).astype(np.float32)
            weights.append(numpy_helper.from_array(array, f"{name}.w"))
            made.append(helper.make_node(kind, [*reads, f"{name}.w"], [name], pads=[1] * 4))
        else:
            made.append(helper.make_node(kind, reads, [name]))
    return finished(made, inputs, outputs, weights)


def finished(nodes, inputs, outputs, weights=()):
    graph = helper.make_graph(
        nodes,
        "test",
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, SHAPE) for name in inputs],
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs],
        weights,
    )
    return helper.make_model(graph, ir_version=7, opset_imports=[helper.make_opsetid("", 13)])


def chain(*kinds):
    names = ["x", *(f"t{number}" for number in range(len(kinds)))]
    return model_of([(k, [names[n]], names[n + 1]) for n, k in enumerate(kinds)], names[-1:])


def device(*operators, **settings):
    costs = {"call_cost": 0, "value_cost": 0} | settings
    return Device(name="npu", precisions=["int8"], operators=list(operators), **costs)


def places(flow, parts):
    return [
        ("npu" if part.on_device else "cpu", sorted(flow.nodes[i].op_type for i in part.nodes))
        for part in parts
    ]


def assert_agrees(model, flow, parts, folder, scale=1, tolerance=1e-4, backend="cpu"):
    write_onnx_parts(flow, parts, folder / "model.split")
    whole = open_session(ModelFile(model.SerializeToString()), Placement("cpu"))
    split = open_session(ModelFile(folder / "model.split"), Placement(backend))
    assert split.backend == backend
    noise = np.random.default_rng(1)
    feed = {tensor.name: noise.random(tensor.shape) * scale for tensor in split.inputs}
    expected, found = whole.run(feed), split.run(feed)
    split.close()
    assert list(found) == list(expected)
    for name, array in expected.items():
        np.testing.assert_allclose(found[name], array, rtol=tolerance, atol=tolerance)


@pytest.mark.slow
def test_opencl_is_a_device_and_the_cpu_does_what_it_lacks(tmp_path):
    require_opencl()
    model = chain("Conv", "Relu", "Softsign", "Conv")
    flow = Dataflow(model)
    parts = planner.plan(flow, replace(find_device("opencl"), call_cost=0, value_cost=0), "float32")
    assert [part.on_device for part in parts] == [True, False, True]
    assert_agrees(model, flow, parts, tmp_path, backend="opencl")


@pytest.mark.parametrize("seed", range(40))
def test_generated_graphs_with_branches_agree(seed, tmp_path):
    dice = random.Random(seed)
    inputs = ["x", "y"][: dice.randint(1, 2)]
    names, nodes = list(inputs), []
    for number in range(dice.randint(4, 40)):
        kind = dice.choice(UNARY + BINARY)
        reads = [dice.choice(names[-6:]) for _ in range(1 + (kind in BINARY))]
        nodes.append((kind, reads, f"t{number}"))
        names.append(f"t{number}")
    read = {name for _, reads, _ in nodes for name in reads}
    outputs = [name for _, _, name in nodes if name not in read or dice.random() < 0.1]
    model = model_of(nodes, outputs, inputs)
    npu = device(*dice.sample(UNARY + BINARY, 7), call_cost=dice.choice([0, 1000, 30_000]))

    flow = Dataflow(model)
    parts = planner.plan(flow, npu, dice.choice(["int8", "float16"]))

    assert sorted(i for part in parts for i in part.nodes) == list(range(len(flow.nodes)))
    ready = set(inputs)
    for part in parts:
        assert ready.issuperset(part.inputs), "a part needs a later one"
        ready.update(part.outputs)
        if part.on_device:
            assert {flow.nodes[i].op_type for i in part.nodes} <= set(npu.operators)
        else:
            assert sorted(part.reasons) == part.nodes
    assert_agrees(model, flow, parts, tmp_path)


@pytest.mark.parametrize("export", ["yolox_nano.onnx", "yolox_nano_reexport.onnx"])
def test_yolox_is_cut_behind_its_last_layers(export, tmp_path):
    model = onnx.load(data(f"models/{export}"))
    flow = Dataflow(model)
    body, tail = parts = planner.plan(flow, RK3588, "int8")
    assert body.on_device
    assert places(flow, [tail]) == [("cpu", ["Concat"] * 4 + ["Reshape"] * 3 + ["Transpose"])]
    assert sorted(flow.tensor(name).shape[1] for name in body.outputs) == sorted([1, 4, 80] * 3)
    assert_agrees(model, flow, parts, tmp_path, scale=255, tolerance=1e-3)
    assert len(planner.plan(flow, RK3588, "float16")) == 1


def test_a_branch_that_rejoins_makes_no_cycle():
    """The two convolutions are neighbours, but one part for both would feed itself."""
    nodes = [("Conv", ["x"], "a"), ("Abs", ["a"], "b"), ("Add", ["a", "b"], "c")]
    flow = Dataflow(model_of([*nodes, ("Conv", ["c"], "d")], ["d"]))
    assert places(flow, planner.plan(flow, device("Conv", "Add"), "int8")) == [
        ("npu", ["Conv"]),
        ("cpu", ["Abs"]),
        ("npu", ["Add", "Conv"]),
    ]


def test_a_small_fragment_joins_its_neighbours_and_the_plan_says_why():
    flow = Dataflow(chain("Conv", "Abs", "Tanh", "Neg", "Conv"))
    assert len(planner.plan(flow, device("Conv", "Tanh"), "int8")) == 5
    parts = planner.plan(flow, device("Conv", "Tanh", value_cost=10), "int8")
    assert list(describe(flow, parts, "npu")) == [
        "Part 1 on npu: 1 node, 49.0% of the work",
        "  from the input: x [1x8x6x6]",
        "Part 2 on the CPU: 3 nodes, 2.0% of the work",
        "  from part 1: t0 [1x8x6x6]",
        "  cut for 1 Abs, 1 Neg: npu lacks the operator",
        "  cut for 1 Tanh: too little work to be worth a transfer",
        "Part 3 on npu: 1 node, 49.0% of the work",
        "  from part 2: t3 [1x8x6x6]",
    ]


def test_whole_numbers_flat_inputs_and_branches_of_an_if_stay_on_the_cpu(tmp_path):
    def branch(kind):
        return finished([helper.make_node(kind, ["x"], [kind])], [], [kind]).graph

    nodes = [
        helper.make_node("Cast", ["x"], ["whole"], to=TensorProto.INT32),
        helper.make_node("Add", ["whole", "whole"], ["twice"]),
        helper.make_node("Cast", ["twice"], ["real"], to=TensorProto.FLOAT),
        helper.make_node("ReduceL1", ["real"], ["sum"], keepdims=0),
        helper.make_node("Sigmoid", ["sum"], ["score"]),
        helper.make_node("Cast", ["score"], ["flag"], to=TensorProto.BOOL),
        helper.make_node(
            "If", ["flag"], ["y"], then_branch=branch("Neg"), else_branch=branch("Abs")
        ),
        helper.make_node("Tanh", ["y"], ["z"]),
    ]
    model = finished(nodes, ["x"], ["z"])
    flow = Dataflow(model)
    parts = planner.plan(flow, device("Add", "Sigmoid", "Tanh", input_rank=4), "int8")
    reasons = {flow.nodes[index].op_type: why for index, why in parts[0].reasons.items()}
    assert reasons["Add"] == "npu does not compute in int32"
    assert reasons["Sigmoid"] == "npu takes only inputs with 4 axes"
    assert places(flow, parts[1:]) == [("npu", ["Tanh"])]
    assert_agrees(model, flow, parts, tmp_path, scale=5)


class Part:
    """A part that adds one to the sum of its inputs, after doing whatever the test wants."""

    backend = "cpu"

    def __init__(self, entry, act):
        self.inputs, self.outputs, self.act, self.closed = entry.inputs, entry.outputs, act, False

    def run(self, inputs):
        self.act()
        return {self.outputs[0].name: sum(inputs.values()) + 1}

    def close(self):
        self.closed = True


def session_of(wiring, acts):
    def tensors(names):
        return [Tensor(name, (1,)) for name in names]

    entries = [
        PartFile(name, True, tensors(reads), tensors(name)) for name, reads in wiring.items()
    ]
    parts = {entry.file: Part(entry, acts.get(entry.file, lambda: None)) for entry in entries}
    index = SplitIndex(inputs=tensors("x"), outputs=entries[-1].outputs, parts=entries)
    return SplitSession(index, lambda entry: parts[entry.file]), parts


def test_a_part_starts_when_its_inputs_are_ready_while_another_still_runs():
    reached = threading.Event()
    waited = []
    wiring = {"s": "x", "a": "x", "b": "a", "z": "sb"}
    session, parts = session_of(
        wiring, {"s": lambda: waited.append(reached.wait(30)), "b": reached.set}
    )
    assert session.run({"x": np.zeros(1)})["z"] == 4
    assert waited == [True]
    session.close()
    assert all(part.closed for part in parts.values())


def test_a_failing_part_fails_the_call_and_not_the_next():
    failures = [InferenceError("no result")]

    def fail_once():
        if failures:
            raise failures.pop()

    session, _ = session_of({"a": "x", "b": "x", "z": "ab"}, {"b": fail_once})
    with pytest.raises(InferenceError, match="no result"):
        session.run({"x": np.zeros(1)})
    assert session.run({"x": np.zeros(1)})["z"] == 3


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda index: index.update(version=2, parts=None), "newer edged"),
        (lambda index: index["parts"].reverse(), "no part before"),
        (lambda index: index["parts"].pop(), "do not give every output"),
        (lambda index: index["parts"][0].update(file="../other.onnx"), "not the name of a part"),
        (lambda index: index["parts"][0].update(file="lost.onnx"), "needs lost.onnx beside it"),
        (lambda index: index["parts"][0].update(file="m.part2.onnx"), "another model's part"),
        (lambda index: index.pop("inputs"), "damaged or not a split model"),
    ],
)
def test_a_damaged_split_model_is_refused(damage, message, tmp_path):
    flow, path = Dataflow(chain("Conv", "Abs")), tmp_path / "m.split"
    write_onnx_parts(flow, planner.plan(flow, device("Conv"), "int8"), path)
    index = json.loads(path.read_text())
    damage(index)
    path.write_text(json.dumps(index))
    with pytest.raises(ModelError, match=message):
        open_session(ModelFile(path), Placement("cpu"))


def test_an_index_nested_without_end_is_refused(tmp_path):
    (path := tmp_path / "m.split").write_text('{"notes":' + "[" * 100_000)
    with pytest.raises(ModelError, match="damaged"):
        open_session(ModelFile(path), Placement("cpu"))


def test_a_device_file_is_read_as_typed(tmp_path):
    path = tmp_path / "Hailo.yaml"
    path.write_text("Precisions: INT8\r\noperators: [conv, RELU ]\r\n", encoding="utf-16")
    assert find_device(str(path)) == Device(
        name="Hailo", precisions=["int8"], operators=["Conv", "Relu"]
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("precisions: [int8]\noperators:\n- Conv\n- Sigmod\n", r"(?s)yaml:4: .*'Sigmoid'"),
        ("precisions: [int4]\noperators: [Conv]\n", "yaml:1: precisions"),
        ("version: 2\nprecisions: [int4]\n", "newer edged"),
        ("precisions: [int8]\n", "operators"),
    ],
)
def test_a_mistake_in_a_device_file_is_named(text, message, tmp_path):
    (tmp_path / "npu.yaml").write_text(text)
    with pytest.raises(ConfigError, match=message):
        find_device(str(tmp_path / "npu.yaml"))
