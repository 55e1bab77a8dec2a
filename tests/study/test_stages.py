"""Arms that build on other arms."""

import pandas as pd
import pytest

import bootvit
from helpers import TINY, trials

BUDGET = 2e9
STUDY = {
    "recipe": TINY | {"train.steps": None, "train.flops": BUDGET},
    "seeds": 2,
    "space": {"optim.lr": [1e-5, 1e-2]},
    "arms": {
        "student": {"method": {"name": "distil", "teacher": "arm:teacher"}},
        "alone": {"method.name": "scratch"},
        "teacher": {"method.name": "agent", "optim.lr": 1e-2, "train.share": 0.5},
        "orphan": {"method.name": "scratch", "model.init": "arm:wild"},
        "wild": {"method.name": "scratch", "optim.lr": 1e30},
    },
    "report": {"tuned": True},
}


def test_a_first_stage_trains_once_is_shared_and_is_paid_for(tmp_path):
    status = bootvit.run_study(STUDY, ["arms=student,alone,orphan"], out=tmp_path)
    runs = trials(tmp_path)
    expected = {"alone": 4, "student": 4, "teacher": 2, "orphan": 4, "wild": 2}
    assert runs["arm"].value_counts().to_dict() == expected and status.planned == 16
    assert runs.loc[runs["arm"] == "orphan", "error"].str.contains("of arm wild, which diverged").all()
    spent = runs.groupby("arm")["train_flops"].mean() / BUDGET
    assert spent[["alone", "student", "teacher"]].tolist() == pytest.approx([1, 1, 0.5], abs=0.1)

    # The same run as one that names the teacher's folder.
    student, teacher = (runs[(runs["arm"] == arm) & (runs["seed"] == 1)].iloc[0] for arm in ("student", "teacher"))
    method = {"name": "distil", "teacher": tmp_path / "runs" / teacher["trial_id"]}
    overrides = {"method": method, "train.seed": 1, "optim.lr": student["config.optim.lr"]}
    by_hand = bootvit.train(STUDY["recipe"], overrides, out=tmp_path / "by_hand")
    assert (by_hand.trial_id, by_hand.scores["val_accuracy"]) == (student["trial_id"], student["val_accuracy"])

    best = runs[runs["arm"] == "alone"].groupby("config.optim.lr")["val_accuracy"].mean().max()
    table = pd.read_csv(tmp_path / "report/tables/arms.csv").set_index("row")
    assert table.loc["alone", "mean"] == pytest.approx(best, abs=1e-3)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"teacher": {"model.init": "arm:student"}}, "would wait for itself"),
        ({"orphan": {"model.init": "arm:wilde"}}, "Did you mean wild"),
        ({"teacher": {"data.val_fraction": 0}}, "could train on this one's validation images"),
    ],
)
def test_bad_stages_are_refused(tmp_path, change, message):
    with pytest.raises(bootvit.InputError, match=message):
        bootvit.run_study(STUDY | {"arms": STUDY["arms"] | change}, out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_plan_times_a_student_before_its_teacher_exists():
    arms = bootvit.plan(STUDY, ["arms=student"]).arms
    assert {name: arm.runs for name, arm in arms.items()} == {"student": 4, "teacher": 2}
    assert all(arm.seconds > 0 for arm in arms.values())


GUIDED = {
    "recipe": TINY | {"train.preset": "fast", "method.guide_width": 4},
    "space": {"method.beta": [1, 10], "model.depth": [1, 2], "method.guide_lr": [1e-2, 1e30]},
}


def test_one_guide_serves_the_runs_that_differ_only_in_the_vit(tmp_path):
    plan = bootvit.plan(GUIDED, ["model.depth=1"])
    assert (plan.runs, plan.arms["guide"].runs) == (4, 2)

    status = bootvit.run_study(GUIDED, out=tmp_path)
    runs = trials(tmp_path)
    assert status.planned == 8 and status.counts == {"completed": 4, "failed": 4}
    assert sorted(trials(tmp_path / "guides")["status"]) == ["completed", "diverged"]
    assert runs["error"].dropna().str.contains("of arm guide, which diverged").all()

    run = runs[runs["status"] == "completed"].iloc[0]
    alone = bootvit.train(
        GUIDED["recipe"], {key: run[f"config.{key}"].item() for key in GUIDED["space"]}, out=tmp_path / "alone"
    )
    assert (alone.trial_id, alone.scores["val_accuracy"]) == (run["trial_id"], run["val_accuracy"])
