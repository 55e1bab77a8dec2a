"""The metrics, the sprites and TAP-Vid's files."""

import os
import pickle

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import bootvit
from bootvit_tracking import metrics
from bootvit_tracking.data.clips import as_input, augmented
from bootvit_tracking.data.sprites import SpriteSettings, draw_clip
from bootvit_tracking.data.tapvid import VideoSettings
from bootvit_tracking.model.parts import bilinear
from helpers import encoded


@pytest.mark.parametrize(
    ("frame", "mode", "expected"),
    [(0, "first", [31.0476, 60, 60]), (1, "first", [18, 46.6667, 50]), (1, "strided", [31.0476, 60, 60])],
)
def test_the_metrics_check_values(frame, mode, expected):
    errors, times = torch.tensor([0, 0.5, 2, 10, 0, 3])[:, None], torch.arange(6)[:, None]
    scores = metrics.scores(errors, times != 4, times != 5, torch.tensor([frame]), mode)
    assert [score.item() for score in scores.values()] == pytest.approx(expected, abs=1e-3)


def test_queries_and_a_video_with_nothing_to_find():
    visible = torch.zeros(11, 3, dtype=torch.bool)
    visible[3:, 0] = visible[0, 2] = True
    assert [part.tolist() for part in metrics.queries(visible, "first")] == [[3, 0], [0, 2]]
    assert [part.tolist() for part in metrics.queries(visible, "strided")] == [[0, 5, 10], [2, 0, 0]]
    scores = metrics.scores(torch.zeros(11, 1), visible[:, 2:], visible[:, 2:], torch.tensor([0]), "first")
    assert [score.tolist() for score in scores.values()] == [[], [], [100]]


def test_a_tracker_that_never_moves_scores_the_specs_floor():
    clips, rows = SpriteSettings().datasets()["val"], []
    for _, tracks, visible in (clips[index] for index in range(100)):
        errors = 256 * (tracks - tracks[0]).norm(dim=-1)
        rows.append(torch.cat([*metrics.scores(errors, visible, errors >= 0, torch.zeros(32), "first").values()]))
    assert torch.stack(rows).mean(0).tolist() == pytest.approx([11, 18, 90], abs=2)


@given(st.integers(0, 999))
def test_a_point_keeps_its_colour_while_it_is_visible(seed):
    clip = draw_clip(random := np.random.default_rng(seed), 6, 256, 64)
    video, tracks = augmented(as_input(clip.video, 256), clip.tracks, True, 0.1, random)
    colours = bilinear(video, tracks[:, None])[:, :, 0]
    drift = (colours - colours[0]).abs().amax(1)
    assert clip.visible[0].all() and (drift[clip.visible] < 0.1).float().mean() > 0.9  # the rest lie on an edge
    assert clip.visible.all() or drift[~clip.visible].mean() > 0.1


def record(seed, frames=10):
    video, tracks, visible = (part.numpy() for part in draw_clip(np.random.default_rng(seed), frames, 32, 6))
    return {"video": video, "points": tracks.swapaxes(0, 1), "occluded": ~visible.T}


def write(path, content, protocol=4):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(pickle.dumps(content, protocol))
    return path


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
def test_each_layout_gives_the_same_clip(tmp_path, protocol):
    one = record(0)
    files = [encoded(frame) for frame in one["video"]]
    wide = one | {"points": one["points"].astype(">f8"), "occluded": np.asfortranarray(one["occluded"])}
    layouts = [{"bear": one}, [one | {"fps": np.float32(24)}], one, [wide | {"video": files}]]
    for number, content in enumerate([*layouts, [wide | {"video": np.array(files, object)}]]):
        clip = VideoSettings(source=str(write(tmp_path / f"{number}.pkl", content, protocol))).datasets()["train"][0]
        assert np.array_equal(clip.video, one["video"]) and np.array_equal(clip.visible, ~one["occluded"].T)
        assert np.array_equal(clip.tracks, one["points"].swapaxes(0, 1))


def test_a_pickle_runs_nothing(tmp_path):
    class Trap:
        def __init__(self, *call):
            self.call = call

        def __reduce__(self):
            return self.call

    traps = [Trap(os.mkdir, (str(tmp_path / "ran"),)), Trap(np.ndarray, ((1,), np.dtype(object), b"\1" * 8))]
    for trap in traps:
        with pytest.raises(bootvit.InputError, match="not in TAP-Vid's format"):
            VideoSettings(source=str(write(tmp_path / "a.pkl", [record(0) | {"video": trap}]))).datasets()
    assert not (tmp_path / "ran").exists()


def test_bad_files_are_named(tmp_path):
    one = record(0)
    faults = {"from 0 to 1": {"points": 32 * one["points"]}, "9 frames": {"video": one["video"][1:]}}
    for message, fault in faults.items():
        with pytest.raises(bootvit.InputError, match=f"a.pkl, video bear .* {message}"):
            VideoSettings(source=str(write(tmp_path / "a.pkl", {"bear": one | fault}))).datasets()
    (tmp_path / "a.pkl").write_bytes(pickle.dumps([one])[:-50])
    with pytest.raises(bootvit.InputError, match="truncated"):
        VideoSettings(source=str(tmp_path)).datasets()


def test_train_on_files_and_score_others(tmp_path):
    write(tmp_path / "data/train/0.pkl", [record(seed, 5 + seed) for seed in range(6)])
    davis = write(tmp_path / "data/test/davis.pkl", {"a": record(10, 13), "b": record(11, 7), "c": record(0, 5)})
    recipe = {"model.name": "taptr_tiny", "data": {"source": tmp_path / "data", "image_size": 32, "val_fraction": 0}}
    run = bootvit.train(recipe, ["train.steps=3", "train.batch_size=2", "train.report=false"], out=tmp_path / "run")
    assert run.task["examples"] == {"train": 5, "test": 3} and "identical" in run.task["notes"][0]
    first, strided = (bootvit.evaluate(tmp_path / "run", davis, [f"task.queries={m}"]) for m in ("first", "strided"))
    assert first.scores["average_jaccard"] == run.scores["test_average_jaccard"] != strided.scores["average_jaccard"]
