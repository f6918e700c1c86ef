import pytest

from edged.core.errors import ModelError, describe_error


@pytest.mark.parametrize(
    ("error", "whole", "brief"),
    [
        (ModelError("It is damaged."), "It is damaged.", "It is damaged."),
        (ValueError("two\n lines"), "ValueError: two\n lines", "two lines"),
        (MemoryError(), "MemoryError", "MemoryError"),
        (OSError(5, "I/O error", "a"), "OSError: [Errno 5] I/O error: 'a'", "a: I/O error"),
    ],
)
def test_an_error_as_text(error, whole, brief):
    assert (describe_error(error), describe_error(error, brief=True)) == (whole, brief)


def test_a_long_complaint_keeps_both_its_ends():
    text = describe_error(RuntimeError(f"where {'x' * 1000} why"), brief=True)
    assert (text[:5], text[-3:], len(text)) == ("where", "why", 300)
