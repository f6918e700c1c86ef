import os
import socket
import time
import uuid

import pytest

from edged.daemon.systemd import SystemdNotifier


@pytest.fixture(params=["path", "abstract"])
def systemd(request, tmp_path_factory, monkeypatch):
    name = f"{tmp_path_factory.mktemp('n')}/s" if request.param == "path" else f"@{uuid.uuid4()}"
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as listener:
        listener.bind(name.replace("@", "\0"))
        listener.settimeout(10)
        monkeypatch.setenv("NOTIFY_SOCKET", name)
        yield listener


def test_each_notification_is_one_datagram(systemd):
    notifier = SystemdNotifier()
    notifier.extend_start(1.5)
    notifier.ready()
    notifier.watchdog()
    notifier.stopping()
    heard = [systemd.recv(4096) for _ in range(4)]
    assert heard == [b"EXTEND_TIMEOUT_USEC=1500000", b"READY=1", b"WATCHDOG=1", b"STOPPING=1"]


def test_a_reload_carries_the_monotonic_time(systemd):
    before = time.monotonic_ns() // 1000
    SystemdNotifier().reloading()
    word, stamp = systemd.recv(4096).split(b"\nMONOTONIC_USEC=")
    assert word == b"RELOADING=1"
    assert before <= int(stamp) <= time.monotonic_ns() // 1000


def test_status_text_stays_one_line_that_fits(systemd):
    SystemdNotifier().status("前门\nREADY=1\udc80" + "前" * 9000)
    heard = systemd.recv(65536)
    assert heard.decode().startswith("STATUS=前门 READY=1 前")
    assert len(heard) < 4096


def test_a_deaf_or_vanished_systemd_is_logged_once_and_blocks_nothing(systemd, caplog):
    notifier = SystemdNotifier()
    for _ in range(2000):
        notifier.watchdog()
    systemd.close()
    notifier.ready()
    assert caplog.text.count("cannot notify systemd") == 1


def test_outside_systemd_nothing_happens(monkeypatch, caplog):
    monkeypatch.delenv("NOTIFY_SOCKET", raising=False)
    SystemdNotifier().ready()
    assert not caplog.text


@pytest.mark.parametrize(
    ("deadline", "pid", "interval"),
    [
        ("30000000", None, 15.0),
        ("30000000", "own", 15.0),
        ("30000000", "0", None),
        ("0", None, None),
        ("soon", None, None),
        ("", None, None),
    ],
)
def test_the_watchdog_is_fed_twice_per_deadline(monkeypatch, deadline, pid, interval):
    monkeypatch.setenv("WATCHDOG_USEC", deadline)
    monkeypatch.delenv("WATCHDOG_PID", raising=False)
    if pid:
        monkeypatch.setenv("WATCHDOG_PID", pid.replace("own", str(os.getpid())))
    assert SystemdNotifier().watchdog_interval == interval
