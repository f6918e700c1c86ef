"""Video whose pixels are not square, as recorders store it."""

from fractions import Fraction

import av
import cv2
import numpy as np


def squeezed_disc(
    path, stored, scene, declared=None, *, encoder="libx264", frames=(0,), rotation=0, **options
):
    """A disc in a scene whose shape is `scene`. `declared` is the pixel shape, if any."""
    image = np.zeros((600, round(600 * scene), 3), np.uint8)
    cv2.circle(image, (image.shape[1] // 2, 300), 200, (255, 255, 255), cv2.FILLED)
    image = cv2.resize(image, stored, interpolation=cv2.INTER_AREA)
    with av.open(str(path), "w") as container:
        stream = container.add_stream(encoder, 10, {"preset": "ultrafast", **options})
        stream.codec_context.width, stream.codec_context.height = stored
        if declared:
            stream.codec_context.sample_aspect_ratio = Fraction(declared)
        if rotation:
            stream.set_display_rotation(rotation)
        for number in frames:
            frame = av.VideoFrame.from_ndarray(image, "bgr24")
            frame.pts = number
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path
