from edged.daemon.incidents import IncidentLog


def incidents(log, *alarms):
    events = [
        {"type": kind, "camera": camera, "stream_time": time} for kind, camera, time in alarms
    ]
    for event in events:
        log.assign(event, quiet=60)
    return [event.get("incident") for event in events]


def test_a_camera_s_alarms_share_an_incident_until_a_quiet_spell():
    alarms = [
        ("line", "a", 0),
        ("zone", "a", 50),
        ("line", "b", 51),
        ("line", "a", 100),
        ("tamper", "a", 150),
        ("line", "a", 161),
    ]
    first, second, elsewhere, third, tamper, later = found = incidents(IncidentLog(), *alarms)
    assert first == second == third
    assert len({first, elsewhere, later}) == 3
    assert tamper is None
    assert incidents(IncidentLog(), *alarms) == found
    assert incidents(IncidentLog("another run"), *alarms)[0] != first
