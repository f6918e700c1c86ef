"""Runs the parts of a split model as one model, as its `.split` file lists them."""

from collections.abc import Callable, Mapping
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import msgspec

from edged.config.models import CPU
from edged.core.errors import ModelError
from edged.models.backends.json_file import read_json_file
from edged.models.backends.session import (
    Array,
    ModelFile,
    Placement,
    Session,
    Signature,
    Tensor,
    in_order,
)

SUFFIX = ".split"
INDEX_VERSION = 1

Values = dict[str, Array]


class PartFile(msgspec.Struct, frozen=True):
    file: str
    """Its name, in the index's folder."""
    on_device: bool
    inputs: list[Tensor]
    outputs: list[Tensor]


class SplitIndex(msgspec.Struct, frozen=True, kw_only=True):
    """The `.split` file: which parts make up a model, and which tensors pass between them."""

    version: int = INDEX_VERSION
    inputs: list[Tensor]
    outputs: list[Tensor]
    parts: list[PartFile]
    """Each after all those that it reads."""

    def __post_init__(self) -> None:
        """Every tensor is made once and before it is read, so that no part can wait for ever."""
        made = {tensor.name for tensor in self.inputs}
        for part in self.parts:
            if Path(part.file).name != part.file or part.file.lower().endswith(SUFFIX):
                raise ValueError(f"{part.file} is not the name of a part")
            if unmade := {tensor.name for tensor in part.inputs} - made:
                raise ValueError(f"no part before {part.file} gives {min(unmade)}")
            if twice := {tensor.name for tensor in part.outputs} & made:
                raise ValueError(f"{min(twice)} is given twice")
            made.update(tensor.name for tensor in part.outputs)
        if not self.parts or not made.issuperset(tensor.name for tensor in self.outputs):
            raise ValueError("its parts do not give every output")


def part_name(index: Path, number: int, suffix: str) -> str:
    return f"{index.stem}.part{number}{suffix}"


def write_index(path: Path, index: SplitIndex) -> None:
    path.write_bytes(msgspec.json.format(msgspec.json.encode(index)) + b"\n")


def read_index(path: Path) -> SplitIndex:
    index = read_json_file(path, SplitIndex, "a split model", INDEX_VERSION)
    for part in index.parts:
        if not (path.parent / part.file).is_file():
            raise ModelError(f"{path} needs {part.file} beside it: copy the whole folder.")
    return index


def device_suffix(path: Path) -> str:
    """The kind of file that the device's parts are. Loading will say why an index is unreadable."""
    try:
        files = [part.file for part in read_index(path).parts if part.on_device]
    except ModelError:
        return ".rknn"
    return Path(files[0]).suffix.lower() if files else ".onnx"


class SplitSession:
    """Runs the parts of a split model as one model.

    Each part starts as soon as its inputs are ready. A plain chain needs no thread.
    """

    def __init__(self, index: SplitIndex, open_part: Callable[[PartFile], Session]) -> None:
        self.inputs, self.outputs = index.inputs, index.outputs
        with ExitStack() as opened:
            self._parts: list[Session] = []
            for part in index.parts:
                self._parts.append(session := open_part(part))
                opened.callback(session.close)
                _require_same_tensors(part, session)
            self._threads = opened.enter_context(ThreadPoolExecutor(len(self._parts), "part"))
            self._opened = opened.pop_all()
        places = zip(index.parts, self._parts, strict=True)
        self.backend = next((s.backend for part, s in places if part.on_device), CPU)

    def run(self, inputs: Mapping[str, Array]) -> Values:
        names = [tensor.name for tensor in self.inputs]
        values = dict(zip(names, in_order(inputs, self.inputs), strict=True))
        waiting = list(self._parts)
        running: set[Future[Values]] = set()
        try:
            while waiting or running:
                ready = [part for part in waiting if all(t.name in values for t in part.inputs)]
                waiting = [part for part in waiting if part not in ready]
                if len(ready) == 1 and not running:
                    values |= ready[0].run(_feed(ready[0], values))
                    continue
                running |= {self._threads.submit(part.run, _feed(part, values)) for part in ready}
                done, running = wait(running, return_when=FIRST_COMPLETED)
                for future in done:
                    values |= future.result()
        finally:
            wait(running)  # after a failure, no part may still be at work when the next call comes
        return {tensor.name: values[tensor.name] for tensor in self.outputs}

    def close(self) -> None:
        self._opened.close()


def open_split(
    path: Path, placement: Placement, open_file: Callable[[ModelFile, Placement], Session]
) -> SplitSession:
    """The placement is that of the device's parts."""

    def open_part(part: PartFile) -> Session:
        model = ModelFile(path.parent / part.file, signature=Signature(part.inputs, part.outputs))
        on_cpu = replace(placement, backend=CPU, options={})
        return open_file(model, placement if part.on_device else on_cpu)

    return SplitSession(read_index(path), open_part)


def _feed(part: Session, values: Values) -> Values:
    return {tensor.name: values[tensor.name] for tensor in part.inputs}


def _require_same_tensors(part: PartFile, session: Session) -> None:
    for listed, found in ((part.inputs, session.inputs), (part.outputs, session.outputs)):
        shapes = {tensor.name: tensor.shape for tensor in found}
        if shapes.keys() != {tensor.name for tensor in listed} or any(
            tensor.fixed and tensor.shape != shapes[tensor.name] for tensor in listed
        ):
            wanted = {tensor.name: tensor.shape for tensor in listed}
            raise ModelError(f"{part.file} is another model's part: it has {shapes}, not {wanted}.")
