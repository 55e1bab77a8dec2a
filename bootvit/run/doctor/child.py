"""One check, in a process of its own: python -m bootvit.run.doctor.child CHECK DEVICE FOLDER FINDINGS"""

import json
import os
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from pathlib import Path

import torch
import torch.distributed as dist

from bootvit.errors import InputError
from bootvit.run.doctor import checks, speed
from bootvit.run.doctor.cases import CASES
from bootvit.run.doctor.comparing import Mismatch
from bootvit.run.doctor.findings import Finding
from bootvit.schema import TrainSettings
from bootvit.training import hardware
from bootvit.training.process_group import ProcessGroup

Subjects = dict[str, Callable[[], str]]


def _device(bench: checks.Bench) -> str:
    device = hardware.choose_device(TrainSettings.model_validate({"device": bench.device}))
    name, precision = hardware.environment(device)["hardware"], bench.usual_precision()
    if device.type == "cuda":
        memory = torch.cuda.get_device_properties(device).total_memory / 2**30
        return f"{name}, {memory:.0f} GiB, {precision}, 1 of {torch.cuda.device_count()}"
    return f"{name}, {precision}, threads: {torch.get_num_threads()}"


def subjects(check: str, bench: checks.Bench) -> Subjects:
    def each(test: Callable[[checks.Bench, str], str], *names: str) -> Subjects:
        return {name: partial(checks.true_fp32()(test), bench, name) for name in names}

    table: dict[str, Subjects] = {
        "device": {bench.device: partial(_device, bench)},
        "gradients": each(checks.gradients, *CASES),
        "optimisers": each(checks.optimiser, *checks.OPTIMISERS),
        "resuming": each(checks.resuming, "joint", "fast preset"),
        "scoring": each(checks.scoring, "joint"),
        "workers": each(checks.two_workers, "joint", "shared", "timm")
        | {"speed": lambda: speed.eager_speed(bench.device, ProcessGroup.current())},
        "speed": {"joint, eager": partial(speed.eager_speed, bench.device, ProcessGroup())},
        "compiled": {"joint, compiled": partial(speed.compiled_speed, bench.device)},
    }
    return table[check]


def attempt(check: str, subject: str, test: Callable[[], str]) -> Finding:
    try:
        return Finding(check, subject, "passed", test())
    except (Mismatch, InputError) as error:
        return Finding(check, subject, "failed", str(error))
    except Exception as error:
        own = [frame for frame in traceback.extract_tb(error.__traceback__) if _is_ours(frame)][-1]
        where = f"{Path(own.filename).name}, line {own.lineno}"
        return Finding(check, subject, "failed", f"{type(error).__name__} in {where}: {error}")


def _is_ours(frame: traceback.FrameSummary) -> bool:
    return Path(frame.filename).is_relative_to(Path(__file__).parents[2]) and frame.name != "__torch_function__"


@contextmanager
def _two_workers(device: str, folder: Path) -> Iterator[None]:
    """They meet through a file, so that only the transport's own sockets are opened."""
    rank = int(os.environ["RANK"])
    if device == "cuda":
        hardware.take_own_gpu(rank)
    import torch._dynamo  # noqa: F401  # imported later, it would hold on to the group

    backend = "nccl" if device == "cuda" else "gloo"
    dist.init_process_group(backend, store=dist.FileStore(str(folder / "rendezvous"), 2), rank=rank, world_size=2)
    try:
        yield
    finally:
        dist.destroy_process_group()


def main(check: str, device: str, folder: Path, findings: Path) -> None:
    with _two_workers(device, folder) if check == "workers" else nullcontext():
        for subject, test in subjects(check, checks.Bench(device, folder)).items():
            finding = attempt(check, subject, test)
            with findings.open("a", encoding="utf-8") as file:
                file.write(json.dumps(finding) + "\n")


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], Path(sys.argv[3]), Path(sys.argv[4]))
