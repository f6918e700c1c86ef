import subprocess
import sys

from harness.needs import data

ENDS_WHILE_LOADING = """
import sys, threading

from edged.core.stage import StageContext
from edged.models.backends.session import Placement
from edged.models.fallback.choices import Choice
from edged.models.fallback.loader import Loader

import numpy as np
import onnxruntime

began = threading.Event()

def load(choice):
    session = onnxruntime.InferenceSession(sys.argv[1])
    feed = {session.get_inputs()[0].name: np.zeros((1, 3, 416, 416), np.float32)}
    began.set()
    for _ in range(10):
        session.run(None, feed)
    print("loaded")

Loader([Choice("yolox_nano", Placement("cpu"), "yolox_nano")], load, StageContext()).begin(0)
began.wait()
"""


def test_a_program_that_ends_while_a_fallback_loads_ends_cleanly():
    command = [sys.executable, "-c", ENDS_WHILE_LOADING, data("models/yolox_nano.onnx")]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stdout) == (0, "loaded\n"), done.stderr
