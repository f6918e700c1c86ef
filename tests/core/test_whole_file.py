import os

import pytest

from edged.core.whole_file import open_whole, write_whole


def test_the_mode_holds_whatever_the_umask(tmp_path):
    before = os.umask(0o077)
    try:
        write_whole(tmp_path / "unit", "Küche", 0o644)
    finally:
        os.umask(before)
    assert (tmp_path / "unit").read_bytes() == "Küche".encode()
    assert (tmp_path / "unit").stat().st_mode & 0o777 == 0o644


@pytest.mark.parametrize("draft", [None, "state.new"])
def test_a_failed_write_keeps_the_old_content_and_leaves_only_a_named_draft(tmp_path, draft):
    path = tmp_path / "state"
    write_whole(path, b"old")

    def fail():
        with open_whole(path, draft=draft and tmp_path / draft) as file:
            file.write(b"new")
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fail()
    assert path.read_bytes() == b"old"
    assert {file.name for file in tmp_path.iterdir()} == {"state", draft} - {None}


def test_two_writers_at_once_do_not_mix(tmp_path):
    path = tmp_path / ("n" * 255)
    with open_whole(path) as slow:
        slow.write(b"sl")
        slow.flush()
        write_whole(path, b"quick")
        assert path.read_bytes() == b"quick"
        slow.write(b"ow")
    assert path.read_bytes() == b"slow"
