"""Converts one model at each of its sizes, measures each result, and writes its manifest."""

import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from msgspec.structs import replace

from edged.core.errors import SourceError
from edged.core.picture import Pixels
from edged.models.backends.session import Floats, Session
from edged.models.classifying.imagenet import probabilities
from edged.models.detecting.detector import Detector, detector_over
from edged.models.manifest import Manifest, write_manifest
from edged.models.picture_model import PictureModel
from edged.tools.convert.dataflow import Dataflow
from edged.tools.convert.int8 import Layer, float_tensors, quantised, sensitive_layers
from edged.tools.convert.npu import NpuModel
from edged.tools.convert.original import Original, cpu_session
from edged.tools.convert.samples import Samples
from edged.tools.convert.split import Precision
from edged.vision.boxes import iou, suppress
from edged.vision.mosaic.candidates import MAX_CANDIDATES, MAX_IOU, Candidates, kinds_of
from edged.vision.mosaic.packing import Size

CANVASES = (416, 416), (256, 256)
MIN_CALIBRATION = 8
TIMED_PICTURES = 10
MAX_TIME_RATIO = 0.8

SURE = 0.5
LIKELY = 0.3  # a box that slips just below SURE is not lost
SAME_PLACE = 0.5  # IoU
MAX_LOSS = {"objects": 0.1, "crops": 0.2}  # unsure classes swap at the least noise
MIN_EVIDENCE = 10


def sizes_of(original: Original, wanted: Sequence[Size]) -> list[Size]:
    """Largest first. A classifier has its own, as has a detector that takes no other."""
    taken = [size for size in dict.fromkeys(wanted or CANVASES) if original.takes(size)]
    return sorted(taken, key=lambda size: -size[0] * size[1]) or [original.size]


@dataclass(frozen=True)
class Converter:
    """Its methods yield the lines of the report as the work goes on."""

    original: Original
    samples: Mapping[Size, Samples]
    """Largest size first."""
    labels: Collection[str]
    """Those on which a detector is judged."""
    folder: Path

    def for_npu(self, python: Path, precision: Precision) -> Iterator[str]:
        if precision == "int8" and (lack := self._lack()):
            yield f"{lack} It is converted in float16, which needs no calibration."
            precision = "float16"
        flow = self.original.at(next(iter(self.samples)))
        layers = self._sensitive(flow) if precision == "int8" else []
        in_float = float_tensors(flow, layers)
        for number, (size, samples) in enumerate(self.samples.items()):
            model = NpuModel(self.original, size, precision)
            if not number:
                yield from model.describe()
                yield from _describe_kept(flow, layers, "float16")
            canvas = "" if self.original.classifies else "-{}x{}".format(*size)
            path = self.folder / f"{self.original.name}{canvas}{model.suffix}"
            with closing(model.build(python, path, samples.calibration, in_float)) as session:
                yield from self._finish(path, session, size, precision, "the simulator")

    def for_cpu(self) -> Iterator[str]:
        """One file. A detector that takes several sizes takes any."""
        if lack := self._lack():
            yield f"{lack} It is left as it is."
            return
        size, samples = next(iter(self.samples.items()))
        flow = self.original.at(size)
        layers = self._sensitive(flow)
        yield from _describe_kept(flow, layers, "float32")
        pictures = [self.original.normalised(picture) for picture in samples.calibration]
        model = quantised(flow, pictures, layers)
        model = self.original.reading_bytes(model, None if len(self.samples) > 1 else size)
        path = self.folder / f"{self.original.name}-int8.onnx"
        onnx.save(model, path)
        with closing(cpu_session(model)) as session, closing(cpu_session(flow.model)) as exact:
            yield from self._finish(path, session, size, "int8", "this CPU")
            quick, slow = (self._picture_model(each, size) for each in (session, exact))
            ratio = _time_ratio(quick, slow, samples.calibration[:TIMED_PICTURES])
        yield f"  It takes {ratio:.2f} times float32's time on this CPU; a board's may differ."
        if ratio > MAX_TIME_RATIO:
            yield "  Warning: That saves little. Compare with `edged models bench` on the board."

    def _lack(self) -> str | None:
        count = min(len(samples.calibration) for samples in self.samples.values())
        if count >= MIN_CALIBRATION:
            return None
        if self.original.classifies:
            return f"The footage gives {count} crops to calibrate on, not {MIN_CALIBRATION}."
        raise SourceError(
            f"The footage gives {count} frames to calibrate on, and at least {MIN_CALIBRATION} "
            "are needed. Give more of it."
        )

    def _sensitive(self, flow: Dataflow) -> list[Layer]:
        pictures = next(iter(self.samples.values())).calibration
        return sensitive_layers(flow, [self.original.normalised(picture) for picture in pictures])

    def _finish(
        self, path: Path, session: Session, size: Size, precision: Precision, where: str
    ) -> Iterator[str]:
        converted = self._picture_model(session, size)
        shapes = [list(output.shape) for output in converted.known]
        write_manifest(path, replace(self._manifest(size), outputs=shapes))
        calibration, held_out = self.samples[size]
        unit = "crops" if self.original.classifies else "frames"
        basis = f", calibrated on {len(calibration)} {unit}" if precision == "int8" else ""
        yield f"{path.name}: {precision}{basis}"
        if not held_out:
            yield f"  Warning: no {unit} were left to measure its accuracy on."
            return
        with closing(cpu_session(self.original.at(size).model)) as exact:
            if self.original.classifies:
                reference = self._picture_model(exact, size)
                result = compare_classifiers(reference, converted, held_out)
            else:
                truth, other = (
                    detector_over(each, self.original.source, self._manifest(size), self.labels)
                    for each in (exact, session)
                )
                result = compare_detectors(truth, other, held_out)
        yield f"  On {len(held_out)} held-out {unit}, in {where}, it {result.text}."
        yield from (f"  Warning: {warning}" for warning in result.warnings)

    def _manifest(self, size: Size) -> Manifest:
        return replace(self.original.manifest, size=size)

    def _picture_model(self, session: Session, size: Size) -> PictureModel:
        return PictureModel(self.original.source, session, self._manifest(size), size)


