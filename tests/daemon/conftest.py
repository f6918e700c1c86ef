import contextlib

import pytest

from harness.broker import Subscriber
from harness.daemon import Daemon


@pytest.fixture
def heard(broker):
    with Subscriber(broker) as subscriber:
        yield subscriber


@pytest.fixture
def start(tmp_path):
    """Starts daemons, and stops them after the test."""
    with contextlib.ExitStack() as daemons:
        yield lambda config, *arguments, **variables: daemons.enter_context(
            Daemon(tmp_path, config, *arguments, **variables)
        )
