"""Models are plain PyTorch. `prepare` fits one to the device that it runs on."""

import torch
from torch import nn

from bootvit.models.experts import BatchTotal
from bootvit.training.devices import cpu
from bootvit.training.devices.batch_norm import normalise_whole_batch, use_sync_batch_norm
from bootvit.training.process_group import ProcessGroup

_ALONE = ProcessGroup()


def prepare(
    module: nn.Module,
    device: torch.device,
    *,
    precision: str = "fp32",
    group: ProcessGroup = _ALONE,
    compiled: bool = False,
    single_images: bool = False,
) -> None:
    """Changes `module` in place, once. Its weights stay the same objects, under the same names.

    `compiled` keeps the plain layers, which a compiler can trace. `single_images` says that a batch may hold just one.
    """
    module.to(device)
    if device.type == "cpu":
        cpu.keep_freed_memory()
        if precision == "bf16":
            cpu.guard_narrow_convolutions(module)
        if not compiled:
            cpu.use_faster_layers(module)

    if group.size > 1 and device.type == "cuda":
        use_sync_batch_norm(module, group.total)
    elif group.size > 1 or single_images:
        normalise_whole_batch(module, group.total)
    if group.size > 1:
        for layer in module.modules():
            if isinstance(layer, BatchTotal):
                layer.over_workers = group.total
