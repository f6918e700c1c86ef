"""What edged writes as YAML, it reads back as the same."""

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from edged.config.document import parse
from edged.config.variables import expand
from edged.config.yaml_writer import to_yaml


@pytest.mark.parametrize(
    "text", ["Front door", "前门", "192.0.2.1", "/srv/my models/a.onnx", "rtsp://camera:554/a"]
)
def test_ordinary_text_needs_no_quotes(text):
    assert to_yaml(text) == text


@pytest.mark.parametrize("text", ["no", "Null", "007", "1.10", "16:9", "2030-12-25", "a?b", "a: b"])
def test_other_programs_read_it_as_text_too(text):
    assert yaml.safe_load(to_yaml({text: [text]})) == {text: [text]}


@settings(deadline=None, derandomize=True)
@given(st.text("a1 ./&=-:?,#${}[]'\"\\\n\t\x85\xa0\u2028é", max_size=6))
def test_any_text_comes_back_in_a_block_and_in_brackets(text):
    block, brackets = parse(f"a: {to_yaml(text)}\nb: {to_yaml([text])}").entries
    for scalar in (block.value, *brackets.value.items):
        assert (expand(scalar.text), scalar.is_null) == (text, False)
