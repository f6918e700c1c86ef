"""A picture in fewer bytes, for a receiver with a limit."""

import cv2
import numpy as np

QUALITY = 70
SMALLEST_SIDE = 32
_COMMENT = b"\xff\xfe"


def shrunk(jpeg: bytes, limit: int) -> bytes:
    """With its comment, which holds its event. One that cannot be made to fit stays as it is."""
    if len(jpeg) <= limit or limit <= 0:
        return jpeg
    image = cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_COLOR)
    place = _end_of_segment(jpeg, 2)
    comment = (
        jpeg[place : _end_of_segment(jpeg, place)] if jpeg.startswith(_COMMENT, place) else b""
    )
    while image is not None and min(image.shape[:2]) >= SMALLEST_SIDE:
        small = cv2.imencode(".jpg", image, (cv2.IMWRITE_JPEG_QUALITY, QUALITY))[1].tobytes()
        if (size := len(small) + len(comment)) <= limit:
            place = _end_of_segment(small, 2)
            return small[:place] + comment + small[place:]
        scale = max(0.5, 0.95 * (limit / size) ** 0.5)
        image = cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    return jpeg


def _end_of_segment(jpeg: bytes, start: int) -> int:
    return start + 2 + int.from_bytes(jpeg[start + 2 : start + 4], "big")
