import json
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pandas as pd
import pytest

import bootvit
from bootvit.study.shipped import shipped_studies
from bootvit.study.spec import load_study
from helpers import require

SHRUNK = {
    "data": {"source": "digits", "image_size": 8},
    "model": {"depth": 2, "width": 18, "heads": 3, "patch": 4},
    "train.steps": 4,
    "trials": 4,
    "seeds": 2,
}


def compile_tables(folder, tables):
    require("pdflatex")
    inputs = "\n\n".join(rf"\input{{{path}}}" for path in tables)
    (folder / "all.tex").write_text(
        rf"\documentclass{{article}}\usepackage{{booktabs}}\begin{{document}}{inputs}\end{{document}}"
    )
    done = subprocess.run(
        ["pdflatex", "-halt-on-error", "-no-shell-escape", "all.tex"], cwd=folder, capture_output=True
    )
    assert done.returncode == 0, done.stdout.decode(errors="replace")


@pytest.mark.parametrize("name", shipped_studies())
def test_each_shipped_study_runs_shrunk(tmp_path, name):
    status, layout = bootvit.run_study(name, SHRUNK, out=tmp_path), load_study(name).report
    assert status.counts == {"completed": status.planned}
    for table in layout.get("tables", {}):
        cells = pd.read_csv(tmp_path / f"report/tables/{table}.csv")
        assert (cells.loc[~cells["column"].isin(["cifar10", "cifar100"]), "n"] == 2).all()
        assert cells["published"].notna().any() and cells["gain_mean"].notna().any()
        assert cells["difference"].isna().all()
    written = json.loads((tmp_path / "report/summary.json").read_text())["files"]
    assert {f"figures/{figure}.pdf" for figure in layout.get("curves", {})} <= set(written)
    compile_tables(tmp_path, tmp_path.glob("report/tables/*.tex"))


def test_latex_compiles_whatever_the_names(tmp_path):
    from bootvit_analysis import report

    names = [r"50% of a_b & #1 \undefined{", "[x] ~^$ <α> é", "*"]
    report(pd.DataFrame({"arm": names, "val_accuracy": [1, 2, 3]}), tmp_path)
    compile_tables(tmp_path, tmp_path.glob("tables/*.tex"))


def test_the_wheel_holds_every_module_study_and_template(tmp_path):
    root, source = Path(__file__).parents[2], tmp_path / "source"
    shutil.copytree(root, source, ignore=shutil.ignore_patterns(".*", "out", "build", "*.egg-info", "__pycache__"))
    subprocess.run(
        [sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "--no-build-isolation", "-w", tmp_path, source],
        check=True,
    )
    packed = set(zipfile.ZipFile(next(tmp_path.glob("*.whl"))).namelist())
    homes = {"bootvit": "bootvit", "analysis/bootvit_analysis": "bootvit_analysis", "studies": "bootvit_studies"}
    for folder, package in homes.items():
        files = [path for path in (source / folder).rglob("*") if path.is_file()]
        assert {f"{package}/{path.relative_to(source / folder)}" for path in files} <= packed
