import pytest

from harness import devices


@pytest.fixture
def npu(monkeypatch, tmp_path):
    return devices.npu(monkeypatch, tmp_path)


@pytest.fixture
def gpu(monkeypatch, tmp_path):
    return devices.gpu(monkeypatch, tmp_path)
