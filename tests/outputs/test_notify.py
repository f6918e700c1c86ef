"""Messages to people: which events get one, their words, and their way to real servers."""

import socket
import time
from contextlib import contextmanager

import pytest
from hypothesis import given
from hypothesis import strategies as st

from edged.config.camera import Camera
from edged.config.outputs import Notify
from edged.config.rules import Schedule, WeeklyHours
from edged.config.schema import Config, Web
from edged.core.events import make_event
from edged.outputs.destination import EventPicture
from edged.outputs.notify import sender
from edged.outputs.notify.message import single, summary
from edged.outputs.notify.selection import FLAP_GRACE, RULE_GAP, Selection, over_before_told
from edged.outputs.publisher import Publish
from harness.daemon import eventually
from harness.inboxes import Ntfy, Smtp
from harness.walks import NOON

JPEG = b"\xff\xd8\xff\xe0\0\x10JFIF\0" + bytes(range(256)) * 20


def alarm(incident="a", camera="drive", at=None, **fields):
    fields = {"rule": "gate", "label": "car", "direction": "in", "stream_time": 1.0, **fields}
    return make_event("line", "box", camera, at or time.time(), incident=incident, **fields)


def trouble(kind, camera="drive", **fields):
    return make_event(kind, "box", camera, time.time(), **fields)


def config_with(web=None, **notify):
    return Config(
        node="box",
        cameras={"drive": Camera(source="a.mp4")},
        notify=notify,
        timezone="UTC",
        web=web,
    )


def selection(**filters):
    return Selection("notify.phone", Notify(url="json://127.0.0.1", **filters), config_with())


def test_an_incident_gives_another_message_only_if_it_gets_worse_or_goes_on():
    wait = selection().wait_for
    assert wait(alarm(), 0) == 0
    assert wait(alarm(), 1) is None
    assert wait(alarm(label="person"), 2) == 0
    assert wait(alarm(label="dog"), 3) is None
    assert wait(alarm(rule="door"), 4) == 2 + RULE_GAP - 4
    assert wait(alarm(rule="yard"), 5) == 2 + RULE_GAP - 5
    assert wait(alarm(rule="yard"), 200) is None
    assert wait(alarm(camera="porch", incident="b"), 201) == 0
    assert wait(alarm(), 313) == 0
    assert wait(alarm("c"), 314) == 0


@given(
    st.lists(
        st.tuples(st.sampled_from("abcdefghi"), st.sampled_from(["car", "person"]), st.floats(0, 3))
    )
)
def test_in_one_incident_messages_are_far_apart_but_for_the_first_person(alarms):
    wait, now, due = selection().wait_for, 0.0, set()
    for rule, label, pause in alarms:
        now += pause
        if (seconds := wait(alarm(rule=rule, label=label), now)) is not None:
            assert 0 <= seconds <= RULE_GAP + 1e-6
            due.add(round(now + seconds, 3))
    assert len(due) <= 4 + now // RULE_GAP


def test_a_filter_on_labels_holds_back_no_trouble():
    wait = selection(labels=["person"], rules=["gate"], cameras=["drive"]).wait_for
    assert wait(alarm(), 0) is None
    assert wait(alarm(label="person", rule="door"), 0) is None
    assert wait(alarm(label="person"), 0) == 0
    assert wait(trouble("tamper", state="tampered", stream_time=2.0), 0) == 0
    assert wait(trouble("camera_offline"), 0) == 0
    assert wait(trouble("camera_offline", "porch"), 0) is None
    assert wait(trouble("fault", None, reason="history_no_room"), 0) == 0


def test_a_type_brings_its_recovery_and_nothing_else():
    wait = selection(types=["camera_offline"]).wait_for
    kinds = ("camera_offline", "camera_online", "fault", "recovered")
    assert [wait(trouble(kind), 0) for kind in kinds] == [0, 0, None, None]
    assert wait(alarm(), 0) is None


def test_a_schedule_goes_by_the_alarm_s_own_time():
    wait = selection(schedule=Schedule(weekly=[WeeklyHours(hours="22:00-06:00")])).wait_for
    assert wait(alarm(at=NOON), 0) is None
    assert wait(alarm(at=NOON + 11 * 3600), 0) == 0


def test_what_mends_itself_or_is_told_already_bothers_nobody():
    wait = selection().wait_for
    assert wait(trouble("fault", None, reason="stage_died", action="restart"), 0) is None
    broken = trouble("fault", None, reason="stage_died", stage="detect", action="retry_later")
    assert [wait(broken, 0), wait(broken, 30)] == [0, None]
    assert wait(trouble("fault", None, reason="notify_offline", output="notify.phone"), 0) is None


