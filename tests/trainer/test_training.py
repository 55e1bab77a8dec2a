import json
import signal
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pyarrow.parquet as pq
import pytest
import torch

import bootvit
from bootvit.recipe.keys import recipe_keys
from bootvit.results.folder import Folder
from bootvit.results.lock import hold
from bootvit.schema import OptimSettings
from bootvit.training.optim import learning_rate
from helpers import BOOTVIT, TINY, cli, outcome, started, trials, wait_for, weights, words

METHODS = ["scratch", "agent", "joint", "shared"]
TRACES = Path(__file__).with_name("loss_traces.json")


@pytest.mark.parametrize("method", METHODS)
def test_the_loss_trace_has_not_moved(tmp_path, method):
    """A commit that moves a trace says why."""
    record = bootvit.train(TINY, {"method.name": method, "model.dropout": 0, "train.steps": 20}, out=tmp_path)
    trace = [sum(value for key, value in row.items() if key.startswith("loss.")) for row in record.history]
    # Rounding alone moves joint's trace by 0.3 % and shared's by 0.1 %.
    tolerance = 1e-2 if method in ("joint", "shared") else 1e-3
    assert trace == pytest.approx(json.loads(TRACES.read_text())[method], rel=tolerance)


def test_the_command_resumes_after_ctrl_c_and_a_kill(tmp_path):
    recipe, out = TINY | {"train.steps": 150, "train.validations": 1}, tmp_path / "broken"
    command = [*BOOTVIT, "train", *words(recipe), "train.checkpoint_seconds=0.1", "--out", out]

    def saved():
        return [path.stat().st_mtime_ns for path in out.glob("runs/*/checkpoint.safetensors")]

    for number, code in ((signal.SIGINT, 130), (signal.SIGKILL, -9)):
        before = saved()
        with started(command) as process:
            wait_for(lambda before=before: saved() != before)
            process.send_signal(number)
            assert process.wait(60) == code
    bootvit.train(recipe, out=out)
    bootvit.train(recipe, out=tmp_path / "whole")
    assert weights(out) == weights(tmp_path / "whole")


def test_the_tables(tmp_path):
    record = bootvit.train(TINY, ["train.epochs=6", "train.validations=3"], out=tmp_path)
    row, epochs = trials(tmp_path).iloc[0], pd.read_parquet(tmp_path / "epochs.parquet")
    assert row[["status", "epochs", "seed", "world_size", "device"]].tolist() == ["completed", 6, 0, 1, "cpu"]
    assert {f"config.{key}" for key in recipe_keys("classification")} <= set(row.index)
    assert epochs["train_images"].tolist() == [record.task["images"]["train"]] * 6
    assert epochs["val_accuracy"].notna().tolist() == [False, True] * 3
    assert epochs["agent_test_accuracy"].notna().tolist() == [False] * 5 + [True]
    assert epochs["test_accuracy"].iloc[-1] == row["test_accuracy"]
    metadata = json.loads(pq.read_schema(tmp_path / "trials.parquet").metadata[b"bootvit"])
    assert (metadata["format_version"], metadata["environments"][0]["torch"]) == (
        1,
        torch.__version__.partition("+")[0],
    )
    assert sorted(path.name for path in tmp_path.glob("runs/*/*")) == ["record.json", "weights.safetensors"]


def test_a_finished_run_is_kept_and_another_joins_it(tmp_path):
    first = bootvit.train(TINY, out=tmp_path)
    (tmp_path / "trials.parquet").unlink()
    assert bootvit.train(TINY, out=tmp_path, progress=pytest.fail) == first
    bootvit.train(TINY, "train.seed=1", out=tmp_path)
    assert sorted(trials(tmp_path)["seed"]) == [0, 1]


def test_a_non_finite_loss_is_divergence(tmp_path):
    record = bootvit.train(TINY, "optim.lr=1e30", out=tmp_path)
    assert (record.status, record.scores) == ("diverged", {})
    assert trials(tmp_path)["val_accuracy"].isna().all()


def test_training_leaves_the_callers_random_state(tmp_path):
    before = torch.get_rng_state()
    bootvit.train(TINY, out=tmp_path)
    assert torch.equal(before, torch.get_rng_state())


def test_the_rate_warms_up_and_follows_a_cosine():
    rates = [learning_rate(OptimSettings(lr=2, warmup=0.2), step, 10) for step in (0, 1, 2, 6, 10)]
    assert rates == pytest.approx([1, 2, 2, 1, 0])


def test_one_driver_at_a_time(tmp_path):
    with hold(Folder.at(tmp_path)), pytest.raises(bootvit.InputError, match="another driver"):
        bootvit.train(TINY, out=tmp_path)


def test_the_trainer_needs_neither_ray_nor_optuna(tmp_path):
    block = "import sys; sys.modules.update(ray=None, optuna=None); from bootvit.cli.app import main; main()"
    subprocess.run([sys.executable, "-c", block, "train", *words(TINY), "--out", tmp_path], check=True)
    assert trials(tmp_path)["status"].tolist() == ["completed"]


def test_bad_input_exits_with_2_and_writes_nothing(tmp_path):
    assert "Did you mean train.epochs" in cli("train", "train.epoch=2", "--out", tmp_path / "out", code=2).stderr
    assert not (tmp_path / "out").exists()


def test_help_imports_nothing_heavy():
    code = "import sys, bootvit.cli.app; print({'torch', 'ray', 'pandas', 'numpy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_accumulating_changes_only_rounding(tmp_path):
    for pieces in (1, 3):
        keys = {"method.name": "scratch", "model.dropout": 0, "train.accumulate": pieces}
        bootvit.train(TINY, keys, out=tmp_path / str(pieces))
    pd.testing.assert_frame_equal(*(outcome(tmp_path / name).filter(like="loss") for name in "13"), rtol=1e-4)
