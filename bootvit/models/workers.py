"""Statistics of a batch that is spread over workers. PyTorch's SyncBatchNorm refuses CPUs."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.overrides import TorchFunctionMode

_total: ContextVar[Callable[[Tensor], Tensor] | None] = ContextVar("total", default=None)


def over_workers(tensor: Tensor) -> Tensor:
    """A differentiable sum."""
    total = _total.get()
    return tensor if total is None else total(tensor)


def _batch_norm(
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
    variance, mean = (moment.double() for moment in torch.var_mean(wide, list(range(x.ndim - 1)), correction=0))
    # Summed in float64, where E[x²] − E[x]² loses nothing that float32 would keep.
    own = torch.stack([torch.ones_like(mean), mean, variance + mean**2]) * (x.numel() // x.shape[1])
    count, total, squares = over_workers(own)
    mean = total / count
    variance = (squares / count - mean**2).clamp(min=0)
    if running_mean is not None and running_var is not None:
        with torch.no_grad():
            running_mean.lerp_(mean.float(), momentum)
            running_var.lerp_((variance * count / (count - 1)).float().where(count > 1, running_var), momentum)
    scale = torch.rsqrt(variance + eps).float() * (1 if weight is None else weight)
    shift = (0 if bias is None else bias) - mean.float() * scale
    return torch.addcmul(shift, wide, scale).movedim(-1, 1).to(x.dtype)


class _WholeBatchNorm(TorchFunctionMode):
    """Catches the function and not the layer, so it serves timm's norms and a user's too."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return (_batch_norm if func is F.batch_norm else func)(*args, **(kwargs or {}))


@contextmanager
def whole_batch(total: Callable[[Tensor], Tensor]) -> Iterator[None]:
    """Inside, BatchNorm and `over_workers` see every worker's images. BatchNorm also admits a single value."""
    token = _total.set(total)
    try:
        with _WholeBatchNorm():
            yield
    finally:
        _total.reset(token)
