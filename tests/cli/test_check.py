"""`edged check` names the real cause, and as root runs nothing that others could have chosen."""

import os
from pathlib import Path

import pytest
from click.testing import CliRunner

from edged.cli import check
from edged.cli import options as shared_options
from edged.config.foreign_code import foreign_code, may_import_from
from edged.config.load import load_config
from edged.core.errors import ConfigError
from edged.daemon import budget
from edged.tools.model_check import KNOWN, check_options
from harness.daemon import edged, write_config

SERVICE = 61234
PLAIN = {"detector": "motion", "classifiers": {}, "cameras": {"a": {"source": "a.mp4"}}}
OWN_STAGE = PLAIN | {"graph": {"own": {"stage": "marker:Stage"}}}
as_root = pytest.mark.skipif(os.geteuid() != 0, reason="it is about what root does")


@pytest.fixture
def marker(tmp_path):
    """A stage's module, which leaves this file behind if it is imported."""
    (tmp_path / "marker.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w').close()")
    return tmp_path / "ran"


@pytest.mark.slow
@as_root
def test_root_imports_no_stage_that_an_editable_config_names(tmp_path, marker):
    os.chown(config := write_config(tmp_path, OWN_STAGE), SERVICE, SERVICE)
    checked = edged("check", config)
    assert checked.returncode == 0
    assert "not checked: graph.own.stage: this names code" in checked.stderr
    assert "not checked: graph.own.stage" in edged("doctor", config).stdout
    for command in ("graph", "replay", "run"):
        refused = edged(command, config, STATE_DIRECTORY=tmp_path / "state")
        assert f"others can write {config}" in refused.stderr
    assert not marker.exists()

    os.chown(config, 0, 0)
    edged("check", config)
    assert marker.exists()


@as_root
@pytest.mark.parametrize("way", ["folder", "module", "parent", "link", "link's target"])
def test_every_way_to_change_the_code_counts(tmp_path, way):
    (folder := tmp_path / "etc/edged").mkdir(parents=True)
    config = write_config(folder, OWN_STAGE)
    (module := tmp_path / "marker.py").touch()
    (link := folder / "marker.py").symlink_to(module)
    assert foreign_code(load_config(config)) == []
    if way == "folder":  # as the unit leaves it
        (culprit := folder).chmod(0o1775)
    elif way == "module":
        (culprit := module).chmod(0o666)
    else:
        culprit = {"parent": folder.parent, "link": link}.get(way, module)
        os.lchown(culprit, SERVICE, SERVICE)
    assert [code.writable for code in foreign_code(load_config(config))] == [culprit]
    assert not may_import_from(folder)


@as_root
def test_a_decoder_s_command_and_a_backend_s_library_are_code_too(tmp_path):
    cameras = {
        "a": {"source": "a.mp4", "decoder": "true {input} {output}"},
        "b": {"source": "a.mp4", "decoder": "ffmpeg"},
    }
    fallback = [{"backend_options": {"delegate": name}} for name in ("libedgetpu.so.1", "./x.so")]
    config = write_config(tmp_path, {"cameras": cameras, "detector": {"fallback": fallback}})
    os.chown(config, SERVICE, SERVICE)
    loaded, left_out = shared_options.load_to_inspect(config, None, None)
    assert [code.keys for code in left_out] == [
        ("cameras", "a", "decoder"),
        ("detector", "fallback", 1, "backend_options"),
    ]
    assert [camera.decoder for camera in loaded.config.cameras.values()] == ["software", "ffmpeg"]


@as_root
def test_root_follows_no_link_that_the_service_left_among_the_secrets(tmp_path):
    (tmp_path / "private").mkdir()
    (tmp_path / "private/NAME").write_text("root's")
    (link := tmp_path / "edged.secrets").symlink_to("private")
    config = write_config(tmp_path, PLAIN | {"node": "${NAME}"})
    assert load_config(config).config.node == "root's"
    os.lchown(link, SERVICE, SERVICE)
    with pytest.raises(ConfigError, match="is a link"):
        load_config(config)


