"""How to call this install, for commands that edged tells people to run as root."""

import sys
from pathlib import Path


def own_command() -> list[str]:
    """The script if there is one: `python -m` also imports from the folder that it is run in."""
    script = Path(sys.executable).with_name("edged")
    return [str(script)] if script.is_file() else [sys.executable, "-m", "edged"]
