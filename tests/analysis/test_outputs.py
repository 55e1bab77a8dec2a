"""Reports of bootvit's own outputs, and the folder that a report goes into."""

import json
import shutil

import pytest

import bootvit
from bootvit import InputError
from bootvit.results.folder import Folder
from bootvit.study.designs.fixed import points
from bootvit.study.spec.influence import inherited
from bootvit.study.spec.presentation import describe_report
from bootvit.study.spec.study import load_study
from bootvit_analysis import analyse, load, report
from bootvit_analysis.findings import findings
from bootvit_analysis.ownership import MANIFEST, replace_report
from bootvit_analysis.ranking import recipe_yaml
from helpers import TINY
from tables import runs_of, save_as_study

REPORT = {"report.html": b"page", "tables/arms.tex": b"table", "summary.json": b"{}"}


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def two_runs(tmp_path_factory):
    """An output with two methods, and its tables as they stood after the first."""
    out, stale = tmp_path_factory.mktemp("out"), tmp_path_factory.mktemp("stale")
    bootvit.train(TINY, ["method.name=scratch"], out=out)
    for name in ("trials.parquet", "epochs.parquet"):
        shutil.copy(out / name, stale)
    bootvit.train(TINY, ["method.name=joint", "train.report=true"], out=out)
    return out, stale


def test_a_second_run_in_one_output_is_compared_with_the_first(two_runs):
    found = json.loads((two_runs[0] / "report/summary.json").read_text())
    scores = load(two_runs[0]).trials.set_index("arm")["val_accuracy"]
    gains = {cell["row"]: cell["gain_mean"] for cell in found["tables"]["arms"] if cell["gain_n"]}
    assert gains == pytest.approx({"joint": scores["joint"] - scores["scratch"]})
    assert "With one seed, that could be luck." in found["findings"][0]


@pytest.mark.parametrize("tables", ["behind", "missing"])
def test_runs_that_finished_after_the_tables_were_last_written(two_runs, tmp_path, tables):
    out, stale = two_runs
    shutil.copytree(out / "runs", tmp_path / "runs")
    if tables == "behind":
        shutil.copytree(stale, tmp_path, dirs_exist_ok=True)
    assert bootvit.status(tmp_path).counts == {"completed": 2}
    for part in ("trials", "epochs"):
        found, whole = (getattr(load(folder), part) for folder in (tmp_path, out))
        assert sorted(found["val_accuracy"]) == sorted(whole["val_accuracy"])


@pytest.mark.parametrize("name", REPORT)
@pytest.mark.parametrize("edited", [False, True])
def test_a_users_file_is_never_replaced(tmp_path, name, edited):
    if edited:
        replace_report(Folder.at(tmp_path), REPORT)
    Folder.at(tmp_path).write(name, b"mine")
    before = contents(tmp_path)
    with pytest.raises(InputError, match=name):
        replace_report(Folder.at(tmp_path), dict.fromkeys(REPORT, b"new"))
    assert contents(tmp_path) == before


def test_an_edited_next_round_is_kept_under_another_name(tmp_path):
    folder = Folder.at(tmp_path)
    replace_report(folder, {"next.yaml": b"first"})
    folder.write("next.yaml", b"mine")
    replace_report(folder, {"next.yaml": b"second"})
    assert [path.read_bytes() for path in sorted(tmp_path.glob("next.*"))] == [b"mine", b"second"]


def test_a_report_that_was_cut_short_is_replaced_and_other_files_stay(tmp_path, monkeypatch):
    folder, write = Folder.at(tmp_path), Folder.write
    replace_report(folder, REPORT)
    folder.write("tables/mine.tex", b"mine")
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(Folder, "write", lambda *args: 1 / 0 if args[1] == "summary.json" else write(*args))
        replace_report(folder, dict.fromkeys(REPORT, b"second"))
    replace_report(folder, {"report.html": b"third"})
    assert contents(tmp_path).keys() == {"report.html", "tables/mine.tex", MANIFEST}


def test_a_stored_report_with_no_manifest_is_replaced(tmp_path):
    table = runs_of(lambda seed: 70 + seed, seed=[0, 1])
    report(table, tmp_path)
    (tmp_path / MANIFEST).unlink()
    assert "90.5 ± 0.7" in report(table.assign(val_accuracy=[90, 91]), tmp_path).read_text()


def test_keys_that_follow_a_factor_are_named(tmp_path):
    space = {"optim.sam": [0, 0.05], "model.dropout": [0, 0.1]}
    study = load_study({"space": space, "arms": {"alone": {"method.name": "scratch"}, "joint": {}}})
    moved = describe_report(study)["moved_keys"]
    assert moved == {"alone": {"optim.sam": ["optim.clip"]}, "joint": {"model.dropout": ["method.agent_dropout"]}}
    table = runs_of(lambda **run: 70 + run["optim.sam"], **{"arm": ["alone"], "optim.sam": [0, 0.05]})
    stored = save_as_study(table, tmp_path / "out", space={"optim.sam": {"choices": [0, 0.05]}}, moved_keys=moved)
    analysis = analyse(load(stored))
    assert "optim.sam also moves optim.clip" in " ".join(findings(analysis))
    assert "also moves optim.clip" in analysis.tables["sensitivity"].markdown()


def test_a_teachers_factors_reach_its_students(tmp_path):
    student = {"method.name": "distil", "method.teacher": "arm:teacher", "optim.lr": 0.5}
    space = {"method.agent": ["base", "res-like"], "optim.lr": [1, 2]}
    study = load_study({"space": space, "arms": {"student": student, "teacher": {"method.name": "agent"}}})
    keys = [inherited(study, "student", study.recipe("student", point)) for point in points(study)]
    assert keys == [{"method.agent": agent, "earlier.optim.lr": lr} for agent in ("base", "res-like") for lr in (1, 2)]

    levels = {"seed": [0, 1], "optim.lr": [0.5], "method.agent": space["method.agent"], "earlier.optim.lr": [1, 2]}
    table = runs_of(lambda **run: 60 + 10 * run["earlier.optim.lr"] + run["seed"] / 10, **levels)
    declared = {key: {"choices": values} for key, values in space.items()}
    analysis = analyse(load(save_as_study(table, tmp_path / "out", space=declared)))
    assert analysis.sensitivity["default"].seed_sd < 0.1
    assert analysis.sensitivity["default"].indices.loc["earlier.optim.lr", "verdict"] == "matters"
    assert "earlier" not in recipe_yaml(analysis.best)
