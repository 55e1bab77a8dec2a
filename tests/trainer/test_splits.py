from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse.csgraph import connected_components
from sklearn.datasets import load_digits

from bootvit import InputError
from bootvit.data.groups import RADIUS, THUMBNAIL, near_copies
from bootvit.data.settings import ImageSettings
from bootvit.data.sources import load_source
from bootvit.data.splits import count_images, draw_splits, fraction, hold_out_groups
from helpers import encoded, load, noise, scene, write_images


@given(st.lists(st.integers(1, 40), min_size=2, max_size=6), st.floats(0.01, 1), st.floats(0.01, 1), st.integers(0, 99))
def test_fractions_are_nested_and_drawn_by_class(sizes, first, second, seed):
    labels = np.random.default_rng(0).permutation(np.repeat(np.arange(len(sizes)), sizes))
    small, large = (fraction(labels, share, seed) for share in sorted([first, second]))
    assert not (small & ~large).any()
    assert np.abs(np.bincount(labels[small]) - np.maximum(1, min(first, second) * np.array(sizes))).max() <= 0.5


def test_only_the_training_images_follow_the_seed_and_fraction():
    source, settings = load_source(ImageSettings()), [ImageSettings(fraction=share) for share in (0.1, 0.1, 1)]
    draws = [draw_splits(source, setting, seed).positions for seed, setting in enumerate(settings)]
    for split in ("val", "test"):
        assert all(np.array_equal(draw[split], draws[0][split]) for draw in draws)
    assert not np.array_equal(draws[0]["train"], draws[1]["train"])
    assert sorted(np.concatenate(list(draws[2].values()))) == list(range(1797))
    assert [len(draw["train"]) for draw in draws] == [count_images(source, s)["train"] for s in settings]


def test_identical_images_stay_on_one_side_of_a_drawn_split(tmp_path):
    kinds = ["png", "bmp", "tif"]
    write_images(tmp_path, {f"{'ab'[n % 2]}/{n}.{kind}": noise(n) for n in range(40) for kind in kinds})
    source = load(tmp_path)
    positions = draw_splits(source, ImageSettings(val_fraction=0.3), 0).positions
    train, val = ({source.pixels[at].tobytes() for at in positions[split]} for split in ("train", "val"))
    assert (len(train), len(val), len(train & val), len(positions["val"])) == (28, 12, 0, 36)


def test_a_copy_of_a_test_image_is_not_trained_on_and_that_is_said(tmp_path):
    files = {f"train/{'ab'[n % 2]}/{n}.png": noise(n) for n in range(6)}
    source = load(write_images(tmp_path, files | {"test/a/copy.bmp": noise(2), "test/b/new.png": noise(9)}))
    positions, notes = draw_splits(source, ImageSettings(val_fraction=0), 0)
    assert (len(positions["train"]), len(positions["test"])) == (5, 2)
    assert "identical images are in test" in notes[0] and "2.png" in notes[0]


def test_a_test_split_that_copies_the_training_split_is_refused(tmp_path):
    files = {f"{split}/{'ab'[n % 2]}/{n}.png": noise(n) for n in range(6) for split in ("train", "test")}
    with pytest.raises(InputError, match="every train image of a, b has an identical one in test"):
        draw_splits(load(write_images(tmp_path, files)), ImageSettings(), 0)


def test_validation_can_serve_as_the_test_split(tmp_path):
    files = {f"{'val' if n > 9 else 'train'}/{'ab'[n % 2]}/{n}.png": noise(n) for n in range(14)}
    source = load(write_images(tmp_path, files))
    assert count_images(source, ImageSettings()) == {"train": 10, "val": 4}
    assert count_images(source, ImageSettings(val_as_test=True)) == {"train": 8, "val": 2, "test": 4}


def frame(shot, number):
    """The scene a pixel to the side, in other light and with other noise."""
    pixels = scene(shot, 96)[:64, number : 64 + number] * (1 - 0.05 * number)
    return (pixels + np.random.default_rng([shot, number]).normal(0, 3, pixels.shape)).clip(0, 255).astype(np.uint8)


def shots(source, positions):
    return {Path(source.names[at]).name.partition("_")[0] for at in positions}


def test_a_burst_stays_on_one_side_at_any_image_size(tmp_path):
    write_images(tmp_path, {f"{'ab'[s % 2]}/{s}_{n}.jpg": frame(s, n) for s in range(20) for n in range(4)})
    small, large, loose = load(tmp_path, image_size=4), load(tmp_path, image_size=64), load(tmp_path, near_copies=False)
    train, val = draw_splits(small, ImageSettings(), 0).positions.values()
    assert (len(shots(small, train)), len(shots(small, val)), len(val)) == (18, 2, 8)
    assert np.array_equal(val, draw_splits(large, ImageSettings(), 0).positions["val"])
    assert small.fingerprint == large.fingerprint != loose.fingerprint


def test_near_copies_across_given_splits_are_counted_and_stay(tmp_path):
    files = {f"train/{'ab'[s % 2]}/{s}_0.png": frame(s, 0) for s in range(20)}
    files |= {f"val/{'ab'[s % 2]}/{s}_1.png": frame(s, 1) for s in range(17, 22)}
    source = load(write_images(tmp_path, files))
    positions, notes = draw_splits(source, ImageSettings(), 0)
    assert (len(positions["train"]), len(positions["val"])) == (20, 5)
    assert "3 of 5 val images have a near-copy in train" in notes[0]
    assert source.fingerprint == load(tmp_path, near_copies=False).fingerprint


