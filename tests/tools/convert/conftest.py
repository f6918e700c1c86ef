import shlex
import sys

import pytest

from harness.fakes import Device


@pytest.fixture
def device(tmp_path):
    return Device(tmp_path / "orders").install()


@pytest.fixture
def toolkit(tmp_path, device):
    """What passes for a virtual environment with rknn-toolkit2, which CI cannot have."""
    python = tmp_path / "rknn env/bin/python"
    python.parent.mkdir(parents=True)
    settings = [f"{name}={value}" for name, value in device.variables("toolkit").items()]
    python.write_text(f'#!/bin/sh\nexec {shlex.join(["env", *settings, sys.executable])} "$@"\n')
    python.chmod(0o755)
    return python.parents[1]
