"""Makes a model for the RK3588: its body for the NPU, and whatever is left for the CPU."""

import json
import os
import platform
import re
import select
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from msgspec.structs import replace

from edged.config.models import RKNN
from edged.core.errors import EdgedError, ModelError
from edged.core.picture import Pixels
from edged.models.backends.session import Array, Session, Signature, Tensor, in_order
from edged.models.backends.split import SUFFIX, PartFile, SplitSession, write_index
from edged.models.store import cache_directory
from edged.tools.convert import split, toolkit_child
from edged.tools.convert.dataflow import Dataflow
from edged.tools.convert.original import PLANES, Original, cpu_session
from edged.tools.convert.split import RK3588, Precision, describe, index_of
from edged.vision.mosaic.packing import Size

RELEASE = "rknn-toolkit2==2.5.0"
REQUIREMENTS = Path(__file__).with_name("requirements.txt")
NEWEST_PYTHON = 3, 12  # that has numpy 1.26
PROBE = "import importlib.util as u, sys; sys.exit(not u.find_spec('rknn'))"
PROBE_SECONDS = 60

BUILD_SECONDS = 3600
CALL_SECONDS = 600
LOG_LINES = 6
_COLOUR = re.compile(r"\x1b\[[\d;]*m")


# Finds the Python that has rknn-toolkit2, or says how to make one.


def find_toolkit(environment: Path | None) -> Path:
    """The interpreter of a virtual environment, which is in edged's cache unless one is named."""
    usual = (cache_directory() / "rknn-toolkit2").absolute()
    named = environment.absolute() if environment else usual
    python = named if named.is_file() else named / "bin/python"
    try:
        subprocess.run(
            [python, "-c", PROBE],
            env=child_variables(),
            cwd="/",
            capture_output=True,
            timeout=PROBE_SECONDS,
            check=True,
        )
    except (OSError, subprocess.SubprocessError):
        # Whatever is there may be another program's, or edged's own, which the pins would break.
        folder = usual if named.exists() else named
        raise EdgedError(f"rknn-toolkit2 is not in {named}. {_instructions(folder)}") from None
    return python


def child_variables() -> dict[str, str]:
    """edged's own packages must not take the place of the toolkit's."""
    kept = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    return kept | {"ORT_DISABLE_TELEMETRY": "1"}


def _instructions(folder: Path) -> str:
    python = sys.executable if sys.version_info[:2] <= NEWEST_PYTHON else "python3.12"
    pip = str(folder / "bin/pip")
    commands = [
        [python, "-m", "venv", str(folder)],
        [pip, "install", "-r", str(REQUIREMENTS)],
        [pip, "install", "--no-deps", RELEASE],
    ]
    where = "" if platform.machine() == "x86_64" else " Convert on an x86-64 PC, not on the board."
    return "\n".join(
        [
            "It needs an environment of its own:",
            *(f"  {shlex.join(command)}" for command in commands),
            f"--toolkit names the environment; without it, edged looks in its cache.{where}",
        ]
    )


@dataclass(frozen=True)
class ToolkitJob:
    model: onnx.ModelProto
    signature: Signature
    """As the board will call it: a picture is uint8 and channels-last."""
    settings: Mapping[str, object]
    """For the toolkit's `config`."""
    calibration: Iterable[Sequence[Array]] | None
    """The inputs of each call, channels first and not yet normalised. None means float16."""
    float_tensors: Sequence[str] = ()


