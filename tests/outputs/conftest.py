import pytest

from harness.broker import Subscriber


@pytest.fixture
def subscriber(broker):
    with Subscriber(broker) as listening:
        yield listening


@pytest.fixture
def state(tmp_path):
    return tmp_path / "state"


@pytest.fixture
def unhurried_stop(monkeypatch):
    """A stop's time limits must not decide a test on a loaded machine."""
    for limit in ("FLUSH_SECONDS", "GOODBYE_SECONDS", "TERMINAL_SECONDS"):
        monkeypatch.setattr(f"edged.outputs.publisher.{limit}", 60.0)


@pytest.fixture
def no_grace(monkeypatch):
    monkeypatch.setattr("edged.outputs.mqtt.sender.SUBSCRIBER_GRACE", 0.0)
