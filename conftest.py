import os

import pytest
from hypothesis import HealthCheck, settings

import edged  # noqa: F401  (sets the environment before any test loads onnxruntime)
from harness.broker import Broker
from harness.needs import ROOT
from harness.toy_graph import draw_clip

# Downloaded and prepared models are kept between runs, apart from the user's own cache.
os.environ["CACHE_DIRECTORY"] = str(ROOT / ".test_cache")
os.environ.pop("EDGED_MODEL_DIR", None)

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=60,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def toy_clip(tmp_path_factory):
    return draw_clip(tmp_path_factory.mktemp("toy") / "square.avi")


@pytest.fixture
def broker(tmp_path):
    with Broker(tmp_path, persistent=True) as running:
        yield running
