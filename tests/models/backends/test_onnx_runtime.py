import platform
import sys

import pytest

from edged.core.errors import ModelError
from edged.models.backends.opening import open_session
from edged.models.backends.session import ModelFile, Placement


@pytest.mark.parametrize(
    ("kernel", "advice"),
    [("5.15.148-tegra", "JetPack"), ("6.1.0", "Run `pip install onnxruntime`")],
)
def test_a_missing_runtime_is_explained(monkeypatch, kernel, advice):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    monkeypatch.setattr(platform, "release", lambda: kernel)
    with pytest.raises(ModelError, match=advice):
        open_session(ModelFile(b""), Placement())
