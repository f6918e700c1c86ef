"""A trouble that began in one run ends in the next."""

from edged.core.events import make_event
from edged.core.state_file import StateFiles
from edged.daemon.runs import RunLog


def event(kind, camera=None, **fields):
    return make_event(kind, "box", camera, 1.8e9, **fields)


def status(uptime, warnings=(), **healthy):
    cameras = {name: {"healthy": value} for name, value in healthy.items()}
    return {"uptime": uptime, "healthy": True, "warnings": list(warnings), "cameras": cameras}


def test_what_is_still_open_at_a_restart_gets_its_recovery_once_it_is_over(tmp_path):
    first = RunLog(StateFiles(tmp_path), lambda *_, **__: None)
    for each in (
        *(event("camera_offline", name) for name in ("drive", "porch", "removed")),
        event("camera_online", "porch"),
        event("fault", reason="broker_offline", output="mqtt", message="no broker"),
        event("fault", reason="fell_back", stage="detect"),
        event("fault", reason="stage_died", stage="gate", action="restart"),
        event("fault", reason="config_refused"),
    ):
        first.follow(each)
    first.close()
    second = RunLog(StateFiles(tmp_path), lambda *_, **__: None)
    second.follow(event("fault", reason="fell_back", stage="detect"))

    def ended(*arguments, **cameras):
        found = list(second.recoveries(status(*arguments, porch=True, **cameras)))
        for kind, camera, fields in found:
            second.follow(event(kind, camera, **fields))
        return [(kind, camera or fields["reason"]) for kind, camera, fields in found]

    assert ended(5, drive=False) == []
    assert ended(100, ["no broker"], drive=True) == [("camera_online", "drive")]
    assert ended(101, drive=True) == [("recovered", "broker_offline")]
    assert ended(102, drive=True) == []
    second.close()
