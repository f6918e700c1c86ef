"""Changing a camera from the page keeps its secrets secret, and its drawing on the scene."""

import numpy as np
import pytest

from edged.config.load import load_config
from edged.config.saving import ConfigFile
from edged.config.site_edit import CameraChange, remove_entry, save_camera
from edged.config.variables import borrowed_secrets
from edged.core.errors import ConfigError
from edged.vision.masks import watched_pixels

CONFIG = """\
web: {port: 8080}
notify: {phone: {url: "ntfy://192.0.2.9/a", cameras: [drive]}}
cameras:
  drive:
    source: rtsp://LOGIN192.0.2.1/${TOKEN}
    clip_source: rtsp://LOGIN192.0.2.1/main  # the large one
    privacy: [[[0, 0], [0.5, 0], [0.5, 0.25], [0, 0.25]]]
    rules:
      - {name: gate, type: line, points: [[0.2, 0.1], [0.2, 0.9]], min_height: 0.1}  # mine
"""


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.setenv("TOKEN", "s3cr3t")
    (path := tmp_path / "edged.yaml").write_text(CONFIG.replace("LOGIN", "admin:old-one@"))
    return path


def changed(path, **change):
    save_camera(ConfigFile(path), "drive", CameraChange(**change), lambda _: None)
    return load_config(path).config.cameras["drive"]


@pytest.mark.parametrize("rotate", [90, 180, 270])
def test_what_is_drawn_turns_with_the_picture(path, rotate):
    before, after = load_config(path).config.cameras["drive"], changed(path, rotate=rotate)
    hidden, turned = (watched_pixels(each.privacy, (100, 100)) for each in (before, after))
    assert (np.rot90(hidden, -rotate // 90) != turned).mean() < 0.03
    assert after.rules[0].min_width == (0.1 if rotate % 180 else 0)
    assert changed(path, rotate=0) == before
    assert "# mine" in path.read_text()


@pytest.mark.parametrize("login", ["admin:old-one@", ""])
def test_a_new_password_serves_both_streams_and_uncovers_no_variable(path, login):
    path.write_text(CONFIG.replace("LOGIN", login))
    camera = changed(path, username="admin", password="new-one")
    assert (camera.password, camera.clip_password) == ("new-one", "new-one")
    assert camera.source.endswith("/s3cr3t")
    assert not any(secret in path.read_text() for secret in ("s3cr3t", "old-one", "new-one"))
    assert changed(path, clips=False).clip_source == camera.clip_source

    (draft := path.with_name("draft.yaml")).write_text(path.read_text())
    with pytest.raises(ConfigError, match=r"draft\.web-secrets"):
        load_config(draft)
    with borrowed_secrets():
        assert load_config(draft).config.cameras["drive"].password == "new-one"


def test_a_camera_that_a_destination_names_is_not_removed(path):
    with pytest.raises(ConfigError, match="the destination phone uses the camera drive"):
        remove_entry(ConfigFile(path), "cameras", "drive", lambda _: None)
