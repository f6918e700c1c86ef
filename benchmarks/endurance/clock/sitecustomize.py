"""With this folder on PYTHONPATH, Python's wall clock is off by the seconds in a shared file."""

import mmap
import os
import time
from pathlib import Path

with Path(os.environ["CLOCK_OFFSET_FILE"]).open("rb") as _file:
    _offset = memoryview(mmap.mmap(_file.fileno(), 8, access=mmap.ACCESS_READ)).cast("q")
_true_ns = time.time_ns

time.time_ns = lambda: _true_ns() + _offset[0] * 10**9
time.time = lambda: time.time_ns() / 1e9
