"""Checks and times this machine's devices: `bootvit.doctor`.

Each check has a process of its own, as a GPU's fault may hang a process, end it, or spoil all of its later work.
"""

import json
import os
import platform
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Collection
from contextlib import ExitStack, suppress
from importlib.metadata import version
from pathlib import Path

import torch

from bootvit.errors import InputError, suggest
from bootvit.run.doctor.findings import Checkup, Finding, for_sharing
from bootvit.schema import TrainSettings
from bootvit.training import hardware

# In their order, with the seconds after which each is given up.
CHECKS = {
    "device": 120,
    "gradients": 300,
    "optimisers": 180,
    "resuming": 180,
    "scoring": 180,
    "workers": 300,
    "speed": 180,
    "compiled": 900,
}
CHILD = f"{__name__}.child"
DEVICES = ("auto", "cpu", "cuda", "mps")


def doctor(device: str = "auto", only: Collection[str] = (), progress: Callable[[str], None] | None = None) -> Checkup:
    """Runs every check that suits the device, or `only` those named. `progress` is called with each as it starts."""
    if device not in DEVICES:
        raise InputError(f"--device is {device}. {suggest(device, DEVICES)}")
    if unknown := [name for name in only if name not in CHECKS]:
        raise InputError(f"--only is {unknown[0]}. {suggest(unknown[0], CHECKS)}")
    started, findings = time.monotonic(), list[Finding]()
    kind = hardware.device_type(TrainSettings.model_validate({"device": device}))
    with tempfile.TemporaryDirectory(prefix="bootvit-", ignore_cleanup_errors=True) as folder:

        def run(check: str, on: str) -> list[Finding]:
            if progress:
                progress(check)
            return _in_own_process(check, on, Path(folder))

        if device == "auto" and kind == "cpu" and hardware.shows_nvidia_gpu():
            findings += run("device", "cuda")  # which says why PyTorch cannot use it
        findings += run("device", kind)
        usable = findings[-1].result == "passed"
        for check in CHECKS:
            if check == "device" or (only and check not in only):
                continue
            reason = _reason_to_skip(check, kind, check in only) if usable else "the device cannot be used"
            findings += [Finding(check, "", "skipped", reason)] if reason else run(check, kind)
    shared = [finding._replace(detail=for_sharing(finding.detail)) for finding in findings]
    return Checkup(_software(), shared, time.monotonic() - started)


def _reason_to_skip(check: str, device: str, named: bool) -> str | None:
    if check == "workers" and device == "cuda" and torch.cuda.device_count() < 2:
        return "needs two GPUs, and this machine shows one"
    if check == "workers" and device != "cuda" and not (named and device == "cpu"):
        return "needs two GPUs; `--device cpu --only workers` tries two CPU workers"
    if check == "compiled" and device != "cuda" and not named:
        return "meant for CUDA, and takes minutes elsewhere; `--only compiled` runs it"
    return None


def _in_own_process(check: str, device: str, folder: Path) -> list[Finding]:
    workers = 2 if check == "workers" else 1
    files = [folder / f"{check}-{device}-{rank}.jsonl" for rank in range(workers)]
    with ExitStack() as stack:
        processes = []
        for rank, file in enumerate(files):
            file.touch()
            log = stack.enter_context(file.with_suffix(".log").open("wb"))
            command = [sys.executable, "-P", "-m", CHILD, check, device, str(folder), str(file)]
            process = subprocess.Popen(command, stdout=log, stderr=log, env=_environment(device, rank, workers))
            stack.callback(process.wait)
            stack.callback(process.kill)
            processes.append(process)
        codes = _exit_codes(processes, CHECKS[check])

    findings: dict[str, Finding] = {}
    for file in files:
        for line in file.read_text("utf-8").splitlines():
            finding = Finding(*json.loads(line))
            if finding.subject not in findings or findings[finding.subject].result == "passed":
                findings[finding.subject] = finding  # any worker's failure counts
    rest = "the rest" if findings else "all"
    for file, code in zip(files, codes, strict=True):
        if code:
            said = file.with_suffix(".log").read_text("utf-8", "replace").strip().rpartition("\n")[2]
            return [*findings.values(), Finding(check, rest, "failed", f"the process ended with code {code}. {said}")]
    if None in codes:
        return [*findings.values(), Finding(check, rest, "failed", f"not finished after {CHECKS[check]} s")]
    return list(findings.values())


def _environment(device: str, rank: int, workers: int) -> dict[str, str]:
    """The child imports what this process does, and two workers listen on the loopback interface only."""
    own = {"PYTHONPATH": os.pathsep.join(sys.path), "RANK": str(rank), "WORLD_SIZE": str(workers)}
    if device == "cpu":
        own["CUDA_VISIBLE_DEVICES"] = ""  # `evaluate` takes a GPU where it sees one
    if workers > 1:
        loopback = socket.if_nameindex()[0][1]
        own |= {"GLOO_SOCKET_IFNAME": loopback, "NCCL_SOCKET_IFNAME": loopback}
        own["OMP_NUM_THREADS"] = str(max(1, torch.get_num_threads() // workers))
    return os.environ | own


def _exit_codes(processes: list[subprocess.Popen[bytes]], seconds: float) -> list[int | None]:
    """None for one that still runs: when the time is up, or another has failed and left it waiting."""
    deadline = time.monotonic() + seconds
    while True:
        codes = [process.poll() for process in processes]
        if None not in codes or any(codes) or time.monotonic() > deadline:
            return codes
        time.sleep(0.1)


def _software() -> str:
    parts = [f"{name} {version(name)}" for name in ("bootvit", "torch", "timm")]
    parts += [f"Python {platform.python_version()}", f"{platform.system()} {platform.machine()}"]
    parts.append(f"built for CUDA {torch.version.cuda}" if torch.version.cuda else "built without CUDA")
    if program := shutil.which("nvidia-smi"):
        with suppress(OSError, subprocess.SubprocessError):
            query = [program, "--query-gpu=driver_version", "--format=csv,noheader"]
            drivers = subprocess.run(query, capture_output=True, text=True, timeout=30, check=True).stdout.split()
            parts += [f"NVIDIA driver {driver}" for driver in drivers[:1]]
    return ", ".join(parts)
