import textwrap

import pytest

from edged.config.load import load_config
from edged.core.errors import ConfigError


@pytest.fixture
def load(tmp_path):
    """Load text or bytes as the file edged.yaml."""

    def load(content):
        if isinstance(content, str):
            content = textwrap.dedent(content).lstrip("\n").encode()
        (tmp_path / "edged.yaml").write_bytes(content)
        return load_config(tmp_path / "edged.yaml")

    return load


@pytest.fixture
def refusal(load, tmp_path):
    """The message for a config that must be refused, less its folder."""

    def refusal(content):
        with pytest.raises(ConfigError) as error:
            load(content)
        assert error.value.exit_code == 78
        return str(error.value).replace(f"{tmp_path}/", "")

    return refusal