def test_a_camera_that_keeps_coming_and_going_is_told_only_if_it_stays_away():
    wait, waits = selection().wait_for, []
    for now in range(5):
        waits.append(wait(trouble("camera_offline"), 30 * now))
        wait(trouble("camera_online"), 30 * now + 10)
    assert waits == [0, 0, 0, FLAP_GRACE, FLAP_GRACE]
    gone, other, back = (
        trouble("camera_offline"),
        trouble("camera_online", "porch"),
        trouble("camera_online"),
    )
    assert over_before_told([gone], [gone, other, back]) == [gone["id"], back["id"]]
    assert over_before_told([], [gone, back]) == []


def test_a_message_is_a_sentence_and_a_link():
    event = alarm(at=NOON, attributes={"type": {"label": "pickup"}})
    title, body, _ = single([event], config_with(Web(url="https://cameras.example/edged/")))
    assert title == "Alarm at drive"
    assert body == (
        "Car (pickup) crossed gate, in, on camera drive (2026-06-01 12:00).\n"
        f"https://cameras.example/edged/#/events?id={event['id']}"
    )


def test_a_long_backlog_stays_short():
    events = [trouble("camera_offline", message="x" * 9000), *(alarm() for _ in range(500))]
    title, body, _ = summary(events, config_with())
    assert title == "500 alarms and 1 other event at box"
    assert len(body) < 1000


@contextmanager
def publisher(folder, **destinations):
    publish = Publish(
        config_with(**{name: Notify(url=url) for name, url in destinations.items()}), folder
    )
    publish.setup()
    try:
        yield publish
        publish.self_test()
    finally:
        publish.teardown()


def raise_alarm(publish, **fields):
    publish.store([event := alarm(**fields)])
    publish.add_picture(EventPicture(event["camera"], event["id"], JPEG))


@pytest.mark.slow
def test_names_stay_text_and_a_silent_destination_delays_no_other(tmp_path):
    name = "<b>&amp; *前门*"
    with Ntfy(tmp_path) as ntfy, Smtp() as smtp, socket.create_server(("127.0.0.1", 0)) as silent:
        stuck = f"json://127.0.0.1:{silent.getsockname()[1]}/?rto=300"
        with publisher(tmp_path, stuck=stuck, phone=ntfy.url, mail=smtp.url) as publish:
            raise_alarm(publish, rule=name, camera=name)
            for inbox in (ntfy, smtp):
                [told] = inbox.wait_for()
                assert told.title == f"Alarm at {name}"
                assert f"Car crossed {name}, in" in " ".join(told.text.split())
                assert told.picture == JPEG
            assert smtp.mails[0].get_body(["html"]) is None
            assert publish.statistics()["notify.stuck"]["backlog"] == 1


@pytest.mark.slow
def test_an_outage_is_a_fault_and_its_backlog_one_summary(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(sender, "OUTAGE_AFTER", 0)
    ntfy = Ntfy(tmp_path)
    with Smtp() as smtp, publisher(tmp_path, phone=ntfy.url, mail=smtp.url) as publish:
        for incident in "abc":
            raise_alarm(publish, incident=incident)
        [problem] = eventually(lambda: publish.statistics()["problems"])
        assert "phone (ntfy): nothing is listening on that port (3 waiting)" in problem
        publish.report({"healthy": True})
        eventually(lambda: any("do not reach" in told.text for told in smtp.messages()))
        with ntfy:
            eventually(lambda: not publish.statistics()["notify.phone"]["backlog"])
            [told] = ntfy.messages()
    assert (told.title, told.picture) == ("3 alarms at box", JPEG)
    assert Ntfy.TOPIC not in caplog.text + str(smtp.messages())


@pytest.mark.slow
def test_a_server_that_takes_no_pictures_still_gets_the_words(tmp_path):
    with Ntfy(tmp_path, attachments=False) as ntfy, publisher(tmp_path, phone=ntfy.url) as publish:
        raise_alarm(publish)
        assert ntfy.wait_for()[0].picture is None
        eventually(lambda: "gets no pictures" in str(publish.statistics()["problems"]))


@pytest.mark.slow
def test_a_mistyped_url_shows_before_any_alarm_and_a_reload_mends_it(tmp_path):
    with Smtp() as smtp, publisher(tmp_path, phone="nfty://127.0.0.1/topic") as publish:
        eventually(lambda: "Apprise cannot use its URL" in str(publish.statistics()["problems"]))
        raise_alarm(publish)
        publish.configure(config_with(phone=Notify(url=smtp.url), second=Notify(url=smtp.url)))
        assert len(smtp.wait_for()) == 1
        publish.configure(config_with(second=Notify(url=smtp.url)))
        raise_alarm(publish, incident="b")
        assert len(smtp.wait_for(2)) == 2
        assert "notify.phone" not in publish.statistics()


@pytest.mark.slow
def test_a_recipient_who_has_gone_brings_the_others_no_copies(tmp_path):
    with Smtp() as smtp, publisher(tmp_path, mail=f"{smtp.url},gone@example.com") as publish:
        raise_alarm(publish)
        eventually(lambda: "some recipients" in str(publish.statistics()["problems"]))
        assert (len(smtp.messages()), publish.statistics()["notify.mail"]["backlog"]) == (1, 0)
