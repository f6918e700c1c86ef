"""Puts the fake accelerators into the test's own process."""

import logging
import sys
from pathlib import Path

import pytest

from edged.models.backends import rknn
from edged.models.backends.opening import why_not_installed
from harness import fakes, needs


def npu(monkeypatch, folder, chip="rk3588"):
    device = _device(monkeypatch, folder, "npu", chip)
    for table in ("_levelToName", "_nameToLevel"):
        monkeypatch.setattr(logging, table, dict(getattr(logging, table)))
    for module in ("rknnlite", "rknnlite.api"):  # imported afresh, and forgotten afterwards
        monkeypatch.setitem(sys.modules, module, None)
        del sys.modules[module]
    monkeypatch.setattr(rknn, "DEVICE_TREE", device.folder / "compatible")
    return device


def gpu(monkeypatch, folder):
    from harness.fakes import providers

    providers.install(monkeypatch.setattr)
    monkeypatch.syspath_prepend(needs.ROOT)
    return _device(monkeypatch, folder, "gpu")


def _device(monkeypatch, folder, package, chip="rk3588"):
    device = fakes.Device(folder / "device").install(chip)
    monkeypatch.setenv(fakes.VARIABLE, str(device.folder))
    monkeypatch.syspath_prepend(Path(fakes.__file__).parent / package)
    return device


def require_opencl():
    if sys.version_info < (3, 11):
        pytest.skip("tinygrad needs Python 3.11")
    if cause := why_not_installed("opencl"):
        needs.missing(cause)
