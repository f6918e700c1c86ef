"""A config that runs the toy stages on a tiny drawn clip."""

import av
import numpy as np

TOY = "harness.toy_stages"


def draw_clip(path, frames=24, rate=20):
    """A bright square that goes from left to right."""
    with av.open(str(path), "w") as container:
        stream = container.add_stream("mpeg4", rate=rate)
        stream.codec_context.width, stream.codec_context.height = 160, 120
        for number in range(frames):
            image = np.full((120, 160, 3), 60, np.uint8)
            left = 130 * number // frames
            image[45:85, left : left + 24] = 230
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image, "bgr24")))
        container.mux(stream.encode())
    return path


def toy_camera(clip, **settings):
    return {"source": str(clip), "fps": 20, "loop": True, "max_size": [160, 120], **settings}


def toy_config(clip, count=None, **top_level):
    return {
        "node": "box",
        "cameras": {"yard": toy_camera(clip)},
        "graph": {
            "count": {"stage": f"{TOY}:Count", "options": count or {}},
            "square": {"stage": f"{TOY}:Square", "inputs": {"numbers": "count"}, "replicas": 2},
            "collect": {"stage": f"{TOY}:Collect", "inputs": {"parts": "square"}},
            "announce": {
                "stage": f"{TOY}:Announce",
                "inputs": {"numbers": "collect", "earlier": "announce"},
            },
        },
        **top_level,
    }
