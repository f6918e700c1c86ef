import pytest

from edged.core.errors import EdgedError
from edged.daemon.control import carry_out


def test_a_command_that_crashes_is_an_error_for_whoever_asked(caplog):
    with pytest.raises(EdgedError, match="divide failed with ZeroDivisionError"):
        carry_out({"divide": lambda: 1 / 0}, "divide", {})
    assert "Traceback" in caplog.text