def _describe_kept(flow: Dataflow, layers: Sequence[Layer], precision: str) -> Iterator[str]:
    if layers:
        every = list(filter(flow.is_layer, range(len(flow.nodes))))
        numbers = ", ".join(str(every.index(layer.nodes[0]) + 1) for layer in layers)
        share = sum(flow.work(layer.nodes[0]) for layer in layers) / sum(map(flow.work, every))
        yield (
            f"Kept in {precision}, as INT8 harms them most: layers {numbers} of {len(every)}, "
            f"{share:.1%} of the work"
        )


def _time_ratio(model: PictureModel, other: PictureModel, pictures: Sequence[Pixels]) -> float:
    """Taking turns spreads the machine's changes of pace over both."""
    spent = {model: 0.0, other: 0.0}
    for picture in pictures:
        for each in spent:
            start = time.process_time()
            each.run(picture)
            spent[each] += time.process_time() - start
    return spent[model] / spent[other]


@dataclass(frozen=True)
class Agreement:
    """How closely a converted model follows its original, through edged's own decoding."""

    unit: str
    total: int
    kept: int
    text: str

    @property
    def warnings(self) -> Iterator[str]:
        if self.total - self.kept > MAX_LOSS[self.unit] * self.total:
            yield "That is a large loss: give more footage, or do without INT8."
        if self.total < MIN_EVIDENCE:
            yield f"{self.total} {self.unit} are too few to judge by: give livelier footage."


def compare_detectors(exact: Detector, other: Detector, canvases: Sequence[Pixels]) -> Agreement:
    kinds = kinds_of(exact.labels)
    total = invented = 0
    shifts: list[float] = []
    for canvas in canvases:
        truth, found = _objects(exact, canvas), _objects(other, canvas)
        same_kind = kinds[truth.classes][:, np.newaxis] == kinds[found.classes]
        overlaps = iou(truth.boxes, found.boxes) * same_kind
        for index in np.flatnonzero(truth.scores >= SURE):
            total += 1
            if overlaps[index].max(initial=0) >= SAME_PLACE:
                shifts.append(abs(found.scores[overlaps[index].argmax()] - truth.scores[index]))
        invented += int(((found.scores >= SURE) & ~(overlaps >= SAME_PLACE).any(axis=0)).sum())
    text = f"finds {_share(len(shifts), total, 'objects')} that float32 finds, and adds {invented}"
    if shifts:
        text += f"; scores move by {np.mean(shifts):.3f}"
    return Agreement("objects", total + invented, len(shifts), text)


def compare_classifiers(
    exact: PictureModel, other: PictureModel, crops: Sequence[Pixels]
) -> Agreement:
    truth, found = (
        np.array([_probabilities(model.run(crop)[0]) for crop in crops]) for model in (exact, other)
    )
    best = truth.argmax(axis=1)
    same = int((best == found.argmax(axis=1)).sum())
    shift = abs(found - truth)[np.arange(len(crops)), best].mean()
    text = f"picks float32's class for {_share(same, len(crops), 'crops')}"
    return Agreement("crops", len(crops), same, f"{text}; scores move by {shift:.3f}")


def _objects(detector: Detector, canvas: Pixels) -> Candidates:
    raw = Candidates(*detector.detect(canvas, LIKELY))
    raw = raw.pick(np.argsort(-raw.scores)[:MAX_CANDIDATES])
    groups = kinds_of(detector.labels)[raw.classes]
    return raw.pick(suppress(raw.boxes, raw.scores, groups, MAX_IOU))


def _probabilities(output: Floats) -> Floats:
    scores = output.ravel()
    if scores.min() < 0 or abs(scores.sum() - 1) > 0.05:  # logits
        return probabilities(scores)
    shares: Floats = scores / scores.sum()
    return shares


def _share(part: int, whole: int, unit: str) -> str:
    return f"{part} of the {whole} {unit}" + (f" ({part / whole:.1%})" if whole else "")
