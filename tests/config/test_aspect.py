import pytest


def config(aspect):
    return f"cameras:\n  yard:\n    source: rtsp://camera.example/a\n    aspect: {aspect}\n"


@pytest.mark.parametrize(
    ("meant", "spellings"),
    [
        (
            16 / 9,
            ['"16:9"', "16:9", "16/9", "16x9", "16 X 9", "1920x1080", "1.78", "1,77", "1.778"],
        ),
        (4 / 3, ["4:3", "1.33"]),
        (9 / 16, ["9:16", "0.5625"]),
        (2.35, ["2.35:1", "2.35"]),
        ("auto", ["auto", "Auto", ""]),
    ],
)
def test_every_spelling_gives_the_same_shape(load, meant, spellings):
    for spelling in spellings:
        assert load(config(spelling)).config.cameras["yard"].aspect == meant


@pytest.mark.parametrize(
    ("written", "cause"),
    [
        ("wide", "'wide' is not a shape"),
        ("16:0", "'16:0' is not a shape"),
        ("-16:-9", "is not a shape"),
        ("16:9:1", "is not a shape"),
        ("16:", "edged.yaml:4"),
        ("969", "can turn 16:9 into 969"),
        ("16:1", "at least 0.2 and at most 5"),
        ("1e300:1e-300", "out of range"),
        ("[16, 9]", "a single value"),
    ],
)
def test_a_wrong_shape_is_refused_with_its_cause(refusal, written, cause):
    assert cause in refusal(config(written))
