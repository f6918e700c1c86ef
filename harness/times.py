"""Times in a zone that has summer time."""

from datetime import datetime
from zoneinfo import ZoneInfo

ZONE = "Europe/Berlin"


def at(text):
    return datetime.fromisoformat(text).replace(tzinfo=ZoneInfo(ZONE)).timestamp()
