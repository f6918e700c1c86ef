"""The gate's network: the first layers of MobileNetV3-Small, and a score for each cell of its grid.

The frame's score is its best cell's. An average over the frame would drown a distant person, and
the teacher's boxes give many examples a frame, where a frame's label would give one.
"""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.numpy import load_file

from edged.core.errors import ModelError
from edged.models.backends.opening import open_session
from edged.models.backends.session import Floats, ModelFile, Placement
from edged.models.manifest import Manifest
from edged.models.preparing import resnet
from edged.models.preparing.onnx_graph import PIXELS, OnnxGraph
from edged.tools.train import classifier
from edged.tools.train.gate_trial import SIDE, LabelledFrame, ReferenceLabels
from edged.vision.masks import Polygons, watched_pixels
from edged.vision.tracks import Box

MANIFEST = Manifest(
    family="classifier",
    size=(SIDE, SIDE),
    colours="bgr",
    outputs=[[1, 2]],
    scores="probabilities",
    labels=["nothing", "object"],
)
MASKED = -1e4  # a score that never wins
ROUNDS = 4
DECAY = 0.003
RANDOM_CELLS = 10  # of the background, from each frame at first
HARD_CELLS = 4  # of the background, from each frame in each later round
HALO = 2  # cells around a box, which see some of the object
MISSED_SHARE = 0.1  # of an object's frames; it has to wake the detector in one frame only

Cells = NDArray[np.bool_]


class GateTrainer:
    def __init__(self, source: Path) -> None:
        self._graph = OnnxGraph.empty()
        self._grid = add_mobilenet(self._graph, source)

    def learn(
        self, samples: Sequence[LabelledFrame], truth: ReferenceLabels, masks: Polygons
    ) -> bytes:
        """An ONNX classifier of whole frames, whose score crosses one half where it should wake."""
        grids = self._grids(samples)
        shape = grids.shape[1:3]
        objects = [
            [_cells(box, each.size, shape, 0) for box in truth.moving(each.time).values()]
            for each in samples
        ]
        masked = watched_pixels(masks, (shape[1], shape[0])) == 0
        clear = np.array([_background(each, truth, shape) & ~masked for each in samples])
        # What a cell shows when it is empty counts for nothing: a parked car, a post, a hedge.
        usual = np.zeros(grids.shape[1:], np.float32)
        for grid, empty in zip(grids, clear, strict=True):
            usual[empty] += grid[empty]
        usual /= np.maximum(clear.sum(axis=0), 1)[..., np.newaxis]
        for grid in grids:
            grid -= usual
        weights, scores = _fit_cells(grids, objects, clear)
        threshold = _threshold(scores, objects, clear)
        return self._assemble(weights, np.where(masked, MASKED, -(usual @ weights) - threshold))

    def _grids(self, samples: Sequence[LabelledFrame]) -> NDArray[np.float16]:
        """Frames x rows x columns x features."""
        self._graph.output = self._graph.add("Transpose", self._grid, perm=[0, 2, 3, 1])
        session = open_session(ModelFile(self._graph.finish((SIDE, SIDE))), Placement("cpu"))
        outputs = (session.run({PIXELS: each.pixels[np.newaxis]}) for each in samples)
        return np.concatenate([grid.astype(np.float16) for o in outputs for grid in o.values()])

    def _assemble(self, weights: Floats, biases: Floats) -> bytes:
        add = self._graph.add
        cells = add("Conv", self._grid, weights.reshape(1, -1, 1, 1))
        best = add("Flatten", add("GlobalMaxPool", add("Add", cells, biases.astype(np.float32))))
        self._graph.output = add("Softmax", add("MatMul", best, np.array([[0, 1]], np.float32)))
        return self._graph.finish((SIDE, SIDE))


