"""YOLOX-Nano and ResNet-18 in rknn-toolkit2's simulator, and in INT8 on the CPU, against float32.

    make simulator      makes the toolkit's environment, and runs this

Calibration is on three clips. Scoring is on COCO's pictures and a fourth clip, through edged's own
scaling and decoding.
"""

import argparse
import contextlib
import io
import tempfile
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path

import cv2
import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from benchmarks.classifier import DATA, clip_sightings, coco_sightings, crops_of
from edged.config.load import config_for_sources
from edged.config.models import ClassifierConfig
from edged.core.picture import Picture, Pixels
from edged.models.backends.session import Session, Signature, Tensor
from edged.models.catalogue import RESNET18, YOLOX_NANO
from edged.models.classifying.imagenet import imagenet_vocabularies
from edged.models.detecting.detector import Detector, detector_over
from edged.models.picture_model import PictureModel
from edged.tools.convert import request, samples
from edged.tools.convert.int8 import float_tensors, quantised, sensitive_layers
from edged.tools.convert.npu import NpuModel, Simulator, ToolkitJob, find_toolkit, toolkit_settings
from edged.tools.convert.original import PLANES, Original, cpu_session, load_original
from edged.tools.convert.split import Precision
from edged.vision.boxes import suppress
from edged.vision.mosaic.candidates import MAX_CANDIDATES, Candidates
from edged.vision.mosaic.packing import letterbox
from harness import layouts

CLIPS = "pets09-s2l1/vtest.avi", "clips/motorway.mp4", "clips/one-by-one.mp4"
SECONDS = 30
SAMPLES = 120
MIN_SCORE = 0.02
MAX_IOU = 0.65

Variants = Iterator[tuple[str, Session]]


def calibration_of(originals: Sequence[Original]) -> list[list[Pixels]]:
    """What `edged models convert` would take from the clips."""
    loaded = config_for_sources([str(DATA / "data" / clip) for clip in CLIPS])
    loaded = loaded.replace(model_dir=str(DATA / "models"))
    samplers = [request.sampler(o, [o.size], loaded.config, SAMPLES, len(CLIPS)) for o in originals]
    samples.watch_cameras(request.watcher(loaded, originals[0]), SECONDS, samplers, print)
    return [
        subsampler.samples().calibration
        for each in samplers
        for subsampler in each.subsamplers.values()
    ]


class Workshop:
    """Makes the variants of one model."""

    def __init__(
        self, original: Original, pictures: list[Pixels], python: Path, file: Path
    ) -> None:
        self._original, self._pictures, self._python, self._file = original, pictures, python, file
        self._flow = original.at(original.size)
        self._normalised = [original.normalised(picture) for picture in pictures]
        self._layers = sensitive_layers(self._flow, self._normalised)
        self._in_float = float_tensors(self._flow, self._layers)

    def usual(self) -> Variants:
        spared = f"INT8 but {len(self._layers)} layers"
        yield "float32", cpu_session(self._flow.model)
        yield "NPU, float16", self._as_converted("float16", [])
        yield f"NPU, {spared}", self._as_converted("int8", self._in_float)
        yield f"CPU, {spared}", cpu_session(quantised(self._flow, self._normalised, self._layers))

    def without_remedies(self) -> Variants:
        yield "NPU, not split", self._whole("normal", self._in_float)
        for algorithm in ("normal", "kl_divergence"):
            yield f"NPU, all INT8, {algorithm}", self._whole(algorithm, [])

    def split_or_not(self) -> Variants:
        yield "NPU, split", self._as_converted("int8", self._in_float)
        yield "NPU, not split", self._whole("normal", self._in_float)

    def _as_converted(self, precision: Precision, in_float: Sequence[str]) -> Session:
        model = NpuModel(self._original, self._original.size, precision)
        return model.build(self._python, self._file, self._pictures, in_float)

    def _whole(self, algorithm: str, in_float: Sequence[str]) -> Session:
        original, flow = self._original, self._flow
        picture = Tensor(PLANES, (1, *original.size[::-1], 3), "uint8")
        signature = Signature([picture], [flow.tensor(name) for name in flow.outputs])
        settings = toolkit_settings(original) | {"quantized_algorithm": algorithm}
        calls = [[original.planes(picture)] for picture in self._pictures]
        job = ToolkitJob(flow.model, signature, settings, calls, in_float)
        return Simulator(self._python, job, self._file)


