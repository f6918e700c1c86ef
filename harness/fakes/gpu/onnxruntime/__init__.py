"""Stands in front of the real onnxruntime, and gives it the fake GPU providers."""

import importlib
import sys
from pathlib import Path

_path = sys.path[:]
sys.path[:] = [entry for entry in _path if Path(entry) != Path(__file__).parents[1]]
del sys.modules[__name__]
importlib.import_module(__name__)
sys.path[:] = _path
importlib.import_module("harness.fakes.providers").install(setattr)
