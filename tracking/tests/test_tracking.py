"""Training a tracker, and using it."""

import subprocess
import sys
from pathlib import Path

import av
import numpy as np
import pandas as pd
import pytest

import bootvit
from bootvit_tracking.data.sprites import draw_clip
from bootvit_tracking.using import track
from bootvit_tracking.video import frames_of
from helpers import cli, free_port, outcome, weights, words
from queues import train_here

SHORT = {"data": {"clips": 6, "held_out": 3, "frames": 10, "image_size": 32, "points": 4}, "train.report": False}
FLAT = {f"data.{key}": value for key, value in SHORT["data"].items()} | {"train.report": False}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    recipe = {"model.name": "taptr_v2_tiny", "data.held_out": 20, "train": {"steps": 300, "tests": 0, "report": False}}
    bootvit.train(recipe, out=(out := tmp_path_factory.mktemp("run")))
    return out


def test_it_learns_to_beat_standing_still(run):
    assert outcome(run)["val_average_jaccard"].iloc[-1] > 15


def test_it_does_on_clips_three_windows_long(run):
    assert bootvit.evaluate(run, None, ["data.frames=24"]).scores["average_jaccard"] > 8  # standing still scores 3.5


def test_a_broken_run_resumes_exactly(tmp_path):
    def stop(record):
        if record.step == 4:
            raise KeyboardInterrupt

    keys = {
        "model.name": "taptr_tiny",
        "model.handover": "rationed",
        "train.steps": 8,
        "train.checkpoint_seconds": 0,
        "optim.ema": 0.9,
    }
    with pytest.raises(KeyboardInterrupt):
        bootvit.train(SHORT, keys, out=tmp_path / "broken", progress=stop)
    for name in ("broken", "whole"):
        bootvit.train(SHORT, keys, out=tmp_path / name)
    assert weights(tmp_path / "broken") == weights(tmp_path / "whole")


@pytest.mark.slow
def test_two_workers_train_as_one(tmp_path):
    keys = FLAT | {"model.name": "taptr_v2_tiny", "model.handover": "always", "train.steps": 4, "train.batch_size": 3}
    launch = ["-m", "torch.distributed.run", "--nproc-per-node=2", f"--master-port={free_port()}", "-m", "bootvit"]
    subprocess.run([sys.executable, *launch, "train", *words(keys), "--out", tmp_path / "two"], check=True)
    bootvit.train(keys, out=tmp_path / "one")
    losses = [outcome(tmp_path / name).filter(like="loss.") for name in ("one", "two")]
    pd.testing.assert_frame_equal(*losses, rtol=2e-3)


def write_video(path, video, rotation=0):
    with av.open(path, "w") as output:
        stream = output.add_stream("libx264rgb", 10, {"qp": "0"}, pix_fmt="rgb24")
        stream.codec_context.height, stream.codec_context.width = video.shape[1:3]
        if rotation:
            stream.set_display_rotation(rotation)
        for frame in video:
            output.mux(stream.encode(av.VideoFrame.from_ndarray(np.ascontiguousarray(frame))))
        output.mux(stream.encode())
    return path


def test_the_command_follows_points_in_the_videos_own_pixels(tmp_path, run):
    clip = draw_clip(np.random.default_rng(5), 8, 64, 32)
    video = write_video(tmp_path / "wide: 1.mp4", clip.video.numpy().repeat(2, 1).repeat(3, 2))
    true = clip.tracks.numpy() * [192, 128]
    points = [f"--point={x},{y}" for x, y in true[0]]
    cli("track", run, video, *points, "--point=10,20,7", "--grid=2", "--out", tmp_path / "out")
    table = pd.read_csv(tmp_path / "out/tracks.csv").set_index(["frame", "point"]).sort_index()
    assert len(table) == 8 * 37 and table.loc[7, 32].tolist() == [10, 20, 1]
    errors = [
        np.abs(at - true)[clip.visible].mean() for at in (table.to_numpy().reshape(8, 37, 3)[:, :32, :2], true[0])
    ]
    assert errors[0] < 0.9 * errors[1]
    assert [frame.shape for frame in frames_of(tmp_path / "out/overlay.mp4")] == [(384, 576, 3)] * 8


def test_a_phones_rotation_is_applied(tmp_path):
    upright = draw_clip(np.random.default_rng(0), 2, 32, 1).video.numpy()[:, :, :16]
    stored = write_video(tmp_path / "phone.mov", np.rot90(upright, 1, (1, 2)), -90)
    assert np.array_equal([*frames_of(stored)], upright)


def test_bad_input_is_named(tmp_path, run):
    video = write_video(tmp_path / "overlay.mp4", np.zeros((3, 16, 16, 3), np.uint8))
    cases = {
        "cannot be read as a video": (Path(__file__), [(1, 1)], None),
        "X up to 16": (video, [(17, 1)], None),
        "FRAME from 0 to 2": (video, [(1, 1, 3)], None),
        "Choose from 1": (video, [], None),
        "would replace the video": (video, [(1, 1)], tmp_path),
    }
    for message, (path, points, out) in cases.items():
        with pytest.raises(bootvit.InputError, match=message):
            track(run, path, points, out=out)
    with pytest.raises(bootvit.InputError, match="needs a classifier"):
        bootvit.predict(run, video)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["tracking", "taptr", "taptr_ablation"])
def test_each_study_runs_shrunk(tmp_path, monkeypatch, name):
    if name != "tracking":  # one on Ray shows that the plugin reaches its workers
        monkeypatch.setattr("bootvit.study.driver.train_runs", train_here)
    small = {"model": {"backbone": "tiny", "width": 16, "heads": 2, "ffn_width": 16}, "data.source": "sprites"}
    train = {"train": {"steps": 2, "workers": 1, "batch_size": 2, "accumulate": 2}, "seeds": 1}
    status = bootvit.run_study(name, FLAT | small | train, out=tmp_path)
    assert status.counts == {"completed": status.planned}
    for table in {"taptr": ["davis"], "taptr_ablation": ["components", "choices", "update"]}.get(name, ["arms"]):
        cells = pd.read_csv(tmp_path / f"report/tables/{table}.csv")
        assert (cells["n"] == 1).all() and (name == "tracking" or cells["published"].notna().any())
    assert "occlusion accuracy" in (tmp_path / "report/report.html").read_text()
