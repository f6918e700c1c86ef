"""The copy in memory of the events that are neither stored nor delivered."""

import pytest

from edged.daemon.state_dir import RuntimeDir
from edged.daemon.unsent import FILE_NAME, SPARE_LINES, UnsentEvents


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("RUNTIME_DIRECTORY", str(tmp_path))
    return RuntimeDir(tmp_path / "state")


def test_the_next_run_gets_only_what_waits_and_the_file_stays_small(folder):
    unsent = UnsentEvents(folder)
    unsent.add({"id": "stuck", "odd": "\udc80"})
    for number in range(3 * SPARE_LINES):
        unsent.add({"id": str(number)})
        unsent.remove([str(number)])
    unsent.add({"id": "last"})
    assert len(folder.file(FILE_NAME).read_bytes().splitlines()) < SPARE_LINES + 10
    assert list(UnsentEvents(folder).events) == ["stuck", "last"]


def test_a_line_that_was_cut_short_costs_no_other(folder):
    unsent = UnsentEvents(folder)
    unsent.add({"id": "before"})
    with folder.file(FILE_NAME).open("ab") as file:
        file.write(b'\n{"version":1,"event":{"id":"\xc3')
    unsent.add({"id": "after"})
    assert list(UnsentEvents(folder).events) == ["before", "after"]


def test_a_folder_that_others_can_write_is_neither_read_nor_written(folder):
    UnsentEvents(folder).add({"id": "planted"})
    folder.path.chmod(0o777)
    unsent = UnsentEvents(folder)
    unsent.add({"id": "secret"})
    assert list(unsent.events) == ["secret"]
    assert "not this user's own" in unsent.error
    assert b"secret" not in (folder.path / FILE_NAME).read_bytes()
