"""The prepared YOLOX-Nano against the stock graph, and what each model costs to load and keep.

python -m benchmarks.detector
"""

import multiprocessing
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
import psutil

from benchmarks.classifier import DATA
from edged.config.models import DEFAULT_LABELS, DetectorConfig
from edged.models.classifying.scorer import load_backbone
from edged.models.detecting.detector import Detector, load_detector
from edged.models.picture_model import known_picture

SIDES = (64, 128, 192, 256, 416, 640)
ROUNDS = 30
CANVASES = 300


def default_detector() -> Detector:
    return load_detector(DetectorConfig(), DEFAULT_LABELS, DATA / "models")


def speeds() -> None:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    stock = onnxruntime.InferenceSession(DATA / "models/yolox_nano.onnx", options)
    planes = known_picture(416, 416).transpose(0, 3, 1, 2).astype(np.float32, order="C")
    calls: dict[str, Callable[[], object]] = {
        "stock graph, 416, not decoded": partial(stock.run, None, {"images": planes})
    }
    detector = default_detector()
    for side in SIDES:
        calls[f"prepared, {side}"] = partial(detector.detect, known_picture(side, side)[0], 0.1)
    # Taking turns spreads the machine's changes of pace over all of them.
    times = np.median([[cpu_ms(call) for call in calls.values()] for _ in range(ROUNDS)], axis=0)
    for name, spent in zip(calls, times, strict=True):
        print(f"{name:32}{spent:6.1f} ms {spent / times[0]:6.2f}")


def cpu_ms(call: Callable[[], object]) -> float:
    start = time.process_time()
    call()
    return (time.process_time() - start) * 1000


def private_mb() -> float:
    memory = psutil.Process().memory_info()
    return float(memory.rss - memory.shared) / 2**20


def detector_footprint() -> str:
    before, start = private_mb(), time.process_time()
    detector = default_detector()
    report = f"detect: loads in {time.process_time() - start:.2f} s, {private_mb() - before:.0f} MB"
    canvas = np.zeros(640 * 640 * 3, np.uint8)
    for round_number in (1, 2):
        sides = np.random.default_rng(round_number).integers(2, 21, (CANVASES, 2)) * 32
        for height, width in [(640, 640), *sides]:
            detector.detect(canvas[: height * width * 3].reshape(height, width, 3), 0.1)
        report += f"; {private_mb() - before:.0f} MB after {round_number * CANVASES} canvases"
    return report


def classifier_footprint() -> str:
    before, start = private_mb(), time.process_time()
    load_backbone(DATA / "models")
    return f"classify: loads in {time.process_time() - start:.2f} s, {private_mb() - before:.0f} MB"


def main() -> None:
    load_backbone(DATA / "models")  # so that the cache is warm
    speeds()
    for footprint in (detector_footprint, classifier_footprint):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh_process:
            print(fresh_process.submit(footprint).result())


if __name__ == "__main__":
    main()
