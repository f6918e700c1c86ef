"""edged watches cameras and raises alarms."""

import os

__version__ = "0.1.0"

# These libraries read their settings once, as they load.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
