"""A network's size and arithmetic."""

import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from bootvit.models.conv import SharedConv

_counted: dict[tuple[object, ...], int] = {}


def count_parameters(network: nn.Module) -> int:
    """An agent that borrows attention's value rows is not charged for the query and key rows or their bias."""
    unused = [module.qkv for module in network.modules() if isinstance(module, SharedConv)]
    total = sum(weight.numel() for weight in network.parameters())
    return total - sum(2 * qkv.in_features**2 + qkv.out_features for qkv in unused)


def count_macs(network: nn.Module, example: Tensor) -> int:
    """Multiply-accumulates of one forward pass, which papers print as FLOPs."""
    # Counting is slow next to a short run, and a study repeats a few shapes.
    key = (example.shape, *((name, weight.shape) for name, weight in network.named_parameters()))
    if key not in _counted:
        training = network.training
        # Fused attention kernels are invisible to the counter.
        with torch.no_grad(), sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
            network.eval()(example, blocks=True)  # with no shortcut, as papers count
        network.train(training)
        _counted[key] = counter.get_total_flops() // 2
    return _counted[key]
