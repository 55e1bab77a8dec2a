"""`bootvit doctor` as a user runs it, with two CPU workers in place of two GPUs."""

import os
import socket

import pytest

from bootvit.run.doctor.cases import CASES
from helpers import cli

pytestmark = pytest.mark.slow


def test_it_passes_here_without_ray_or_optuna(tmp_path):
    for package in ("ray", "optuna"):
        (tmp_path / f"{package}.py").write_text("raise ImportError('not installed')")
    checks = [f"--only={check}" for check in ("gradients", "optimisers", "scoring", "workers")]
    env = os.environ | {"PYTHONPATH": str(tmp_path)}
    table = cli("doctor", "--device=cpu", *checks, env=env, cwd=tmp_path).stdout
    rows = [[cell.strip() for cell in line.split("|")[1:-1]] for line in table.splitlines() if "|" in line][2:]
    assert {row[2] for row in rows} == {"passed"}
    assert [row[1] for row in rows if row[0] == "gradients"] == list(CASES)
    assert [row[1] for row in rows if row[0] == "workers"] == ["joint", "shared", "timm", "speed"]
    assert "images/s" in rows[-1][3] and socket.gethostname() not in table.split()
