"""Each field of the config says how it reloads."""

from msgspec.structs import replace

from edged.config.camera import Camera
from edged.config.load import LoadedConfig
from edged.config.schema import Config
from edged.config.values import Live, fixed_settings
from edged.daemon.plan import without_fixed_changes

RUNNING = "cameras: {a: {source: a.mp4}}\nmqtt: {host: old.example}\nweb: {password: old}\n"
LIVE = """\
cameras: {b: {source: b.mp4}}
evidence: {pictures: false}
exit_delay: 9
timezone: UTC
"""
FIXED = """\
node: another
mqtt: {host: new.example}
webhook: {url: http://hook.example}
model_dir: converted
classifiers: {}
on_failure: hard_stop
restart: true
stages: {gate: {restart: true}}
graph: {gate: {}}
subgraphs: {eyes: {nodes: {gate: {}}}}
"""


def test_a_reload_takes_the_live_keys_and_names_the_others(load):
    web, detector = "password: new, token: t, names: [n]", "labels: [dog], mosaic: false"
    wanted = load(f"{LIVE}{FIXED}web: {{{web}, port: 1}}\ndetector: {{{detector}, threads: 2}}")
    applied, later = without_fixed_changes(load(RUNNING).config, wanted)
    expected = f"{LIVE}mqtt: {{host: old.example}}\nweb: {{{web}}}\ndetector: {{{detector}}}"
    assert applied.config == load(expected).config
    fixed = [line.partition(":")[0] for line in FIXED.splitlines()]
    assert sorted(later) == sorted([*fixed, "web", "detector.threads"])


def test_what_ingest_does_not_read_leaves_the_camera_open(load):
    live = (
        "priority: 2, masks: [[0, 0], [1, 0], [1, 1]], gate: {sensitivity: 1}, tamper: false, "
        "rules: {name: r, type: object}, clips: true, clip_source: 'rtsp://u:p@192.0.2.1/a'"
    )
    plain, *changed = (
        fixed_settings(load(f"cameras: {{a: {{source: a.mp4, {keys}}}}}").config.cameras["a"])
        for keys in ("", live, "fps: 1")
    )
    assert [each == plain for each in changed] == [True, False]


def test_a_new_key_is_one_field():
    class Extended(Config, frozen=True, kw_only=True):
        at_once: Live[int] = 0
        at_the_start: int = 0

    running = Extended(cameras={"a": Camera(source="a.mp4")})
    wanted = LoadedConfig(replace(running, at_once=1, at_the_start=1))
    applied, later = without_fixed_changes(running, wanted)
    assert (applied.config, later) == (replace(running, at_once=1), ["at_the_start"])