def test_memory_that_is_only_in_use_refuses_no_config(tmp_path, monkeypatch):
    monkeypatch.setattr(budget, "available_bytes", lambda: 50 * budget.MB)
    result = CliRunner().invoke(check.command, [str(write_config(tmp_path, PLAIN))])
    assert result.exit_code == 0
    assert "if edged is running already" in result.output


@pytest.mark.parametrize(
    ("backend", "options", "words"),
    [
        ("rknn", {"coremask": 1}, "rknn has no option 'coremask'\n  Did you mean 'core_mask'"),
        ("auto", {"core_mask": "all"}, "not a number"),
        ("auto", {"core_maks": 1}, "no backend has an option"),
        ("tensorrt", {"fp16_enable": 1}, "Did you mean 'trt_fp16_enable'"),
        ("cpu", {"threads": 2}, "cpu has no option"),
        ("tflite", {"delegat": "x"}, "Did you mean 'delegate'"),
        ("tensorrt", {"trt_fp16_enabled": 1}, "Did you mean 'trt_fp16_enable'"),
    ],
)
def test_a_mistyped_backend_option_is_refused(tmp_path, backend, options, words):
    detector = {"backend": backend, "backend_options": options}
    config = write_config(tmp_path, PLAIN | {"detector": detector})
    error = CliRunner().invoke(check.command, [str(config)]).exception
    assert isinstance(error, ConfigError)
    assert words in str(error)


@pytest.mark.parametrize(
    ("backend", "options", "warnings"),
    [
        ("auto", {"core_mask": "0x3"}, 0),
        ("tflite", {"delegate": "libedgetpu.so.1", "device": "usb"}, 0),
        ("OpenVINOExecutionProvider", {"device_type": "GPU"}, 0),
        ("cuda", {"gpu_mem_limit": 1, "of_next_year": 1}, 1),
        ("auto", {"of_next_year": 1}, 1),
        ("tensorrt", {"trt_fp8_enable": 1, "trt_int4_enable": 1}, 2),
    ],
)
def test_options_for_another_board_or_a_newer_runtime_pass(tmp_path, backend, options, warnings):
    detector = {"backend": backend, "backend_options": options}
    loaded = load_config(write_config(tmp_path, PLAIN | {"detector": detector}))
    assert len(check_options(loaded)) == warnings


@pytest.mark.parametrize("backend", ["cuda", "tensorrt"])
def test_no_real_option_would_have_been_refused_while_it_was_new(tmp_path, monkeypatch, backend):
    for name in (real := KNOWN[backend]):
        monkeypatch.setitem(KNOWN, backend, [each for each in real if each != name])
        detector = {"backend": backend, "backend_options": {name: 1}}
        loaded = load_config(write_config(tmp_path, PLAIN | {"detector": detector}))
        assert len(check_options(loaded)) == 1


def test_a_detector_s_folder_keeps_its_case(tmp_path):
    (folder := tmp_path / "Yard").mkdir()
    loaded = shared_options.load(write_config(tmp_path, PLAIN), None, str(folder))
    assert Path(loaded.config.detector.model) == folder


def test_a_large_video_is_not_called_a_large_config(tmp_path):
    (video := tmp_path / "clip.mp4").write_bytes(bytes(range(256)) * 5000)
    with pytest.raises(ConfigError, match="not a text file"):
        load_config(video)


@pytest.mark.parametrize(
    ("key", "advice"),
    [
        ("zzz", "clip_password, rules."),
        ("labels", "it belongs under cameras.NAME.rules."),
        ("model", "it belongs under cameras.NAME.gate."),
    ],
)
def test_advice_on_an_unknown_key_is_whole_and_short(tmp_path, key, advice):
    with pytest.raises(ConfigError) as error:
        load_config(write_config(tmp_path, {"cameras": {"a": {"source": "a.mp4", key: 1}}}))
    assert str(error.value).endswith(advice)
