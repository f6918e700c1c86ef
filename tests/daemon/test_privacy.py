"""Every picture that edged gives out has its privacy zone blank."""

import struct

import av
import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edged.core.picture import Picture
from edged.evidence.history import EVERYTHING, History
from edged.evidence.sightings import SightingStore
from edged.vision.masks import PrivacyZones, watched_pixels
from harness import footage
from harness.broker import free_port
from harness.daemon import edged, eventually, write_config
from harness.inboxes import Smtp
from harness.needs import data
from harness.receiver import Receiver
from harness.web import Client, bearer, live_frame, page_url

ZONE = [[0.6, 0.1], [0.7, 0.1], [0.7, 0.45], [0.6, 0.45]]
SECRET = (255, 0, 255)


def with_secret():
    """People walk behind a patch of a colour that nothing else has."""
    for image in footage.pictures(footage.PETS, 0, 60):
        image[58:259, 461:537] = SECRET
        yield image


def holds_secret(picture):
    image = (
        cv2.imdecode(np.frombuffer(picture, np.uint8), 1) if isinstance(picture, bytes) else picture
    )
    return cv2.inRange(image, (200, 0, 200), (255, 70, 255)).any()


@given(
    st.lists(st.tuples(st.floats(0, 1), st.floats(0, 1)), min_size=3, max_size=6),
    st.integers(8, 60),
)
def test_the_whole_polygon_is_black_in_every_plane(polygon, half_width):
    picture = Picture.from_bgr(np.full((48, 2 * half_width, 3), SECRET, np.uint8))
    PrivacyZones([polygon]).blank(picture)
    assert not picture.bgr()[watched_pixels([polygon], picture.size) == 0].any()


@pytest.mark.slow
def test_no_picture_clip_or_crop_shows_it(tmp_path, start, broker, heard):
    clip = footage.video("pets-with-secret", with_secret)
    camera = {
        "source": clip,
        "loop": True,
        "max_size": [640, 480],
        "privacy": [ZONE],
        "clip_source": clip,
    }
    config = {"cameras": {"yard": camera}, "classifiers": {}, "model_dir": data("models")}
    assert holds_secret(next(with_secret()))
    with Smtp() as smtp, Receiver() as receiver:
        outputs = {
            "mqtt": {"port": broker.port},
            "notify": {"mail": smtp.url},
            "webhook": {"url": receiver.url, "pictures": True},
            "web": {"port": free_port()},
            "evidence": {"keep_free_mb": 0, "clips": True, "after": 0},
        }
        daemon = start(config | outputs)
        client = Client(page_url(daemon), bearer(daemon))
        live = live_frame(client.url, bearer(daemon), "yard")
        pictures = {
            "message": smtp.wait_for()[0].picture,
            "broker": heard.wait_for(lambda: heard.on("edged/+/yard/picture"))[0].payload,
            "webhook": eventually(lambda: receiver.taken("image/jpeg"))[0].body,
            "snapshot": client.get("/api/cameras/yard/picture").body,
            "live": live[4 + struct.unpack_from(">I", live)[0] :],
        }
        daemon.wait_frames(70)
        assert "record.yard" not in str(daemon.status()["sides"])
        daemon.stop()
    assert not [
        entry for entry in History(daemon.state_dir).newest() if entry.clip or entry.clip_pending
    ]
    assert not list(daemon.state_dir.rglob("*.mp4"))
    store = SightingStore(daemon.state_dir)
    pictured = [each.id for each, has_one in store.newest(EVERYTHING, 100) if has_one]
    assert pictured
    pictures |= {each: store.thumbnail(each) for each in pictured}

    del camera["clip_source"]
    path = write_config(tmp_path, config)
    assert edged("replay", path, "--render", tmp_path / "rendered").returncode == 0
    collected = edged("collect", path, "--label", "person", "--output", tmp_path / "crops")
    assert collected.returncode == 0, collected.stderr
    for folder in (daemon.state_dir, tmp_path / "crops"):
        files = [*folder.rglob("*.jpg"), *folder.rglob("*.png")]
        assert files
        pictures |= {str(file): file.read_bytes() for file in files}
    with av.open(str(next((tmp_path / "rendered").glob("*.mp4")))) as video:
        pictures |= {
            f"frame {n}": f.to_ndarray(format="bgr24") for n, f in enumerate(video.decode())
        }
    assert [name for name, picture in pictures.items() if holds_secret(picture)] == []
