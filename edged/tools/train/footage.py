"""Runs cameras or recordings for their pictures alone, leaving a running daemon undisturbed."""

from __future__ import annotations

import contextlib
import shutil
import signal
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

from msgspec.structs import replace

from edged.config.camera import Camera
from edged.config.load import LoadedConfig
from edged.config.models import MOTION_DETECTOR
from edged.config.schema import Config, Evidence
from edged.core.errors import ConfigError
from edged.core.graph import nearest
from edged.daemon.finished import FinishedFrame
from edged.daemon.replay import replay
from edged.daemon.state_dir import pins_folder
from edged.daemon.supervisor import run_daemon
from edged.video.pins import PATTERN


def eyes_only(loaded: LoadedConfig, cameras: Sequence[str], labels: Sequence[str]) -> LoadedConfig:
    """These cameras, or all, and the detector. No rule, classifier, broker or other output."""
    config = loaded.config
    if config.detector.model == MOTION_DETECTOR:
        raise ConfigError("Teaching needs a detector that knows objects: `--detector yolox_nano`.")
    for name in cameras:
        if name not in config.cameras:
            hint = nearest(name, config.cameras)
            raise loaded.error(["cameras"], f"no camera is named {name!r}", hint)
    bare = Config(
        node=config.node,
        cameras={name: _bare(config.cameras[name]) for name in cameras or config.cameras},
        model_dir=config.model_dir,
        detector=replace(config.detector, labels=_labels(config, labels)),
        classifiers={},
        evidence=Evidence(history=False, pictures=False),
    )
    return LoadedConfig(bare, loaded.path, {} if labels else loaded.lines)


def _bare(camera: Camera) -> Camera:
    return replace(camera, rules=[], loop=False, tamper=False, gate=camera.gate.unlearned())


def _labels(config: Config, wanted: Sequence[str]) -> list[str]:
    extra = {*config.tracked_labels, *wanted}.difference(config.detector.labels)
    return [*config.detector.labels, *sorted(extra)]


class _EnoughError(Exception):
    pass


def watch(loaded: LoadedConfig, seconds: float, observer: Callable[[FinishedFrame], bool]) -> None:
    """Until the observer returns False, the sources end, the time is up, or Ctrl-C.

    If every source is a recording, they run as fast as they can, and `seconds` is their own time.
    """
    if all(camera.is_file for camera in loaded.config.cameras.values()):
        _watch_recordings(loaded, seconds, observer)
    else:
        _watch_live(loaded, seconds, observer)


def _watch_recordings(
    loaded: LoadedConfig, seconds: float, observer: Callable[[FinishedFrame], bool]
) -> None:
    wanted = True

    def observe(frame: FinishedFrame) -> None:
        nonlocal wanted
        if frame.ref.time > seconds:
            raise _EnoughError
        wanted = observer(frame)
        if not wanted:
            raise _EnoughError

    for name, camera in loaded.config.cameras.items():
        try:
            with contextlib.suppress(_EnoughError):
                replay(loaded.replace(cameras={name: camera}), "sequential", observe)
        except KeyboardInterrupt:
            return
        if not wanted:
            return


def _watch_live(
    loaded: LoadedConfig, seconds: float, observer: Callable[[FinishedFrame], bool]
) -> None:
    def stop(*_: object) -> None:
        signal.raise_signal(signal.SIGTERM)

    # A timer, since a camera that is down gives no frames to tell the time by.
    signal.signal(signal.SIGALRM, stop)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        with tempfile.TemporaryDirectory(prefix="edged-collect-") as state_dir:
            for pin in pins_folder(None).glob(PATTERN):  # to refuse what the daemon would
                shutil.copy(pin, state_dir)
            run_daemon(
                lambda: loaded, Path(state_dir), lambda frame: None if observer(frame) else stop()
            )
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
