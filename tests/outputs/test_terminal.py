import pytest
from hypothesis import given
from hypothesis import strategies as st

from edged.core.events import make_event
from edged.outputs.terminal import describe
from harness.publishing import alarms, publishing


@pytest.mark.parametrize(
    ("event", "line"),
    [
        (
            alarms(1, track_id=7, direction="in", attributes={"type": {"label": "van"}})[0],
            "drive: line: car #7 (van) crossed gate, in",
        ),
        (
            make_event(
                "loiter",
                "garage",
                "前门",
                0,
                rule="porch",
                label="cat",
                seconds=20.0,
                degraded=["crop"],
            ),
            "前门: loiter: cat loitered at porch for 20 s, degraded crop",
        ),
        (
            make_event("occupancy", "garage", "yard", 0, rule="pen", count=3, limit=2),
            "yard: occupancy: 3 in pen, limit 2",
        ),
        (
            make_event("object", "garage", "yard", 0, rule="night", label="cat", track_id=0),
            "yard: object: cat #0 appeared, rule night",
        ),
        (
            make_event("fault", "garage", None, 0, stage="detect", message="it hung"),
            "garage: fault, stage detect: it hung",
        ),
    ],
)
def test_an_event_reads_as_a_line_after_its_time(event, line):
    assert describe(event)[9:] == line


@given(st.text(), st.text())
def test_no_name_can_drive_the_terminal(camera, message):
    assert describe(alarms(1, camera + "\x1b[2J\n", message=message)[0]).isprintable()


@pytest.mark.usefixtures("unhurried_stop")
def test_without_a_broker_each_event_is_printed_once_and_nothing_is_stored(tmp_path, capfd):
    events = alarms(2)
    with publishing(tmp_path, None) as publish:
        publish.store(events + events[:1])
        publish.store(events)
        publish.report({"healthy": True})
        assert publish.statistics()["broker"] == "none"
    assert capfd.readouterr().out.splitlines() == [describe(event) for event in events]
    assert not list(tmp_path.iterdir())
