import json
import re

import pandas as pd
import pytest

import bootvit
from bootvit.data.layouts.named import NAMES
from bootvit.recipe.layers import flatten
from bootvit.study.spec.shipped import shipped_studies
from bootvit.study.spec.study import load_study
from helpers import ROOT, overfull_tables
from queues import train_here

SHRUNK = {
    "data": {"source": "digits", "image_size": 8},
    "model": {"depth": 2, "width": 16, "heads": 2, "patch": 4},
    "train.steps": 2,
    "train.accumulate": 1,
    "trials": 4,
    "seeds": 1,
}
# These studies compare budgets, or have an arm for each thing that they try.
SHRUNK_FURTHER = {
    "compare": {"space.train.flops": [1e9], "space.optim.lr": [1e-2], "train.steps": None, "method.guide_width": 2},
    "fast_tuning": {"trials": 1, "model.width": 8},
    "cifar10_hour": {"cpus": 1},
    "cifar_gpu": {"method.guide_width": 4},
}


@pytest.mark.parametrize("name", [name for name, path in shipped_studies().items() if path.parent == ROOT / "studies"])
def test_each_shipped_study_runs_shrunk(tmp_path, monkeypatch, name):
    monkeypatch.setattr("bootvit.study.driver.train_runs", train_here)
    # No key shrinks a RegNet, and the teachers would take minutes: each gives way to one of a twentieth its FLOPs.
    text = shipped_studies()[name].read_text("utf-8")
    text = re.sub(r"(?<=timm/regnety_)\d+", lambda size: f"{int(size[0]) // 20:03}", text)
    (path := tmp_path / f"{name}.yaml").write_text(text, "utf-8")
    overrides = flatten(SHRUNK, "") | SHRUNK_FURTHER.get(name, {})
    status, layout = bootvit.run_study(path, overrides, out=tmp_path), load_study(name).report
    assert status.counts == {"completed": status.planned}
    for table in layout.get("tables", {}):
        cells = pd.read_csv(tmp_path / f"report/tables/{table}.csv")
        assert (cells.loc[~cells["column"].isin(NAMES[1:]), "n"] == 1).all()
        assert cells["published"].notna().any() or name in ("compare", "rivals")
        assert cells["difference"].isna().all()
    written = json.loads((tmp_path / "report/summary.json").read_text())["files"]
    assert {f"figures/{figure}.pdf" for figure in layout.get("curves", {})} <= set(written)
    tables = {path.stem: path.read_text("utf-8") for path in tmp_path.glob("report/tables/*.tex")}
    assert overfull_tables(tables, tmp_path) == []
