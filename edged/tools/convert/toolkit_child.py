"""Builds one RKNN model and then simulates it. It runs in the toolkit's Python, without edged.

The working directory holds `job.json` and what that names. Each line on stdin asks for one call,
from `inputs.npz` to `outputs.npz`. The build and each call are answered with one line.
"""

import json
import os
import sys
from pathlib import Path
from typing import Any

import numpy as np

MODEL = "model"
DATASET = "dataset.txt"


def main() -> None:
    replies = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # the toolkit prints a lot
    job = json.loads(Path("job.json").read_text())
    rknn = build(job)
    require(rknn.export_rknn(f"{MODEL}.rknn"), "export_rknn")
    require(rknn.init_runtime(), "init_runtime")  # an exported file could not be simulated
    replies.write("built\n")
    for _ in sys.stdin:
        with np.load("inputs.npz") as arrays:
            inputs = list(arrays.values())
        outputs = rknn.inference(inputs=inputs, data_format=job["formats"])
        require(-1 if outputs is None else 0, "inference")
        np.savez("outputs.npz", *outputs)
        replies.write("done\n")


def build(job: dict[str, Any]) -> Any:
    from rknn.api import RKNN

    rknn = RKNN()
    require(rknn.config(**job["config"]), "config")
    require(rknn.load_onnx(f"{MODEL}.onnx"), "load_onnx")
    if not job["float_tensors"]:
        dataset = DATASET if job["quantise"] else None
        require(rknn.build(do_quantization=job["quantise"], dataset=dataset), "build")
        return rknn
    require(rknn.hybrid_quantization_step1(dataset=DATASET), "hybrid_quantization_step1")
    rknn.release()
    choices = Path(f"{MODEL}.quantization.cfg")
    keep_in_float(choices, job["float_tensors"])
    rknn = RKNN()
    status = rknn.hybrid_quantization_step2(f"{MODEL}.model", f"{MODEL}.data", str(choices))
    require(status, "hybrid_quantization_step2")
    return rknn


def keep_in_float(choices: Path, tensors: list[str]) -> None:
    """The toolkit fuses operators first, so some of the tensors no longer exist."""
    from ruamel.yaml import YAML

    yaml = YAML()
    content = yaml.load(choices)
    left = [name for name in tensors if name in content["quantize_parameters"]]
    content["custom_quantize_layers"] = dict.fromkeys(left, "float16")
    yaml.dump(content, choices)


def require(status: int, step: str) -> None:
    if status:
        sys.exit(f"{step} failed")


if __name__ == "__main__":
    main()
