"""Data and programs that tests need: skip without them on a user's machine, and fail in CI."""

import os
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
DATA = Path(os.environ.get("EDGED_TEST_DATA", ROOT.parent / "shared")).resolve()


def missing(reason):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def data(relative):
    path = DATA / relative
    if not path.exists():
        missing(f"{relative} is not in the test data; set EDGED_TEST_DATA")
    return path


def program(name):
    search = os.pathsep.join([os.environ["PATH"], str(ROOT / ".tools/bin"), "/usr/sbin"])
    return shutil.which(name, path=search) or missing(f"{name} is not installed")
