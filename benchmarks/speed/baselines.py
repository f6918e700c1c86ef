"""What anyone would write first: one thread, OpenCV, and the stock models on whole frames."""

from __future__ import annotations

import statistics
import time
from pathlib import Path

import cv2
import numpy as np

from edged.core.picture import Pixels
from edged.models import store
from edged.models.backends.session import Floats
from edged.models.catalogue import RESNET18
from edged.models.preparing import resnet
from edged.models.preparing.resnet import ResNet18
from harness.needs import data

DETECTOR_SIDE = 416
CLASSIFIER_SIDE = 224
STRIDES = (8, 16, 32)
PADDING = 114
MIN_SCORE = 0.3
MAX_OVERLAP = 0.45


class Baselines:
    def __init__(self) -> None:
        import onnxruntime

        cv2.setNumThreads(1)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        tensors = resnet.read_tensors(store.locate(RESNET18, data("models")))
        float32 = ResNet18(tensors).graph.finish((CLASSIFIER_SIDE, CLASSIFIER_SIDE))
        self._detector, self._classifier = (
            onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
            for model in (str(data("models/yolox_nano.onnx")), float32)
        )
        cells = [
            (x, y, stride)
            for stride in STRIDES
            for y in range(DETECTOR_SIDE // stride)
            for x in range(DETECTOR_SIDE // stride)
        ]
        self._cells, self._strides = np.hsplit(np.array(cells, np.float32), [2])
        self._classify(np.zeros((1, 1, 3), np.uint8))  # its first call allocates

    def plain_loop(self, video: Path, first: int, frames: int) -> float:
        """CPU ms per frame, to decode and detect."""
        return self._time(video, first, frames, classify=False)

    def serial_chain(self, video: Path, samples: range) -> float:
        """CPU ms per frame, to decode, detect and classify every box. It is slow, hence samples."""
        return statistics.mean(self._time(video, frame, 1, classify=True) for frame in samples)

    def _time(self, video: Path, first: int, frames: int, *, classify: bool) -> float:
        capture = cv2.VideoCapture(str(video), cv2.CAP_FFMPEG, [cv2.CAP_PROP_N_THREADS, 1])
        capture.set(cv2.CAP_PROP_POS_FRAMES, first)
        self._analyse(capture, classify=False)  # opening and seeking are start-up
        started = time.process_time()
        for _ in range(frames):
            self._analyse(capture, classify)
        return 1000 * (time.process_time() - started) / frames

    def _analyse(self, capture: cv2.VideoCapture, classify: bool) -> None:
        picture = np.asarray(capture.read()[1], np.uint8)
        boxes = self._detect(picture)
        if classify:
            for left, top, width, height in boxes.clip(0).astype(int):
                crop = picture[top : top + height + 1, left : left + width + 1]
                self._classify(crop)

    def _classify(self, crop: Pixels) -> None:
        pixels = cv2.resize(crop, (CLASSIFIER_SIDE, CLASSIFIER_SIDE))[None]
        self._classifier.run(None, {self._classifier.get_inputs()[0].name: pixels})

    def _detect(self, picture: Pixels) -> Floats:
        scale = DETECTOR_SIDE / max(picture.shape)
        small = cv2.resize(picture, None, fx=scale, fy=scale)
        canvas = np.full((DETECTOR_SIDE, DETECTOR_SIDE, 3), PADDING, np.uint8)
        canvas[: small.shape[0], : small.shape[1]] = small
        planes = canvas.transpose(2, 0, 1)[None].astype(np.float32, order="C")
        raw = self._detector.run(None, {"images": planes})[0][0]
        scores = raw[:, 4] * raw[:, 5:].max(1)
        likely = scores > MIN_SCORE
        centres = (raw[likely, :2] + self._cells[likely]) * self._strides[likely]
        sizes = np.exp(raw[likely, 2:4]) * self._strides[likely]
        boxes: Floats = np.hstack([centres - sizes / 2, sizes]) / scale
        kept = cv2.dnn.NMSBoxes(boxes.tolist(), scores[likely].tolist(), MIN_SCORE, MAX_OVERLAP)
        return boxes[list(kept)]