def test_the_search_finds_what_comparing_all_pairs_does():
    random = np.random.default_rng(0)
    scenes = np.stack([scene(seed, THUMBNAIL) for seed in range(500)])
    thumbnails = (scenes[random.integers(500, size=1200)] + random.normal(0, 2, (1200, *scenes.shape[1:]))).clip(0, 255)
    centred = (thumbnails.round() - thumbnails.round().mean((1, 2), keepdims=True)).reshape(1200, -1)
    expected = connected_components(np.corrcoef(centred) > 1 - RADIUS**2 / 2)[1]
    found = near_copies(thumbnails.round().astype(np.uint8), np.ones(1200))
    assert np.array_equal(found[:, None] == found, expected[:, None] == expected)


def test_handwritten_digits_are_not_taken_for_copies():
    digits = load_digits()
    pairs = list(zip(digits.images[:600] / 16, digits.target[:600], strict=True))
    assert load_source(ImageSettings(source="given"), pairs).groups is None


def test_classes_that_are_one_scene_each_can_still_be_validated(tmp_path):
    random = np.random.default_rng(0)
    files = {
        f"{s}/{n}.png": scene(s) // 2 + random.integers(3, size=(16, 16, 3), dtype=np.uint8)
        for s in (0, 1)
        for n in range(10)
    }
    positions, notes = draw_splits(load(write_images(tmp_path, files)), ImageSettings(), 0)
    assert len(positions["val"]) == 2 and "All images of 0, 1 are near-copies" in notes[0]


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 12)), min_size=2, max_size=80), st.floats(0.05, 0.9))
def test_groups_stay_whole_and_every_class_is_trained_on(pairs, share):
    labels, groups = np.array(pairs).T
    held = hold_out_groups(labels, groups, share)
    assert not set(groups[held]) & set(groups[~held])
    assert set(labels[~held]) == set(labels)


def test_uneven_groups_give_each_class_its_share():
    random = np.random.default_rng(0)
    groups = np.repeat(np.arange(600), random.geometric(0.3, 600))
    labels = np.where(random.random(len(groups)) < 0.8, groups % 2, 2)
    shares = np.bincount(labels[hold_out_groups(labels, groups, 0.2)]) / np.bincount(labels)
    assert shares == pytest.approx([0.2] * 3, abs=0.02)


def clinic(folder, header, cells):
    rows = "".join(f"{n}.png,{'ab'[n % 2]},{cells(n)}\n" for n in range(40))
    write_images(
        folder, {f"{n}.png": noise(n) for n in range(40)} | {"list.csv": f"path,label,{header}\n{rows}".encode()}
    )
    return folder / "list.csv"


def held_out(source):
    return draw_splits(source, ImageSettings(), 0).positions["val"]


@pytest.mark.parametrize("name", ["patient_id", "PatientID", "lesion", "Video Name", "StudyInstanceUID", "scene_id"])
def test_a_column_that_plainly_is_a_group_is_used(tmp_path, name):
    val = held_out(load(clinic(tmp_path, name, lambda n: n // 4)))
    assert len(val) == 4 and len(set(val // 4)) == 1


def test_patients_and_lesions_both_hold_and_an_unknown_one_joins_nothing(tmp_path):
    source = load(
        clinic(
            tmp_path, "patient_id,lesion_id", lambda n: f"{n // 2 if n < 8 else 'NA'},{(n + 1) // 2 if n < 4 else ''}"
        )
    )
    assert source.groups.tolist() == [0, 0, 0, 0, 4, 4, 6, 6, *range(8, 40)]


@pytest.mark.parametrize("name", ["group", "farm_id", "source_video"])
def test_a_column_that_may_be_a_group_is_asked_about(tmp_path, name):
    table = clinic(tmp_path, name, lambda n: n // 4)
    with pytest.raises(InputError, match=f"data.group_column={name} .* data.group_column=none"):
        load(table)
    assert len(set(held_out(load(table, group_column=name)) // 4)) == 1
    assert load(table, group_column="none").groups is None


def test_a_value_that_all_images_share_is_no_group(tmp_path):
    assert load(clinic(tmp_path, "study", lambda n: "ours")).groups is None


def test_a_patient_in_two_given_splits_is_counted(tmp_path):
    source = load(clinic(tmp_path, "patient,split", lambda n: f"{n // 4},{'test' if n > 29 else 'train'}"))
    assert "2 of 10 test images share their group with an image in train" in source.notes[-1]


def test_a_patients_folders_are_one_group_across_classes(tmp_path):
    source = load(write_images(tmp_path, {f"{'ab'[n % 2]}/patient_{n // 4}/{n}.png": noise(n) for n in range(40)}))
    assert len({Path(source.names[at]).parent.name for at in held_out(source)}) == 1


def test_a_benchmark_keeps_its_splits_in_any_layout(tmp_path, monkeypatch):
    write_images(tmp_path, {f"{'ab'[s % 2]}/{s}_{n}.png": frame(s, n) for s in range(10) for n in range(2)})
    monkeypatch.setattr("bootvit.data.pixels.ingest._BENCHMARKS", {(2, 20)})
    assert load(tmp_path).groups is None


def test_two_labels_for_one_image_and_a_class_without_validation_are_reported(tmp_path):
    files = {f"{'ab'[n % 2]}/{n}.png": noise(n) for n in range(10)} | {"b/again.bmp": encoded(noise(4), "BMP")}
    notes = draw_splits(load(write_images(tmp_path, files | {"rare/1.png": noise(11)})), ImageSettings(), 0).notes
    assert all(part in notes[0] for part in ("two labels", "a/4.png (a)", "b/again.bmp (b)"))
    assert notes[1].startswith("Validation has no image") and notes[1].endswith("rare.")