def mean_precision(detector: Detector) -> tuple[float, float]:
    """COCO's mAP, and its mAP at an IoU of 0.5."""
    with contextlib.redirect_stdout(io.StringIO()):
        truth = COCO(DATA / "data/coco/instances.json")
    categories, results = sorted(truth.cats), []
    for image in truth.imgs.values():
        pixels = cv2.imread(str(DATA / "data/coco/images" / image["file_name"]))
        picture = Picture.from_bgr(np.asarray(pixels))
        assert detector.fixed_size
        mosaic = letterbox(picture.size, detector.fixed_size)
        found = Candidates(*detector.detect(mosaic.render(picture), MIN_SCORE))
        found = found.pick(np.argsort(-found.scores)[:MAX_CANDIDATES])
        found = found.pick(suppress(*found, MAX_IOU))
        boxes = mosaic.place(found.boxes).boxes
        boxes[:, 2:] -= boxes[:, :2]
        results += [
            {"image_id": image["id"], "category_id": categories[kind], "bbox": box, "score": score}
            for box, score, kind in zip(boxes.tolist(), found.scores, found.classes, strict=True)
        ]
    if not results:
        return 0, 0
    with contextlib.redirect_stdout(io.StringIO()):
        scores = COCOeval(truth, truth.loadRes(results), "bbox")
        scores.evaluate()
        scores.accumulate()
        scores.summarize()
    return scores.stats[0], scores.stats[1]


def score_detectors(original: Original, sessions: Variants) -> None:
    print(f"\n{original.name:40}mAP    mAP at 0.5")
    for title, session in sessions:
        with contextlib.closing(session):
            detector = detector_over(session, original.source, original.manifest, original.labels)
            print("{:40}{:.3f}  {:.3f}".format(title, *mean_precision(detector)), flush=True)


def score_classifiers(original: Original, sessions: Variants) -> None:
    crops = crops_of([*coco_sightings(1), *clip_sightings("junction.mp4")], original.size[0])
    vocabularies, least = imagenet_vocabularies(), ClassifierConfig().min_score
    print(f"\n{f'ResNet-18, {len(crops)} crops':40}answer  contrary  class   features")
    exact = None
    for title, session in sessions:
        with contextlib.closing(session):
            model = PictureModel(original.source, session, original.manifest, original.size)
            outputs = [model.run(pixels[0]) for pixels, _ in crops]
        logits, features = (np.concatenate(each) for each in zip(*outputs, strict=True))
        best = (
            vocabularies[label].best(row) for (_, label), row in zip(crops, logits, strict=True)
        )
        answers = [answer if score >= least else None for answer, score in best]
        directions = features / np.linalg.norm(features, axis=1, keepdims=True)
        exact = exact or (answers, logits.argmax(axis=1), directions)
        pairs = list(zip(exact[0], answers, strict=True))
        print(
            f"{title:40}{np.mean([a == b for a, b in pairs]):<8.1%}"
            f"{sum(bool(a and b and a != b) for a, b in pairs):<10}"
            f"{np.mean(exact[1] == logits.argmax(axis=1)):<8.1%}"
            f"{(exact[2] * directions).sum(axis=1).mean():.4f}",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--toolkit", type=Path, help="the virtual environment of rknn-toolkit2")
    python = find_toolkit(parser.parse_args().toolkit)
    detector, classifier = (load_original(name, DATA / "models") for name in (YOLOX_NANO, RESNET18))
    canvases, crops = calibration_of([detector, classifier])
    print(f"Calibrating on {len(canvases)} canvases and {len(crops)} crops")
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "model")
        score_classifiers(classifier, Workshop(classifier, crops, python, file).usual())
        workshop = Workshop(detector, canvases, python, file)
        score_detectors(detector, chain(workshop.usual(), workshop.without_remedies()))
        path = layouts.reheaded(Path(folder, "with_yolov8_tail.onnx"), layouts.yolov8)
        decoding = load_original(str(path), None)
        score_detectors(decoding, Workshop(decoding, canvases, python, file).split_or_not())


if __name__ == "__main__":
    main()
