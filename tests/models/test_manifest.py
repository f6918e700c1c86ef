import pytest
from hypothesis import given
from hypothesis import strategies as st

from edged.core.errors import ModelError
from edged.models.manifest import Manifest, manifest_path, read_manifest, write_manifest

CLEAN = "family: yolov8\nsize: 640x480\nstd: 255\nlabels: [fork lift, Gabelstapler für Öl]\n"


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return tmp_path_factory.mktemp("manifest") / "yard.onnx"


def read(model, content):
    manifest_path(model).write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_manifest(model)


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.replace("\n", " \r\n").encode("utf-16"),
        CLEAN.replace("family: yolov8", "Family: YOLOv8").replace("640x480", "[640, 480]"),
    ],
)
def test_a_manifest_is_read_however_it_was_saved(model, content):
    labels = ["fork lift", "Gabelstapler für Öl"]
    assert read(model, content) == Manifest(
        family="yolov8", size=(640, 480), std=[255], labels=labels
    )


LABELS = st.text(st.characters(categories=["L", "N", "P", "S"]) | st.just(" "), min_size=1)
TRAPS = st.sampled_from(["no", "null", "007", "a, b", "“x”", "${HOME}"])


@given(st.lists(LABELS | TRAPS, max_size=30))
def test_what_is_written_is_read_back(model, labels):
    labels = [label[:200] for label in labels if "\ufffd" not in label]
    manifest = Manifest(size=(64, 32), outputs=[[1, 2], [3]], anchors=[[1.5, 2]], labels=labels)
    write_manifest(model, manifest)
    assert read_manifest(model) == manifest


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("version: 2\nsurprise: 1", "for a newer edged"),
        ("std: 1\nfamly: yolox", r"yaml:2: unknown key 'famly'\s+Did you mean 'family'"),
        ("family: yolov4", "yolov5"),
        ("std: 0", "std"),
        ("mean: [1, 2]", "one for each of three colours"),
        ("anchors: [[10, 13], [30]]", "anchors"),
        ("size: 100000x640", "at most 4096"),
        ("", "manifest is empty"),
    ],
)
def test_a_mistake_is_named(model, content, cause):
    with pytest.raises(ModelError, match=cause):
        read(model, content)


def test_every_key_is_written_and_none_is_needed(model):
    full = Manifest(
        family="yolo11", size=(8, 8), layout="nhwc", colours="bgr", std=[1e-5], padding=0
    )
    for manifest in (full, Manifest(), Manifest(labels=["fox"])):
        write_manifest(model, manifest)
        assert read_manifest(model) == manifest


def test_a_classifiers_own_std_does_not_keep_imagenets_mean():
    assert len(Manifest(family="classifier").with_habits().mean) == 3
    assert Manifest(family="classifier", std=[255]).with_habits().mean == [0]
