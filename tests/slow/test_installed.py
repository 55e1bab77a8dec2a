"""bootvit outside the checkout. The tests have no network, so the new environment borrows this one's libraries."""

import shutil
import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path

import pytest

from helpers import require, trials

PIP = ["-m", "pip", "--quiet", "--disable-pip-version-check"]
ALONE = ["--no-deps", "--no-build-isolation"]


@pytest.fixture
def source(tmp_path):
    ignore = shutil.ignore_patterns(".*", "out", "build", "*.egg-info", "__pycache__")
    return shutil.copytree(Path(__file__).parents[2], tmp_path / "source", ignore=ignore)


def install(folder, what):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    (next(folder.glob("lib/*/site-packages")) / "libraries.pth").write_text(sysconfig.get_path("purelib"))
    subprocess.run([folder / "bin/python", *PIP, "install", "--ignore-installed", *ALONE, what], check=True)
    return folder / "bin/bootvit"


def test_from_a_wheel(tmp_path, source, one_core):
    subprocess.run([sys.executable, *PIP, "wheel", *ALONE, "-w", tmp_path, source], check=True)
    packed = set(zipfile.ZipFile(wheel := next(tmp_path.glob("*.whl"))).namelist())
    homes = {"bootvit": "bootvit", "analysis/bootvit_analysis": "bootvit_analysis", "studies": "bootvit_studies"}
    homes["tracking/bootvit_tracking"] = "bootvit_tracking"
    for folder, package in homes.items():
        files = [path for path in (source / folder).rglob("*") if path.is_file()]
        assert {f"{package}/{path.relative_to(source / folder)}" for path in files} <= packed
    assert any(name.endswith("LICENSE") for name in packed)

    command = [install(tmp_path / "env", wheel), "study", "quickstart", "trials=2", "seeds=1", "train.steps=5"]
    subprocess.run([*command, "--out", "out"], cwd=tmp_path, check=True)
    assert set(trials(tmp_path / "out")["status"]) == {"completed"} and (tmp_path / "out/report/report.html").exists()


def test_from_git(tmp_path, source):
    require("git")
    for words in ("init -q", "add -A", "-c user.name=test -c user.email=test@example.org commit -qm source"):
        subprocess.run(["git", *words.split()], cwd=source, check=True)
    command = [install(tmp_path / "env", f"git+file://{source}"), "copy", "quickstart", "mine.yaml"]
    assert [subprocess.run(command, cwd=tmp_path).returncode for _ in range(2)] == [0, 2]
    assert (tmp_path / "mine.yaml").read_text() == (source / "studies/quickstart.yaml").read_text()