class Simulator:
    """A model that rknn-toolkit2 has built, running in the toolkit's simulator.

    A `Session`. Making one builds the model, and writes it to `target`.
    """

    backend = RKNN

    def __init__(self, python: Path, job: ToolkitJob, target: Path) -> None:
        self.inputs, self.outputs = job.signature
        with ExitStack() as opened:
            self._folder = Path(opened.enter_context(tempfile.TemporaryDirectory(prefix="edged-")))
            _write_job(self._folder, job)
            self._child = subprocess.Popen(
                [python, toolkit_child.__file__],
                cwd=self._folder,
                env=child_variables() | {"TMPDIR": str(self._folder)},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=opened.enter_context((self._folder / "log").open("wb")),
                bufsize=0,
            )
            opened.enter_context(self._child)
            opened.callback(self._child.kill)
            self._await_reply(BUILD_SECONDS)
            shutil.copyfile(self._folder / f"{toolkit_child.MODEL}.rknn", target)
            self._opened = opened.pop_all()

    def run(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        np.savez(self._folder / "inputs.npz", *in_order(inputs, self.inputs))
        assert self._child.stdin
        with suppress(BrokenPipeError):  # the missing reply will show why
            self._child.stdin.write(b"\n")
        self._await_reply(CALL_SECONDS)
        with np.load(self._folder / "outputs.npz") as arrays:
            results = list(arrays.values())
        found, wanted = ([each.shape for each in listed] for listed in (results, self.outputs))
        if found != wanted:
            raise ModelError(f"rknn-toolkit2 changed the outputs from {wanted} to {found}.")
        return {tensor.name: array for tensor, array in zip(self.outputs, results, strict=True)}

    def close(self) -> None:
        self._opened.close()

    def _await_reply(self, seconds: float) -> None:
        assert self._child.stdout
        if not select.select([self._child.stdout], [], [], seconds)[0]:
            raise ModelError(f"rknn-toolkit2 gave no answer in {seconds:g} s.")
        if not self._child.stdout.readline():
            with suppress(subprocess.TimeoutExpired):
                self._child.wait(CALL_SECONDS)
            log = _COLOUR.sub("", (self._folder / "log").read_text(errors="replace"))
            last = "".join(f"\n  {line[:200]}" for line in _complaints(log)[-LOG_LINES:])
            raise ModelError(f"rknn-toolkit2 ended with status {self._child.returncode}:{last}")


def _write_job(folder: Path, job: ToolkitJob) -> None:
    onnx.save(job.model, folder / f"{toolkit_child.MODEL}.onnx")
    with (folder / toolkit_child.DATASET).open("w") as dataset:
        for number, arrays in enumerate(job.calibration or ()):
            names = [f"sample{number}-{place}.npy" for place in range(len(arrays))]
            for name, array in zip(names, arrays, strict=True):
                np.save(folder / name, array)
            print(*names, file=dataset)
    fields = {
        "config": job.settings,
        "quantise": job.calibration is not None,
        "float_tensors": job.float_tensors,
        "formats": ["nhwc" if each.dtype == "uint8" else "nchw" for each in job.signature.inputs],
    }
    (folder / "job.json").write_text(json.dumps(fields))


def _complaints(log: str) -> list[str]:
    """The lines that are not progress, information, warnings or frames of a traceback."""
    return [line for line in log.splitlines() if not re.match(r"[IWD] |\s|$|Traceback", line)]


def toolkit_settings(original: Original | None) -> dict[str, object]:
    """For a part that is fed this model's picture, or, with None, any other tensors."""
    settings: dict[str, object] = {"target_platform": RK3588.name}
    if original:
        mean, std = (values.reshape(1, 3).tolist() for values in original.statistics)
        settings |= {"mean_values": mean, "std_values": std}
    return settings


class NpuModel:
    """The plan for one size of picture."""

    def __init__(self, original: Original, size: Size, precision: Precision) -> None:
        self._original, self._size, self._precision = original, size, precision
        self._flow = original.at(size)
        self._parts = split.plan(self._flow, RK3588, precision)
        readers = [part for part in self._parts if PLANES in part.inputs]
        # The NPU normalises a picture at no cost, but only for itself.
        self._npu_normalises = [(p.on_device, p.inputs) for p in readers] == [(True, [PLANES])]
        if not self._npu_normalises:
            self._flow = Dataflow(original.reading_bytes(self._flow.model, size))
            self._parts = split.plan(self._flow, RK3588, precision)
        if not any(part.on_device for part in self._parts):
            raise ModelError(f"No part of {original.source} can run on the NPU.")
        self.suffix = ".rknn" if len(self._parts) == 1 else SUFFIX

    def describe(self) -> Iterator[str]:
        return describe(self._flow, self._parts, f"the NPU, in {self._precision}")

    def build(
        self, python: Path, path: Path, pictures: Sequence[Pixels], float_tensors: Sequence[str]
    ) -> Session:
        """Write the model to `path` and beside it. The session runs it in the simulator."""
        index = index_of(self._flow, self._parts, path, ".rknn")
        entries = [replace(entry, inputs=self._as_fed(entry.inputs)) for entry in index.parts]
        if self.suffix != SUFFIX:
            entries = [replace(entries[0], file=path.name)]
        index = replace(index, inputs=self._as_fed(index.inputs), parts=entries)
        if self.suffix == SUFFIX:
            write_index(path, index)

        def open_part(entry: PartFile) -> Session:
            part = self._parts[entries.index(entry)]
            model = self._flow.extract(part.nodes)
            if not part.on_device:
                onnx.save(model, path.with_name(entry.file))
                return cpu_session(model)
            sees_picture = self._npu_normalises and PLANES in part.inputs
            made = {name for index in part.nodes for name in self._flow.writes(index)}
            job = ToolkitJob(
                model,
                Signature(entry.inputs, entry.outputs),
                toolkit_settings(self._original if sees_picture else None),
                self._inputs_of(part, pictures) if self._precision == "int8" else None,
                [name for name in float_tensors if name in made],
            )
            return Simulator(python, job, path.with_name(entry.file))

        return SplitSession(index, open_part)

    def _as_fed(self, tensors: Sequence[Tensor]) -> list[Tensor]:
        picture = Tensor(PLANES, (1, self._size[1], self._size[0], 3), "uint8")
        return [picture if t.name == PLANES and self._npu_normalises else t for t in tensors]

    def _inputs_of(self, part: split.Part, pictures: Sequence[Pixels]) -> Iterator[list[Array]]:
        """What the part is given for each picture, if the parts before it compute in float32."""
        original = self._original
        if self._npu_normalises and PLANES in part.inputs:
            yield from ([original.planes(picture)] for picture in pictures)
            return
        earlier = [i for other in self._parts[: self._parts.index(part)] for i in other.nodes]
        with closing(cpu_session(self._flow.extract(earlier))) as session:
            for picture in pictures:
                if self._npu_normalises:
                    fed: Array = original.normalised(picture)
                else:
                    fed = original.planes(picture).transpose(0, 2, 3, 1)
                values = session.run({self._flow.inputs[0]: fed})
                yield [values[name] for name in part.inputs]
