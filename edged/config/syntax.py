"""YAML syntax errors, with advice and without the line itself."""

import re

import yaml

from edged.config.mistakes import Mistake

QUOTE_IT = "If it is part of a value, such as a password, put the whole value in 'single quotes'."

_SYNTAX_ADVICE = {
    "mapping values": "Check the indentation of this line, and that the line above has a space "
    "after its colon. A value that holds ': ' needs 'single quotes'.",
    "expected ':'": "Write `key: value`, with a space after the colon.",
    "flow": "Look for a missing comma or closing bracket. Inside brackets, a value that holds any "
    "of , [ ] { } needs 'single quotes'.",
    "escape": "Use 'single quotes' around a value that holds a backslash.",
    "quoted scalar": "Look for a missing closing quote.",
    "block": "Check the indentation: the keys of one section start in the same column. A value "
    "that starts with punctuation needs 'single quotes'.",
}


def syntax_problem(error: yaml.MarkedYAMLError, text: str) -> Mistake:
    """PyYAML's own message quotes the line, password and all; keep only its fixed words."""
    problem = re.sub(r",? but (found|got) .*|(?<=character) ['\"].*['\"]", "", error.problem or "")
    cause = f"{problem} {error.context or ''}".strip()
    advice = next((advice for cue, advice in _SYNTAX_ADVICE.items() if cue in cause), QUOTE_IT)
    began, noticed = error.context_mark, error.problem_mark
    mark = began if began and "scanning" in cause else noticed
    if began and "flow" in cause:
        cause += f" that starts on line {began.line + 1}"
    line = min(mark.line + 1, text.rstrip().count("\n") + 1) if mark else None
    return Mistake(f"this is not valid YAML: {cause}", advice, line=line)
