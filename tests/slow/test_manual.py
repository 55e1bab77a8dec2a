"""The manual's studies, plans and reports run on Ray, shrunk."""

import json

import pytest

from helpers import blocks, photos, trials
from manual import commands, run

SHRUNK = {"trials": 4, "seeds": 1, "confirm_seeds": 1, "train.steps": 2}


def shrunk(arguments):
    if arguments[0] not in ("study", "plan", "train"):
        return arguments
    overrides = {"train.steps": 2, "train.report": False} if arguments[0] == "train" else SHRUNK
    kept = [word for word in arguments if word.partition("=")[0] not in overrides]
    return [*kept, *(f"{key}={value}" for key, value in overrides.items())]


@pytest.fixture
def folder(tmp_path, monkeypatch, one_core):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_the_study_and_report_tutorials(folder):
    def offline(text):
        return text.replace("fashion_mnist", str(folder / "photos"))

    photos(folder / "photos", 60)
    (folder / "study.yaml").write_text(offline(blocks("docs/tutorials/study.md", "yaml")[0]), "utf-8")
    (folder / "layout.yaml").write_text(blocks("docs/tutorials/report.md", "yaml")[0], "utf-8")
    for arguments in commands("docs/tutorials/study.md") + commands("docs/tutorials/report.md"):
        if "--address" not in arguments:
            run(shrunk([*map(offline, arguments)]))
    exec(blocks("docs/tutorials/report.md", "python")[0], {})

    assert set(trials("out/tuning")["stage"]) == {"search", "confirm"}
    assert len(json.loads((folder / "out/tuning/study.json").read_text())["rounds"]) == 2
    assert "ViT with an agent" in (folder / "out/paper/tables/main.tex").read_text("utf-8")
    assert (folder / "vit/model.safetensors").exists() and trials("longer")["status"].tolist() == ["completed"]


def test_the_readme(folder):
    for arguments in commands("README.md"):
        if arguments[0] in ("study", "report") and "--address" not in arguments:
            run(shrunk(arguments))
    assert (folder / "out/report/report.html").exists()
