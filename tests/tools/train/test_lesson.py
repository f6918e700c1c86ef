import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edged.core.errors import ModelError
from edged.models.classifying.trained import (
    FEATURE_COUNT,
    TrainedClassifier,
    encode_head,
    read_head,
)
from edged.tools.train.classifier import ClassScores, TrainingSet
from edged.tools.train.examples import Example, find_examples
from harness.crops import sort_coco


def examples_of(pairs):
    return [Example(Path(), answer, str(track), None) for answer, track in pairs]


@pytest.mark.slow
def test_real_cars_are_told_from_cats_in_images_held_out(tmp_path, backbone):
    found = find_examples(sort_coco(tmp_path, ["car", "cat"]), print)
    results, _ = TrainingSet.read(found, backbone, tmp_path, print).examine(0.7)
    assert (results["car"].tracks, results["cat"].tracks) == (13, 10)
    assert all(each.right >= 0.7 * each.tracks and each.wrong <= 1 for each in results.values())


def test_knowing_the_tracks_by_heart_earns_nothing():
    random = np.random.default_rng(0)
    features = random.normal(size=(60, 64)).repeat(4, axis=0).astype(np.float32)
    dataset = TrainingSet(examples_of(("ab"[n // 4 % 2], n // 4) for n in range(240)), features)
    by_heart = dataset.head().logits(features).argmax(axis=1) == np.arange(240) // 4 % 2
    assert by_heart.mean() > 0.9
    assert sum(each.right for each in dataset.examine(0.5)[0].values()) < 40


@given(st.lists(st.tuples(st.sampled_from("ab"), st.integers(0, 12)), max_size=40))
def test_a_track_lies_in_one_fold_even_if_it_was_sorted_two_ways(pairs):
    pairs = [("a", 0), ("a", 1), ("b", 2), ("b", 3), *pairs]
    folds = TrainingSet(examples_of(pairs), np.zeros((len(pairs), 1), np.float32)).folds()
    tracks = [track for _, track in pairs]
    assert len(set(zip(tracks, folds, strict=True))) == len(set(tracks))
    assert len(set(folds)) > 1


def test_three_right_out_of_three_proves_little():
    assert ClassScores(right=3).likely_range() == pytest.approx((0.44, 1), abs=0.01)
    assert ClassScores(right=90, wrong=6, unsure=4).likely_range() == pytest.approx(
        (0.826, 0.945), abs=1e-3
    )


def test_a_head_comes_back_from_its_file_or_is_refused(tmp_path):
    weights = np.random.default_rng(0).normal(size=(2, FEATURE_COUNT)).astype(np.float32)
    content = encode_head(TrainedClassifier(["vest", "安全帽"], weights, np.float32([1, 2])))
    (path := tmp_path / "vest.head").write_bytes(content)
    head = read_head(path)
    assert (head.classes, head.biases.tolist()) == (["vest", "安全帽"], [1, 2])
    assert np.array_equal(head.weights, weights)
    for damaged, cause in [
        (json.dumps({"version": 2, "layers": []}).encode(), "newer edged"),
        (content[:-50], "damaged"),
        (b"", "damaged"),
        (b" " * (9 << 20), "8 MB"),
    ]:
        path.write_bytes(damaged)
        with pytest.raises(ModelError, match=cause):
            read_head(path)
