"""ResNet-18 in INT8 against float32, and the measuring of the ranges that INT8 needs.

    python -m benchmarks.classifier               agreement and time, on crops not used for ranges
    python -m benchmarks.classifier --calibrate   first measure and write the shipped ranges

After new ranges, raise FORMAT_VERSION in edged/models/preparing/entry.py, to rebuild caches.
"""

import argparse
import json
import os
import time
from collections.abc import Iterator
from pathlib import Path

import cv2
import msgspec
import numpy as np

from edged.config.models import ClassifierConfig, DetectorConfig
from edged.core.picture import Picture, Pixels
from edged.models import store
from edged.models.backends.onnx_runtime import OnnxSession, evaluate
from edged.models.backends.session import Floats, ModelFile, Placement
from edged.models.catalogue import RESNET18
from edged.models.classifying import imagenet
from edged.models.classifying.assignments import RESNET18_CROPS
from edged.models.classifying.imagenet import imagenet_vocabularies
from edged.models.detecting.detector import load_detector
from edged.models.preparing import resnet
from edged.models.preparing.resnet import MEAN, ResNet18
from edged.vision.boxes import suppress
from edged.vision.crops import MIN_SCORE, crop_region

DATA = Path(os.environ.get("EDGED_TEST_DATA", Path(__file__).resolve().parents[2] / "shared"))
FRAME_STEP = 10
KEPT_LOGITS = 100
SAMPLED_VALUES = 1_000_000

Sighting = tuple[Picture, list[float], str]
"""A picture, a box in it and the box's label."""


def coco_sightings(half: int) -> Iterator[Sighting]:
    """The labelled objects in every other picture."""
    coco = json.loads((DATA / "data/coco/instances.json").read_text())
    names = {category["id"]: category["name"] for category in coco["categories"]}
    for image in coco["images"][half::2]:
        pixels = cv2.imread(str(DATA / "data/coco/images" / image["file_name"]))
        picture = Picture.from_bgr(np.asarray(pixels))
        for item in coco["annotations"]:
            if item["image_id"] == image["id"] and not item["iscrowd"]:
                x, y, width, height = item["bbox"]
                yield picture, [x, y, x + width, y + height], names[item["category_id"]]


def clip_sightings(name: str) -> Iterator[Sighting]:
    detector = load_detector(DetectorConfig(), list(imagenet.ANSWERS), DATA / "models")
    video = cv2.VideoCapture(str(DATA / "data/clips" / name))
    while all(video.grab() for _ in range(FRAME_STEP)):
        picture = Picture.from_bgr(np.asarray(video.retrieve()[1]))
        boxes, scores, classes = detector.detect(picture.bgr(size=(640, 352)), MIN_SCORE)
        scale = np.tile(np.divide(picture.size, (640, 352)), 2)
        for index in suppress(boxes, scores, np.zeros_like(classes), max_iou=0.5):
            yield picture, (boxes[index] * scale).tolist(), detector.labels[classes[index]]


def crops_of(sightings: list[Sighting], side: int) -> list[tuple[Pixels, str]]:
    """What the crop stage would send on, each as a batch of one."""
    return [
        (picture.bgr(crop_region(box, picture.size), (side, side))[np.newaxis], label)
        for picture, box, label in sightings
        if label in imagenet.ANSWERS
        and (box[2] - box[0]) * (box[3] - box[1]) >= RESNET18_CROPS.min_span**2
    ]


def measure_ranges(tensors: dict[str, Floats], crops: list[Pixels]) -> dict[str, list[float]]:
    network = ResNet18(tensors)
    ranges = {"input": [round(-float(MEAN.max()), 3), round(255 - float(MEAN.min()), 3)]}
    random = np.random.default_rng(0)
    for name, value in network.activations.items():
        if name not in ranges:
            network.graph.output = value
            values = np.concatenate(evaluate(network.graph.finish(None), crops), axis=None)
            ranges[name] = least_error_range(random.choice(values, SAMPLED_VALUES))
    return ranges


def least_error_range(values: Floats) -> list[float]:
    """Clipping the rare extremes leaves finer steps for all the other values."""

    def error(ends: list[float]) -> float:
        step = (ends[1] - ends[0]) / 255
        return float(
            np.square(np.rint(values.clip(ends[0], ends[1]) / step) * step - values).mean()
        )

    extremes = min(float(values.min()), 0), float(values.max())
    candidates = [[round(end * share / 20, 3) for end in extremes] for share in range(4, 21)]
    return min(candidates, key=error)


def run(model: bytes, crops: list[tuple[Pixels, str]]) -> tuple[Floats, list[str | None], float]:
    """The logits, the answers and the median CPU time in milliseconds."""
    session, vocabularies = OnnxSession(ModelFile(model), Placement("cpu")), imagenet_vocabularies()
    logits = np.empty((len(crops), 1, imagenet.CLASS_COUNT), np.float32)
    answers, times = [], []
    for (pixels, label), output in zip(crops, logits, strict=True):
        start = time.process_time()
        (output[:],) = session.run({session.inputs[0].name: pixels}).values()
        times.append(time.process_time() - start)
        answer, score = vocabularies[label].best(output[0])
        answers.append(answer if score >= ClassifierConfig().min_score else None)
    return logits[:, 0], answers, float(np.median(times)) * 1000


def compare(tensors: dict[str, Floats], sightings: list[Sighting]) -> None:
    crops = crops_of(sightings, RESNET18_CROPS.side)
    exact = ResNet18(tensors).graph.finish(None)
    logits, answers, slow = run(exact, crops)
    quick_logits, quick_answers, quick = run(
        ResNet18(tensors, resnet.shipped_calibration().ranges).graph.finish(None), crops
    )
    full = run(exact, crops_of(sightings, 224)[:20])[2]
    pairs = list(zip(answers, quick_answers, strict=True))
    correlations = [np.corrcoef(a, b)[0, 1] for a, b in zip(logits, quick_logits, strict=True)]
    print(f"{len(crops)} crops; float32 answers for {sum(map(bool, answers))}")
    print(f"same ImageNet class:        {np.mean(logits.argmax(1) == quick_logits.argmax(1)):.1%}")
    print(f"same answer, or both none:  {np.mean([a == b for a, b in pairs]):.1%}")
    print(f"two different answers:      {sum(bool(a and b and a != b) for a, b in pairs)}")
    print(f"least correlation of logits: {min(correlations):.3f}")
    print(f"CPU ms: INT8 {quick:.1f}, float32 {slow:.1f}, float32 at 224 {full:.1f}")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--calibrate", action="store_true")
    calibrate = parser.parse_args().calibrate
    tensors = resnet.read_tensors(store.locate(RESNET18, DATA / "models"))
    if calibrate:
        sightings = [*coco_sightings(0), *clip_sightings("motorway.mp4")]
        crops = [pixels for pixels, _ in crops_of(sightings, RESNET18_CROPS.side)]
        logits = resnet.assemble(tensors, ranges=None).expected[0, :KEPT_LOGITS].tolist()
        calibration = resnet.Calibration(
            version=1,
            ranges=measure_ranges(tensors, crops),
            logits=[round(logit, 2) for logit in logits],
        )
        resnet.CALIBRATION_FILE.write_bytes(msgspec.json.encode(calibration) + b"\n")
        print(f"Ranges from {len(crops)} crops are in {resnet.CALIBRATION_FILE}")
    compare(tensors, [*coco_sightings(1), *clip_sightings("junction.mp4")])


if __name__ == "__main__":
    main()
