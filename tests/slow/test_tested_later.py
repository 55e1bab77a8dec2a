"""A study that was run with `train.tests=0`, and then again without it."""

import bootvit
from helpers import TINY, shades, trials


def test_a_study_scores_its_stored_weights(tmp_path, caplog, one_core):
    shades(tmp_path / "data", test=30)
    recipe = TINY | {"data.source": str(tmp_path / "data"), "data.image_size": 8, "data.fraction": 1}
    arms = {"joint": {}, "guided": {"method.name": "guided", "method.guide_width": 2}, "lost": {"method.name": "agent"}}
    study, out = {"recipe": recipe, "design": "grid", "arms": arms}, tmp_path / "out"
    bootvit.run_study(study, ["train.tests=0"], out=out)
    before = trials(out).set_index("arm")
    assert before["test_accuracy"].isna().all()
    (out / "runs" / (lost := before.loc["lost", "trial_id"]) / "weights.safetensors").unlink()

    assert bootvit.run_study(study, out=out).counts == {"completed": 3}
    after = trials(out).set_index("arm")
    assert after["seconds"].equals(before["seconds"])
    assert f"Run {lost} stays without a test score" in caplog.text and "is missing" in caplog.text
    for arm in ("joint", "guided"):
        direct = bootvit.train(recipe, arms[arm], out=tmp_path / arm)
        assert after.loc[arm, list(direct.scores)].to_dict() == direct.scores
