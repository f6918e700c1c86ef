"""A picture carries its event, as JSON in the JPEG's comment, wherever it goes."""

import struct

import msgspec

from edged.core.events import Event, encode

MAX_BYTES = 0xFFFF - 2
_START, _COMMENT = b"\xff\xd8", b"\xff\xfe"
_SEGMENT = struct.Struct(">2sH")  # its marker, and its length counting these two bytes


def with_event(jpeg: bytes, event: Event) -> bytes:
    text = encode(event)
    if len(text) > MAX_BYTES:
        text = encode({field: event.get(field) for field in ("id", "type", "camera", "time")})
    place = _after_first_segment(jpeg)  # which must stay first, for it says that this is JFIF
    return jpeg[:place] + _SEGMENT.pack(_COMMENT, len(text) + 2) + text + jpeg[place:]


def event_in(jpeg: bytes) -> Event | None:
    """None unless this is a whole picture from `with_event`."""
    try:
        place = _after_first_segment(jpeg)
        marker, length = _SEGMENT.unpack_from(jpeg, place)
        text = jpeg[place + _SEGMENT.size : place + 2 + length]
        event = msgspec.json.decode(text, type=Event)
    except (struct.error, msgspec.DecodeError, UnicodeDecodeError):
        return None
    return event if marker == _COMMENT and "id" in event and jpeg.endswith(b"\xff\xd9") else None


def _after_first_segment(jpeg: bytes) -> int:
    return len(_START) + 2 + int(_SEGMENT.unpack_from(jpeg, len(_START))[1])
