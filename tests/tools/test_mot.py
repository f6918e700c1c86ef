import pytest

from edged.core.errors import EdgedError
from edged.tools.mot import MotWriter
from edged.vision.tracks import Tracks
from harness.walks import SIZE, person


def written(folder, frames, source_size=SIZE):
    writer = MotWriter(folder, "drive")
    for number, items in enumerate(frames, 1):
        writer.write(number, source_size, Tracks(number / 10, SIZE, items))
    writer.close()
    return {path.name: path.read_text().splitlines() for path in folder.iterdir()}


def test_confirmed_tracks_are_written_in_source_pixels(tmp_path):
    items = [person(120, 300), person(500, 500, 2, id=None), person(700, 500, 3, lost=True)]
    assert written(tmp_path / "new", [[], items], (2000, 1500)) == {
        "drive-person.txt": ["2,1,200.00,300.00,80.00,150.00,0.800,-1,-1,-1"]
    }


def test_an_id_stays_in_the_file_of_its_usual_label(tmp_path):
    frames = [[person(99, 300, label=name), person(500, 500, 2)] for name in ("bus", "car", "car")]
    lengths = {name: len(lines) for name, lines in written(tmp_path, frames).items()}
    assert lengths == {"drive-car.txt": 3, "drive-person.txt": 3}


def test_a_folder_that_cannot_be_made_is_a_clear_error(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(EdgedError, match="Cannot write tracks"):
        MotWriter(tmp_path / "file", "drive")
