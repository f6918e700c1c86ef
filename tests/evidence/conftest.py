import time

import msgspec
import pytest

from edged.core.stage import StageContext
from edged.evidence.observation_log import ObservationLog
from harness.walks import config_with


@pytest.fixture
def remember(tmp_path):
    """Stores observations in `tmp_path`, as the evidence process does. Returns the log."""
    logs = []

    def remember(observations, config=None, batch=None):
        logs.append(
            log := ObservationLog(tmp_path, config or config_with(), StageContext(), time.time())
        )
        assert log.add(
            batch or str(len(logs)),
            [msgspec.msgpack.encode(each, enc_hook=float) for each in observations],
        )
        return log

    yield remember
    for log in logs:
        log.close()
