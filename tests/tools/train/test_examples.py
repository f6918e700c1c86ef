"""Folders as people leave them."""

import os
import struct

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edged.core.errors import EdgedError
from edged.tools.train import examples
from edged.tools.train.classifier import TrainingSet
from edged.tools.train.examples import crop_name, find_examples, origin_of, read_crop

RUN = "20260131-071502"


def put(folder, *names):
    for name in names:
        (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
        seed = list(name.encode(errors="replace"))
        image = np.random.default_rng(seed).integers(256, size=(40, 30, 3), dtype=np.uint8)
        path.write_bytes(cv2.imencode(".png", image)[1])


def test_litter_is_passed_over_and_the_rest_is_named(tmp_path):
    put(tmp_path, "van/a.JPG", "Van /b.PNG", "other/deep/er/c.jpeg", "Unsorted/d.png", "loose.png")
    put(tmp_path, ".DS_Store", "van/Thumbs.db", "van/._a.JPG", "__MACOSX/van/a.JPG")
    put(tmp_path, "van/@eaDir/a.JPG/thumb.jpg", "van/e.HEIC")
    (tmp_path / "empty").mkdir()
    notes = []
    found = find_examples(tmp_path, notes.append)
    assert sorted((each.answer, each.path.name) for each in found) == [
        ("Van", "a.JPG"),
        ("Van", "b.PNG"),
        ("other", "c.jpeg"),
    ]
    for word, note in zip(["no class", "empty", "e.HEIC"], notes, strict=True):
        assert word in note


def test_a_track_is_in_the_name_or_else_the_folder_or_else_the_file(tmp_path):
    first, second = (crop_name("car", "drive", RUN, 7, view) for view in (1, 2))
    renamed = second.replace(".png", " (1).png")
    put(
        tmp_path, f"a/{first}", f"a/moved/{renamed}", "a/x/1.png", "a/x/2.png", "b/1.png", "b/2.png"
    )
    tracks = {}
    for each in find_examples(tmp_path, print):
        tracks.setdefault(each.track, []).append(each.label)
    assert sorted(tracks.values(), key=str) == [["car", "car"], [None, None], [None], [None]]


@given(st.text(st.characters(codec="utf-8"), min_size=1, max_size=12), st.integers(1, 10**6))
def test_any_label_makes_a_visible_file_name_and_comes_back(label, track):
    name = crop_name(label, "front_door: 1", RUN, track, 3)
    assert not name.startswith(".")
    assert not set(name) & set('/\\:\0*?"<>|')
    assert origin_of(name).label == label.lower()
    assert origin_of(name).track != origin_of(crop_name(label, "back", RUN, track, 3)).track


def test_a_photo_is_turned_as_its_exif_data_says(tmp_path):
    sideways = np.zeros((60, 80, 3), np.uint8)
    sideways[:, :40] = 255
    jpeg = cv2.imencode(".jpg", sideways)[1].tobytes()
    exif = b"Exif\0\0MM\0*" + struct.pack(">IHHHIHHI", 8, 1, 0x112, 3, 1, 6, 0, 0)
    segment = b"\xff\xe1" + struct.pack(">H", len(exif) + 2) + exif
    (tmp_path / "photo.jpg").write_bytes(jpeg[:2] + segment + jpeg[2:])
    crop = read_crop(tmp_path / "photo.jpg")
    assert crop.shape == (128, 128, 3)
    assert crop[:50].min() > 240
    assert crop[78:].max() < 15


def test_damaged_pictures_are_named_and_copies_are_one_track(tmp_path, backbone):
    put(tmp_path, "a/1.png", "a/2.png", "a/cut.png", "b/1.png", "b/2.png")
    (tmp_path / "a/cut.png").write_bytes((tmp_path / "a/cut.png").read_bytes()[:200])
    (tmp_path / "a/empty.jpg").touch()
    (tmp_path / "b/copy.png").write_bytes((tmp_path / "b/1.png").read_bytes())
    notes = []
    dataset = TrainingSet.read(find_examples(tmp_path, print), backbone, tmp_path, notes.append)
    assert [note.split()[0] for note in notes] == [
        f"{tmp_path}/a/{n}" for n in ("cut.png", "empty.jpg")
    ]
    marks, _ = dataset.examine(0.5)
    assert [(each.pictures, each.tracks) for each in marks.values()] == [(2, 2), (3, 2)]


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        (["unsorted/1.png"], "no sorted pictures"),
        (["van/1.png", "unsorted/1.png"], "one class only, van"),
        (["a/1.png", "a/2.png", "b/day/1.png", "b/day/2.png"], "'b' are of one track"),
        ([os.fsdecode(b"caf\xe9/1.png")], "UTF-8"),
        ([f"a/{n}.png" for n in range(6)], "limit is 5"),
    ],
)
def test_what_cannot_be_learned_is_refused(tmp_path, backbone, monkeypatch, names, cause):
    monkeypatch.setattr(examples, "MAX_PICTURES", 5)
    put(tmp_path, *names)
    with pytest.raises(EdgedError, match=cause):
        TrainingSet.read(find_examples(tmp_path, print), backbone, tmp_path, print)