def add_mobilenet(graph: OnnxGraph, source: Path) -> str:
    """From timm's tensors: 96 features for each cell of 8x8 pixels."""
    add = graph.add

    def layer(value: str, name: str, norm: str, stride: int = 1) -> str:
        weights, bias = resnet.folded(tensors, name, f"{name.rpartition('conv')[0]}{norm}")
        shape = {"strides": [stride] * 2, "pads": [weights.shape[-1] // 2] * 4}
        return add("Conv", value, weights, bias, group=len(weights) if "dw" in name else 1, **shape)

    def excited(value: str, name: str) -> str:
        return add("Conv", value, tensors[f"{name}.weight"], tensors[f"{name}.bias"])

    def swish(value: str) -> str:
        return add("Mul", value, add("HardSigmoid", value, alpha=1 / 6))

    def block(value: str, name: str, stride: int) -> str:
        value = add("Relu", layer(value, f"{name}.conv_pw", "bn1"))
        value = add("Relu", layer(value, f"{name}.conv_dw", "bn2", stride))
        return layer(value, f"{name}.conv_pwl", "bn3")

    try:
        tensors = load_file(source)
        rgb = add("Gather", graph.planes(), np.array([2, 1, 0]), axis=1)
        value = add("Div", add("Sub", rgb, resnet.MEAN), resnet.DEVIATION)
        value = swish(layer(value, "conv_stem", "bn1", stride=2))
        value = add("Relu", layer(value, "blocks.0.0.conv_dw", "bn1", stride=2))
        mean = add("Relu", excited(add("GlobalAveragePool", value), "blocks.0.0.se.conv_reduce"))
        gains = add("HardSigmoid", excited(mean, "blocks.0.0.se.conv_expand"), alpha=1 / 6)
        value = layer(add("Mul", value, gains), "blocks.0.0.conv_pw", "bn2")
        value = block(value, "blocks.1.0", stride=2)
        value = add("Add", value, block(value, "blocks.1.1", stride=1))
        return swish(layer(value, "blocks.2.0.conv_pw", "bn1"))
    except (KeyError, SafetensorError):
        raise ModelError(f"{source} is damaged, or not MobileNetV3-Small.") from None


def _fit_cells(
    grids: NDArray[np.float16], objects: list[list[Cells]], clear: Cells
) -> tuple[Floats, Floats]:
    """The weights, and every cell's score.

    Each round takes each object's best cell so far, and adds the background's worst.
    """
    random = np.random.default_rng(0)
    scores = random.random(clear.shape, np.float32)
    against = np.zeros_like(clear)
    for round_ in range(ROUNDS):
        examples = []
        for grid, score, masks, empty, chosen in zip(
            grids, scores, objects, clear, against, strict=True
        ):
            for mask in masks:
                inside = grid[mask].astype(np.float32)
                examples.append(inside[score[mask].argmax()] if round_ else inside.mean(axis=0))
            fresh = np.flatnonzero(empty & ~chosen)
            worst_first = fresh[np.argsort(-score.ravel()[fresh])]
            chosen.flat[worst_first[: HARD_CELLS if round_ else RANDOM_CELLS]] = True
        features = np.concatenate([examples, grids[against]], dtype=np.float32)
        classes = (np.arange(len(features)) < len(examples)).astype(np.intp)
        importance = (1 / np.bincount(classes))[classes].astype(np.float32)
        both, _ = classifier.fit(features, classes, importance, DECAY)
        weights = both[1] - both[0]
        scores = np.array([grid.astype(np.float32) @ weights for grid in grids])
    return weights, scores


def _threshold(scores: Floats, objects: list[list[Cells]], clear: Cells) -> float:
    """Halfway from the background to the faintest objects, and never above those."""
    found = [
        score[mask].max() for score, masks in zip(scores, objects, strict=True) for mask in masks
    ]
    noise = [score[mask].max() for score, mask in zip(scores, clear, strict=True) if mask.any()]
    faint = float(np.quantile(found, MISSED_SHARE))
    return min(faint, (faint + float(np.quantile(noise or [faint], 0.95))) / 2)


def _background(sample: LabelledFrame, truth: ReferenceLabels, shape: tuple[int, ...]) -> Cells:
    near = [_cells(box, sample.size, shape, HALO) for box in truth.moving(sample.time).values()]
    return np.asarray(~np.any([np.zeros(shape, bool), *near], axis=0))


def _cells(box: Box, size: tuple[int, int], shape: tuple[int, ...], halo: int) -> Cells:
    """Those that the box touches, which is at least one."""
    rows, columns = shape
    corners = np.array(box) / np.tile(size, 2) * [columns, rows, columns, rows]
    left, top, right, bottom = corners.clip(0, [columns - 1, rows - 1] * 2).astype(int)
    mask = np.zeros(shape, bool)
    mask[max(top - halo, 0) : bottom + halo + 1, max(left - halo, 0) : right + halo + 1] = True
    return mask
