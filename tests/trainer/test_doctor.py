"""`bootvit doctor` passes sound code and catches injected faults. tests/slow runs the whole command."""

import socket
from functools import partial
from importlib import import_module
from pathlib import Path

import pytest
import torch
from typer.testing import CliRunner

import bootvit
from bootvit.cli.app import app
from bootvit.run.doctor import checks
from bootvit.run.doctor.child import attempt
from bootvit.run.doctor.findings import Finding, for_sharing
from bootvit.training.devices.cpu import CpuAttention

doctor = import_module("bootvit.run.doctor")


def outcome(folder, check, subject):
    return attempt(check.__name__, subject, partial(check, checks.Bench("cpu", folder), subject))


@pytest.mark.parametrize(
    ("fault", "told"),
    [
        (lambda mixed: 1.2 * mixed, "fp32 losses off by"),
        (lambda mixed: 0.9 * mixed + 0.1 * mixed.detach(), "fp32 gradients off by"),  # the forward pass is right
        (lambda mixed: mixed * torch.nan, "off by nan"),
        (lambda mixed: mixed + torch.zeros(3, 3, 3), "RuntimeError in attention.py, line"),
    ],
)
def test_a_wrong_kernel_is_caught(tmp_path, monkeypatch, fault, told):
    sound = CpuAttention.forward
    monkeypatch.setattr(CpuAttention, "forward", lambda *inputs: fault(sound(*inputs)))
    finding = outcome(tmp_path, checks.gradients, "scratch")
    assert finding.result == "failed" and told in finding.detail


def test_a_checkpoint_that_loses_the_optimisers_state_is_caught(tmp_path, monkeypatch):
    assert outcome(tmp_path / "sound", checks.resuming, "joint")[2:] == ("passed", "the same weights, bit for bit")
    monkeypatch.setattr(torch.optim.Optimizer, "load_state_dict", lambda *_: None)
    finding = outcome(tmp_path / "faulty", checks.resuming, "joint")
    assert finding.result == "failed" and "off by" in finding.detail


def test_a_crash_or_a_hang_stops_no_other_check_and_sets_the_exit_code(tmp_path, monkeypatch):
    (tmp_path / "faulty_child.py").write_text(
        "import json, pathlib, sys, time\n"
        "check, _, _, findings = sys.argv[1:]\n"
        "pathlib.Path(findings).write_text(json.dumps([check, 'first', 'passed', 'fine']))\n"
        "if check == 'gradients': sys.exit(f'cannot open {pathlib.Path.home()}/data/libcudnn.so')\n"
        "if check == 'optimisers': time.sleep(600)\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(doctor, "CHILD", "faulty_child")
    monkeypatch.setitem(doctor.CHECKS, "optimisers", 0.2)
    result = CliRunner().invoke(app, ["doctor", "--device", "cpu"])
    rows = [[cell.strip() for cell in line.split("|")[1:-1]] for line in result.stdout.splitlines() if "|" in line]
    assert result.exit_code == 1
    assert [(row[0], row[3]) for row in rows if row[2] == "FAILED"] == [
        ("gradients", "the process ended with code 1. cannot open libcudnn.so"),
        ("optimisers", "not finished after 0.2 s"),
    ]
    assert {"resuming", "speed"} <= {row[0] for row in rows if row[2] == "passed"}
    assert [row[0] for row in rows if row[2] == "skipped"] == ["workers", "compiled"]
    assert CliRunner().invoke(app, ["doctor", "--device", "cpu", "--only", "speed"]).exit_code == 0


def test_nothing_else_is_tried_on_a_device_that_cannot_be_used(monkeypatch):
    monkeypatch.setattr(doctor, "_in_own_process", lambda check, *_: [Finding(check, "cuda", "failed", "no driver")])
    checkup = bootvit.doctor("cuda")
    assert not checkup.passed and [finding.result for finding in checkup.findings] == ["failed", *["skipped"] * 7]
    with pytest.raises(bootvit.InputError, match="Did you mean gradients"):
        bootvit.doctor(only=["gradient"])


def test_a_detail_names_neither_the_machine_nor_its_folders(monkeypatch):
    monkeypatch.setattr(socket, "gethostname", lambda: "gpu7.lab.example")
    monkeypatch.setattr(Path, "home", lambda: Path("/home/ada lovelace"))
    said = "gpu7:31 at gpu7.lab.example in /home/ada lovelace/venv/a.py,\n C:\\Users\\ada\\b.dll, 9 images/s, x.org/a/b"
    assert for_sharing(said) == "HOST:31 at HOST in a.py, b.dll, 9 images/s, x.org/a/b"
