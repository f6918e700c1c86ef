import pytest

from edged.config.secrets import secrets_of
from edged.core.errors import ConfigError


@pytest.mark.parametrize(
    ("clip_source", "login"),
    [
        ("rtsp://CAMERA.example:8554/main", ("admin", "own")),
        ("rtsp://recorder.example/main", (None, None)),
        ("rtsp://guest:p@ss@camera.example/main", ("guest", "p@ss")),
    ],
)
def test_the_login_goes_to_no_other_host_and_is_never_shown(load, clip_source, login):
    camera = f"{{source: 'rtsp://admin:own@camera.example/sub', clip_source: '{clip_source}'}}"
    config = load(f"cameras: {{yard: {camera}}}").config
    stream = config.cameras["yard"].clip_stream
    assert (stream.username, stream.password) == login
    assert "@" not in stream.source
    assert "p@ss" not in repr(config)
    assert {"own", login[1] or "own"} == set(secrets_of(config))
    assert config.clip_cameras == {"yard"}


def test_a_camera_can_opt_out_and_clips_need_the_history(load):
    cameras = "cameras: {a: {source: a.mp4}, b: {source: b.mp4, clips: no}}\n"
    assert load(cameras + "evidence: {clips: yes}").config.clip_cameras == {"a"}
    with pytest.raises(ConfigError, match="history"):
        load(cameras + "evidence: {clips: yes, history: no}")
