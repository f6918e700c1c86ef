"""The JSON Schema takes the configs that the loader takes, and catches plain mistakes."""

import json
import re

import jsonschema
import pytest
import yaml

from harness.daemon import edged
from harness.needs import ROOT


@pytest.fixture(scope="module")
def validator():
    schema = json.loads(edged("schema").stdout)
    jsonschema.Draft7Validator.check_schema(schema)
    return jsonschema.Draft7Validator(schema)


def errors(validator, text):
    config = json.loads(json.dumps(yaml.safe_load(text), default=str))
    return [error.message for error in validator.iter_errors(config)]


@pytest.mark.slow
def test_the_examples_are_valid(validator):
    files = [path.read_text() for path in (ROOT / "configs").glob("*.yaml")]
    reference = re.findall("```yaml\n(.*?)```", (ROOT / "docs/config.md").read_text(), re.DOTALL)
    for text in (*files, *reference):
        assert errors(validator, text) == []


@pytest.mark.parametrize(
    "camera",
    [
        "{source: a, fsp: 5}",
        "{source: a, fps: fast}",
        "{source: a, rotate: 45}",
        "{fps: 5}",
        "{source: a, rules: [{name: b, type: line, points: [[0, 0], [640, 480]]}]}",
        "{source: a, rules: [{name: b, type: loiter, points: [[0, 0], [1, 0], [1, 1]]}]}",
    ],
)
def test_a_mistake_is_marked(validator, camera):
    assert errors(validator, f"cameras: {{yard: {camera}}}")


def test_keys_have_their_defaults_and_notes(validator):
    cameras = validator.schema["properties"]["cameras"]["anyOf"][0]
    keys = cameras["additionalProperties"]["properties"]
    assert keys["fps"]["default"] == 10
    assert "clockwise" in keys["rotate"]["description"]
