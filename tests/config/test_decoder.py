import re
import shlex

import pytest

from edged.config.camera import PRESETS
from harness.needs import ROOT

CAMERA = "cameras:\n  a:\n    source: a.mp4\n    "


def decoder(load, line):
    return load(CAMERA + line.replace("\n", "\n    ")).config.cameras["a"].decoder


def test_a_name_as_typed(load):
    assert decoder(load, "decoder: ' RKmpp '") == "rkmpp"


def test_a_program_is_found_beside_the_config(load, tmp_path):
    words = shlex.split(decoder(load, """decoder: "'bin/my ffmpeg' {input} {output}" """))
    assert words == [f"{tmp_path}/bin/my ffmpeg", "{input}", "{output}"]


def test_the_presets_and_the_manuals_examples_are_valid_commands(load):
    manual = (ROOT / "docs/decoding.md").read_text()
    examples = re.findall(r"^(decoder: .*?)\n```", manual, re.DOTALL | re.MULTILINE)
    assert len(examples) == 1
    for line in [*examples, *(f"decoder: {command}" for command in PRESETS.values())]:
        assert shlex.split(decoder(load, line)) == line.split()[1:]


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ("vappi", "Did you mean 'vaapi'?"),
        ("''", "is not a decoder"),
        ("ffmpeg -i rtsp://admin:hunter2@192.0.2.1 {output}", "needs the words {input} and"),
        ("ffmpeg {input} -vf 'a {output}", "a quote in the command is not closed"),
    ],
)
def test_mistakes(refusal, written, expected):
    message = refusal(f"{CAMERA}decoder: {written}")
    assert message.startswith("edged.yaml:4: cameras.a.decoder: ")
    assert expected in message
    assert "hunter2" not in message
