"""BatchNorm over a batch that workers share, or that holds a single value."""

from collections.abc import Callable
from functools import cache
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm
from torch.overrides import TorchFunctionMode

Total = Callable[[Tensor], Tensor]  # a differentiable sum over the workers


def _batch_norm(
    total_of: Total,
    x: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None,
    bias: Tensor | None,
    training: bool,
    momentum: float,
    eps: float,
) -> Tensor:
    if not training:
        return F.batch_norm(x, running_mean, running_var, weight, bias, False, momentum, eps)
    wide = x.float().movedim(1, -1)
    # Summed in float64, where E[x²] − E[x]² loses nothing that float32 would keep. A Mac's GPU has none, and no peers.
    exact = torch.float32 if x.is_mps else torch.float64
    variance, mean = (moment.to(exact) for moment in torch.var_mean(wide, list(range(x.ndim - 1)), correction=0))
    own = torch.stack([torch.ones_like(mean), mean, variance + mean**2]) * (x.numel() // x.shape[1])
    count, total, squares = total_of(own)
    mean = total / count
    variance = (squares / count - mean**2).clamp(min=0)
    if running_mean is not None and running_var is not None:
        with torch.no_grad():
            running_mean.lerp_(mean.float(), momentum)
            running_var.lerp_((variance * count / (count - 1)).float().where(count > 1, running_var), momentum)
    scale = torch.rsqrt(variance + eps).float() * (1 if weight is None else weight)
    shift = (0 if bias is None else bias) - mean.float() * scale
    return torch.addcmul(shift, wide, scale).movedim(-1, 1).to(x.dtype)


class _WholeBatch(TorchFunctionMode):
    """Replaces the function and not the layer, which in timm and in users' code may do more than normalise."""

    def __init__(self, total: Total) -> None:
        super().__init__()
        self.total = total

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is F.batch_norm:
            return _batch_norm(self.total, *args, **(kwargs or {}))
        return func(*args, **(kwargs or {}))


@cache
def _over_whole_batch(kind: type[nn.Module]) -> type[nn.Module]:
    def forward(self: Any, *args: Any, **kwargs: Any) -> Any:
        with _WholeBatch(self.total_over_workers):
            return kind.forward(self, *args, **kwargs)

    return type(f"WholeBatch{kind.__name__}", (kind,), {"forward": forward})


def normalise_whole_batch(module: nn.Module, total: Total) -> None:
    """On any device: PyTorch's SyncBatchNorm refuses CPUs, and its BatchNorm a single value."""
    norms: list[Any] = [layer for layer in module.modules() if isinstance(layer, _BatchNorm)]
    for layer in norms:
        layer.__class__, layer.total_over_workers = _over_whole_batch(layer.__class__), total


def use_sync_batch_norm(module: nn.Module, total: Total) -> None:
    """PyTorch's fused kernels, for CUDA. The weights stay the same objects, under the same names."""
    # PyTorch's own converter would drop the activation from timm's BatchNormAct2d.
    from timm.layers import BatchNormAct2d, convert_sync_batchnorm

    for name, layer in list(module.named_modules(remove_duplicate=False)):
        if type(layer) in (nn.BatchNorm1d, nn.BatchNorm2d, nn.BatchNorm3d, BatchNormAct2d):
            module.set_submodule(name, convert_sync_batchnorm(layer))
        elif isinstance(layer, _BatchNorm) and not isinstance(layer, nn.SyncBatchNorm):
            normalise_whole_batch(layer, total)  # converted, a subclass would lose its own forward pass
